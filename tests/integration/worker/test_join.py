"""Events on one topic and their labels on another: each settled event is learned once, whatever dies."""

import json
import time

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from ops.rig.events import payments, settled_and_learned
from ops.rig.process import wait_for
from streamwood.ensemble import Ensemble
from streamwood.events.replay import Replay
from streamwood.replaying import save
from streamwood_worker.demo.payments import SETTINGS
from streamwood_worker.kernels import load_kernels
from streamwood_worker.snapshots.status import join_status
from tests.integration.worker.support import refusal
from tests.worker.cli.running import run_cli

EVENTS, LABELS = payments(12_000)


@pytest.fixture(autouse=True)
def kernels():
    load_kernels(joins=True)


def replayed(model, events, labels):
    forest = Ensemble(model.settings.model_settings())
    for _ in Replay(forest).run([events], [labels]):
        pass
    return forest


def make_topics(model, config=None, **partitions):
    topics = [NewTopic(model.settings.topic(kind), count, config=config or {}) for kind, count in partitions.items()]
    for made in model.cluster.admin.create_topics(topics).values():
        made.result()
    model.create_topics()


def joined_by(worker):
    return sum(worker.metric("streamwood_events_total", outcome="joined"))


def total(worker, name, **labels):
    return sum(worker.metrics.values(f"streamwood_{name}", **labels))


def test_a_transaction_that_a_dead_joiner_left_open_does_not_hold_up_the_next(deploy):
    model = deploy(**SETTINGS, requests_from="earliest")
    model.create_topics()
    model.send("labels", LABELS)
    model.send("requests", EVENTS[:5000], partition=0)
    worker = model.start("train", "predict")
    settled_and_learned(model, 5000, 1000)
    worker.kill()

    identity = f"{model.names.joining.transactional_prefix}0"
    dead = Producer({"bootstrap.servers": model.settings.brokers, "transactional.id": identity})
    dead.init_transactions()
    dead.begin_transaction()
    dead.produce(model.names.join, b"half a snapshot", b"0/0/0", partition=0)
    dead.flush()

    model.start("train", "predict").ready()
    model.send("requests", EVENTS[5000:6000], partition=0)
    settled_and_learned(model, 6000, 2000)


def test_six_partitions_and_three_workers_learn_each_settled_event_once(deploy):
    model = deploy(**SETTINGS, shards=3, requests_from="earliest")
    make_topics(model, requests=6, labels=6)
    for label in LABELS:  # not partitioned as the events are
        model.producer.produce(model.names.labels, json.dumps(label), label["id"])
    model.send("labels", [])
    workers = [model.start("train", "predict") for _ in range(3)]

    for start in range(0, len(EVENTS), 4000):
        for event in EVENTS[start : start + 4000]:
            partition = int(event["customer"][1:]) % 5  # the sixth stays idle
            model.producer.produce(model.names.requests, json.dumps(event), partition=partition)
        model.send("requests", [])
        if start < 8000:
            owner = wait_for(lambda: next((each for each in workers if joined_by(each) > 1000), None), "a joiner")
            owner.kill()
            workers[workers.index(owner)] = model.start("train", "predict")

    model.answers(event["id"] for event in EVENTS)
    wait_for(lambda: join_status(model.cluster).events_joined == len(EVENTS), "every event to be joined")
    settled = len(EVENTS) - join_status(model.cluster).events_waiting
    settled_and_learned(model, len(EVENTS), settled)
    taught = [json.loads(message.value()) for message in model.messages("train")]
    assert len({record["id"] for record in taught}) == len(taught) == settled > 8000
    assert model.caught_up() == [settled] * 3
    # Live partitions run a little apart, and an event that is behind the clock waits a little longer.
    assert {event["id"] for event in EVENTS[:4000]} <= {record["id"] for record in taught}
    frauds = {label["id"] for label in LABELS}
    assert all(record["fraud"] == (record["id"] in frauds) for record in taught)


