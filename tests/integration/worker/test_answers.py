"""Every request gets an answer: in its encoding, under its key and headers."""

import json
import signal

import msgpack
import pytest

from ops.rig.process import wait_for
from tests.integration.worker.support import RECORDS, REQUEST, await_published, tripwire


def replies(model, count):
    found = wait_for(lambda: len(found := model.messages("predictions")) >= count and found, f"{count} answers")
    return {message.key(): message for message in found}


def test_encodings_keys_headers_explanations_and_errors(deploy):
    model = deploy(shards=2)
    with model.embedded("train", "predict"):
        (early,) = model.ask(REQUEST)
        assert (early["status"], early["model"]["shards"], early["model"]["shards_total"]) == ("not_ready", 0, 2)
        model.send("train", RECORDS[:2000])
        await_published(model)
        asked = len(model.messages("predictions"))

        trace = [("trace", b"\x00\xff"), ("trace", None)]
        model.send("requests", [REQUEST], key=b"json", headers=trace)
        model.send("requests", [msgpack.packb(REQUEST)], key=b"messagepack")
        model.send("requests", [REQUEST], key=b"why", headers={"streamwood-explain": b""})
        bad = {
            b"broken": b"{",
            b"null": None,
            b"array": b"[]",
            b"deep": b"[" * 100_000,
            b"huge id": {"id": "x" * 999_900},
        }
        for key, value in bad.items():
            model.send("requests", [value], key=key)
        by_key = replies(model, asked + 3 + len(bad))

    plain = json.loads(by_key[b"json"].value())
    assert by_key[b"json"].headers() == trace
    assert (plain["id"], plain["status"], plain["prediction"] in (True, False)) == (REQUEST["id"], "ok", True)
    assert plain["model"].keys() == {"name", "version", "age_seconds", "shards", "shards_total"}
    assert "explanation" not in plain
    assert msgpack.unpackb(by_key[b"messagepack"].value())["probabilities"] == plain["probabilities"]
    why = json.loads(by_key[b"why"].value())["explanation"]
    assert why["baseline"] + sum(why["contributions"].values()) == pytest.approx(max(plain["probabilities"].values()))
    for key in bad:
        answer = json.loads(by_key[key].value())
        assert answer["status"] == "error"
        assert answer["error"].keys() == {"code", "message"}


def test_a_starting_predictor_takes_no_request_until_it_has_the_model(deploy):
    model = deploy()
    with model.embedded("train", "predict"):
        model.send("train", RECORDS[:1000])
        await_published(model)
        (before,) = model.ask(REQUEST)
    model.send("requests", [REQUEST | {"id": "waiting"}])

    starting = model.start("predict", program=tripwire("a_model_that_loads_on_a_signal"))
    starting.until(lambda: starting.get("/readyz") == (503, "loading the published model\n"), "it was loading")
    assert starting.get("/healthz")[0] == 200
    assert model.cluster.members(model.names.predictors) == []
    starting.process.send_signal(signal.SIGUSR1)
    starting.ready()

    (after,) = model.answers(["waiting"])  # from another replica, with no trainer running
    assert (after["model"]["version"], after["probabilities"]) == (before["model"]["version"], before["probabilities"])


@pytest.mark.parametrize(("requests_from", "expected"), [("latest", ["new"]), ("earliest", ["old", "new"])])
def test_requests_from(deploy, requests_from, expected):
    model = deploy(requests_from=requests_from)
    model.create_topics()
    model.send("requests", [{"id": "old"}], partition=0)
    with model.embedded("predict"):
        pass
    model.send("requests", [{"id": "new"}], partition=0)  # while no predictor runs
    with model.embedded("predict"):
        model.answers(["new"])
    assert [json.loads(message.value())["id"] for message in model.messages("predictions")] == expected
