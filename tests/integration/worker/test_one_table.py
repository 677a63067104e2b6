"""One topic that holds a table's changes, whose label column is filled in later."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from ops.registry.stand_in import StandInRegistry
from ops.rig.callers import post
from ops.rig.events import check_same_join, settled_and_learned
from ops.rig.process import wait_for
from streamwood.events.join import Join
from streamwood.records.decoder import to_columns
from streamwood_worker.demo.payments import SETTINGS
from streamwood_worker.kernels import load_kernels
from streamwood_worker.snapshots.status import join_status
from tests.changes import Step, envelope, flattened, history, upsert, without_before
from tests.integration.worker.test_join import joined_by, make_topics, replayed, total
from tests.worker.cli.running import run_cli
from tests.worker.registry.orders import message_classes


@pytest.fixture
def table(deploy, request):
    load_kernels(joins=True)

    def make(partitions=1, **given):
        topic = "shop." + "".join(filter(str.isalnum, request.node.name))
        model = deploy(trees=5, requests_from="earliest", topics={"requests": topic, "labels": topic}, **given)
        make_topics(model, {"retention.ms": "-1"}, requests=partitions)  # the timestamps may be old
        return model

    return make


def send(model, steps, form, stamped=False):
    """Keyed as Debezium keys them. An envelope's delete is followed by a tombstone."""
    for step in steps:
        options = {"key": json.dumps({"id": step.row["id"]}), "timestamp": step.at if stamped else 0}
        for value in (form(step), *([None] if step.op == "d" else [])):
            model.producer.produce(model.names.requests, value and json.dumps(value), **options)
    model.send("requests", [])


def values(model, kind):
    return [json.loads(message.value()) for message in model.messages(kind)]


def test_upserts_give_the_model_of_their_events_and_labels_through_a_kill(table):
    events, labels, steps = history(9_000, blank=False)
    while labels[-1]["time"] <= events[-1]["time"]:  # a later label shows a worker what the end of a file shows
        gone = events.pop()["id"]
        steps = [step for step in steps if step.row["id"] != gone]
    model = table(**SETTINGS)
    send(model, steps[:7_000], upsert, stamped=True)
    worker = model.start("train", "predict")
    worker.until(lambda: joined_by(worker) and join_status(model.cluster).events_joined, "a snapshot")
    send(model, steps[7_000:], upsert, stamped=True)
    worker.kill()
    with model.embedded("train", "predict"):
        check_same_join(model, replayed(model, events, labels), events)
    assert {answer["id"] for answer in values(model, "predictions")} == {event["id"] for event in events}
    assert model.messages("errors") == []


def test_on_three_partitions_each_row_is_predicted_once_and_learned_as_it_was_inserted(table, monkeypatch):
    monkeypatch.setattr("streamwood_worker.roles.joiner.labels.READ_AHEAD", 2_000)  # as in a longer backlog
    events, labels, steps = history(7_000)
    model = table(3, **SETTINGS, envelope="debezium")
    send(model, steps, without_before)
    with model.embedded("train", "predict", "monitor") as worker:
        settled_and_learned(model, len(events), 3_500)
        status = run_cli("status", "--json", "--config", model.config()).json["join"]
        updates = total(worker, "envelopes_passed_total", source="requests", reason="updated")
    assert (status["events_joined"], status["losses"]) == (len(events), [])
    assert updates == sum(step.op == "u" for step in steps)
    assert sorted(answer["id"] for answer in values(model, "predictions")) == sorted(event["id"] for event in events)
    taught, frauds = values(model, "train"), {label["id"] for label in labels}
    hidden = Join(model.settings.model_settings()).decoder.pseudonyms.in_record
    expected = {event["id"]: hidden(event) | {"fraud": event["id"] in frauds} for event in events}
    assert [record["time"] for record in taught] == [event["time"] for event in events[: len(taught)]]
    assert all(record.items() >= expected.pop(record["id"]).items() for record in taught)
    assert model.messages("errors") == []
    planned = run_cli("topics", "--json", "--config", model.config()).json["topics"]
    assert [topic["name"] for topic in planned].count(model.names.labels) == 1


def test_on_a_live_table_headers_tell_a_snapshot_and_http_events_get_their_labels(table):
    model = table(target="y", label_wait="1h", envelope="debezium", http_port=0)
    model.send("requests", [{"id": "old", "x": 9, "y": None}], headers=[("__op", b"u")])
    model.send("requests", [{"id": "read", "x": 9, "y": True}], headers=[("__op", b"r")])
    model.send("requests", [{"id": "born labelled", "x": 1, "y": False}], headers=[("__op", b"c")])
    with model.embedded("train", "predict") as worker:
        for _ in range(2):  # a caller may try again
            assert post(worker.http.port, {"id": "asked", "x": 2, "y": False})[1]["id"] == "asked"
        model.send("requests", [{"id": "asked", "x": 9, "y": True}, b"{"])
        wait_for(lambda: model.caught_up() == [2], "both to be learned")
        assert {loss["code"]: loss["count"] for loss in join_status(model.cluster).losses}["not_as_inserted"] == 1
    assert values(model, "train") == [{"id": "born labelled", "x": 1, "y": False}, {"id": "asked", "x": 2, "y": True}]
    assert [answer.get("id") for answer in values(model, "predictions")] == [
        *("read", "born labelled", "asked", "asked", None)
    ]
    assert [letter["code"] for letter in values(model, "errors")] == ["undecodable"]


