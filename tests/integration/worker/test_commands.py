"""produce, tail and status as a user runs them, and starting again from nothing."""

import json
import time

import msgpack

from ops.rig.process import wait_for
from tests.integration.worker.support import await_published
from tests.worker.cli.running import run_cli


def test_produce_at_a_rate_in_messagepack_then_tail_in_the_files_order(deploy, tmp_path):
    model, rows = deploy(), tmp_path / "requests.csv"
    config = model.config()
    rows.write_text("id,amount\n" + "".join(f"r{number},{number}.5\n" for number in range(51)))
    with model.embedded("train", "predict"):
        started = time.monotonic()
        sent = run_cli("produce", rows, "--to", "requests", "--rate", 100, "--messagepack", "--config", config)
        assert time.monotonic() - started >= 0.5
        printed = run_cli("tail", "--from-beginning", "--count", 50, "--config", config).out
        model.caught_up()
        shown = run_cli("status", "--config", config).out

    assert "Sent 51 records" in sent.err
    assert msgpack.unpackb(model.messages("requests")[1].value()) == {"id": "r1", "amount": 1.5}
    assert [json.loads(line)["id"] for line in printed.splitlines()] == [f"r{number}" for number in range(50)]
    assert shown.splitlines()[1].split()[:3] == ["0", "0", "0"]


def test_produce_says_how_far_it_came_when_a_row_is_too_large_to_send(deploy, tmp_path):
    model, rows = deploy(), tmp_path / "rows.jsonl"
    rows.write_text('{"a": 1}\n{"a": 2}\n' + json.dumps({"a": "x" * 1_010_000}) + "\n")

    ended = run_cli("produce", rows, "--config", model.config())

    assert ended.code == 2
    assert "too large. The 2 rows before it were sent" in ended.err
    assert len(model.messages("train")) == 2


def test_a_model_whose_snapshot_topic_is_deleted_starts_anew_and_is_served(deploy):
    model = deploy()
    with model.embedded("train"):
        model.send("train", [{"amount": 1, "review": True}])
        model.caught_up()
    model.cluster.admin.delete_topics([model.names.snapshots])[model.names.snapshots].result()
    wait_for(lambda: model.cluster.describe(model.names.snapshots) is None, "the deletion")

    with model.embedded("train", "predict", trees=20):
        await_published(model)
    assert model.manifests("models")[-1].setup.settings.trees == 20