def test_a_file_from_evaluate_starts_a_cluster_that_knows_the_entities(deploy, tmp_path):
    model = deploy(**SETTINGS, threshold=0.2, explain=True)
    now = EVENTS[7999]["time"]
    replay = Replay(history := Ensemble(model.settings.model_settings()))
    list(replay.run([EVENTS[:8000]], [[label for label in LABELS if label["time"] <= now]]))
    save(history, tmp_path / "model", replay.waiting)
    assert run_cli("import", tmp_path / "model", "--config", model.config()).code == 0
    (tmp_path / "next.jsonl").write_text(json.dumps(first := EVENTS[7999] | {"id": "next"}))
    expected = run_cli("predict", tmp_path / "model", tmp_path / "next.jsonl", "--explain").json
    (tmp_path / "strangers.jsonl").write_text(json.dumps(first | {"customer": "new", "terminal": "new"}))
    for_strangers = run_cli("predict", tmp_path / "model", tmp_path / "strangers.jsonl").json

    with model.embedded("train", "predict", "monitor") as worker:
        model.send("requests", [first], partition=0)
        (answer,) = model.answers(["next"])
        assert {name: answer[name] for name in expected} == expected
        assert {"customer", "terminal"} <= {name.split(".")[0] for name in answer["explanation"]["contributions"]}
        assert answer["probabilities"] != for_strangers["probabilities"]

        model.send("labels", [b"{", *(label for label in LABELS if label["time"] > now)])
        model.send("requests", EVENTS[8000:], partition=0)
        settled_and_learned(model, len(EVENTS) + 1, 8500)  # so those that waited in the file too
        first_taught = json.loads(model.messages("train")[0].value())
        assert first_taught["id"] == EVENTS[history.records_learned]["id"] and "terminal.count_3d" in first_taught
        assert total(worker, "events_lost_total") == 0
        wait_for(lambda: total(worker, "pr_auc", view="answered") > 0.3, "the answers to be scored")
        assert total(worker, "labels_total", outcome="matched") > 50
        assert total(worker, "events_waiting") > 2500
        wait_for(lambda: total(worker, "monitor_records_total"), "the monitor to read")
        assert [json.loads(message.value())["code"] for message in model.messages("errors")] == ["undecodable"]
        status = run_cli("status", "--json", "--config", model.config()).json["join"]
        assert (status["events_joined"], status["requests_lag"]) == (len(EVENTS) + 1, 0)
        assert "events joined" in run_cli("status", "--config", model.config()).out


def test_labels_that_cannot_be_read_yet_hold_the_events_and_not_the_answers(deploy):
    model = deploy(**SETTINGS, requests_from="earliest")
    make_topics(model, requests=1, labels=2)
    writer = Producer({"bootstrap.servers": model.settings.brokers, "transactional.id": model.settings.name})
    writer.init_transactions()
    writer.begin_transaction()
    for label in LABELS:
        writer.produce(model.names.labels, json.dumps(label), partition=1)
    writer.flush()
    model.send("requests", EVENTS[:6000])

    with model.embedded("train", "predict") as worker:
        model.answers(event["id"] for event in EVENTS[:6000])
        wait_for(lambda: total(worker, "events_overdue") > 2500, "the events to be held")
        assert total(worker, "events_settled_total") == 0

        writer.commit_transaction()
        settled = replayed(model, EVENTS[:6000], LABELS).records_learned
        settled_and_learned(model, 6000, settled)
    frauds = {label["id"] for label in LABELS}
    taught = [json.loads(message.value())["fraud"] for message in model.messages("train")]
    assert taught == [event["id"] in frauds for event in EVENTS[:settled]]


def test_without_a_time_field_kafkas_timestamps_are_the_clock(deploy):
    model = deploy(target="y", task="regression", label_wait="10s", requests_from="earliest")
    model.create_topics()
    start = 1000 * int(time.time() - 100)
    for name, seconds in (("in time", 10), ("late", 12)):
        model.send("labels", [{"id": name, "y": 1.5}], timestamp=start + 1000 * seconds)
    for name, seconds in (("in time", 0), ("late", 1), ("next", 30)):
        model.send("requests", [{"id": name, "x": 1}], timestamp=start + 1000 * seconds, partition=0)
    with model.embedded("train", "predict"):
        settled_and_learned(model, 3, 1)
    assert [json.loads(each.value()) for each in model.messages("train")] == [{"id": "in time", "x": 1, "y": 1.5}]


def test_only_the_waiting_topic_must_keep_its_records_for_the_wait(deploy):
    model, other = deploy(**SETTINGS), deploy(**SETTINGS)
    make_topics(model, {"retention.ms": "86400000"}, waiting=1)
    message = refusal(model, "predict")
    assert model.names.waiting in message and "shorter than label_wait" in message
    make_topics(other, {"retention.ms": "86400000"}, requests=1, labels=1)
    with other.embedded("predict"):
        wait_for(lambda: join_status(other.cluster), "the join's first snapshot")


def test_a_worker_whose_join_differs_from_the_stored_one_is_refused(deploy):
    model = deploy(**SETTINGS)
    with model.embedded("predict"):
        wait_for(lambda: join_status(model.cluster), "the join's first snapshot")
    assert "entities" in refusal(model, "predict", entities=["customer"])