def test_with_a_topic_of_labels_a_row_that_is_updated_after_its_wait_is_learned_once(deploy):
    load_kernels(joins=True)
    model = deploy(target="y", label_wait="10s", default_label=False, envelope="debezium", requests_from="earliest")
    make_topics(model, requests=1, labels=1)
    start = 1000 * int(time.time() - 600)
    steps = [Step("c", start + 1000 * second, None, {"id": second}) for second in range(100)]
    steps += [Step(op, start + 1000 * second + 1, None, {"id": 2}) for op, second in (("u", 30), ("r", 50))]
    send(model, sorted(steps, key=lambda step: step.at), envelope, stamped=True)
    for second in range(0, 100, 2):
        model.send("labels", [{"id": second, "y": True}], timestamp=start + 1000 * second + 500)
    with model.embedded("train", "predict"):
        settled_and_learned(model, 100, 85)
    taught = values(model, "train")
    assert taught == [{"id": second, "y": second % 2 == 0} for second in range(len(taught))]
    assert [answer["id"] for answer in values(model, "predictions")].count(2) == 3


def test_a_table_can_be_rewound_and_shared_with_a_challenger(table, deploy):
    given = {"target": "y", "task": "regression", "label_wait": "1d", "time_field": "time", "entities": ["who"]}
    model = table(**given)

    def fill_in(numbers, value):
        rows = [{"id": number, "time": 1.7e9 + 60 * number, "who": number % 5} for number in numbers]
        model.send("requests", (own for row in rows for own in (row, row | {"y": value + row["id"] % 2})))
        wait_for(lambda: model.caught_up() == [numbers[-1]], "all but the last to be learned", every=0.3)

    def usual():
        return Join.of(model.export()).peek(next(to_columns([{"id": "x", "who": 1}]))).values["who.y_mean_8d"][0]

    with model.embedded("train", "predict"):
        fill_in(range(301), 10)
        start = datetime.now(UTC)
        fill_in(range(301, 401), 12)
        assert usual() > 11
        span = ("--skip-from", start.isoformat(), "--skip-to", (datetime.now(UTC) + timedelta(seconds=1)).isoformat())
        assert run_cli("rewind", *span, "--config", model.config()).code == 0
        wait_for(lambda: usual() == pytest.approx(10.5, abs=0.02), "the entities to forget", every=0.5)
    challenger = deploy(**given, trees=5, topics=model.given["topics"])
    with challenger.embedded("train", "predict"):
        settled_and_learned(challenger, 401, 400)
    assert values(challenger, "train") == values(model, "train")


def test_a_joiner_names_flattened_rows_without_the_setting(table, caplog):
    model = table(**SETTINGS)
    send(model, history(10)[2], flattened)
    with model.embedded("predict"):
        wait_for(lambda: 'Set envelope = "debezium"' in caplog.text, "the log line")


def test_a_protobuf_row_without_its_label_waits_for_it(table, tmp_path, caplog):
    text = """syntax = "proto3"; package shop; message Envelope { Row before = 1; Row after = 2; string op = 3; }
      message Row { string id = 1; int32 x = 2; bool y = 3; }"""
    change = message_classes(tmp_path, text)["Envelope"]
    with StandInRegistry() as server:
        frame = server.add(text, "PROTOBUF") + b"\0"
        model = table(
            target="y", label_wait="2s", default_label=False, envelope="debezium", schema_registry={"url": server.url}
        )
        with model.embedded("train", "predict"):
            steps = [("c", {"id": "a", "x": 1}), ("c", {"id": "b", "x": 2}), ("u", {"id": "a", "x": 1, "y": True})]
            steps += [(op, {"id": f"later {number}", "y": op == "u"}) for number in range(150) for op in "cu"]
            start = round(1000 * time.time()) - 600_000
            for place, (op, row) in enumerate(steps):
                value = frame + change(op=op, after=row).SerializeToString()
                model.send("requests", [value], timestamp=start + 100 * place)
            wait_for(lambda: len(values(model, "train")) >= 50, "both rows", 40)
    assert {own["id"]: own["y"] for own in values(model, "train")}.items() >= {("a", True), ("b", False)}
    assert "counts as having none yet" in caplog.text
