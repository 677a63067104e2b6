"""Input as companies really have it, on a real broker: no fraud is learned as false, and every loss shows."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import msgpack
import pytest
from confluent_kafka import TopicPartition

from ops.rig.events import payments
from ops.rig.process import wait_for
from streamwood import Forest
from streamwood.ensemble import Ensemble
from streamwood.events.join import Join
from streamwood.records.decoder import to_columns
from streamwood.storage import envelope
from streamwood_worker.demo.payments import SETTINGS
from streamwood_worker.kernels import load_kernels
from streamwood_worker.snapshots import join_transfer
from streamwood_worker.snapshots.join_copy import restore_copy
from streamwood_worker.snapshots.status import join_status
from tests.formats import write
from tests.formats.fixtures import FORMATS, stored
from tests.formats.streams import events_and_labels
from tests.integration.worker.support import refusal
from tests.worker.cli.running import run_cli

EVENTS, LABELS = payments(22_000)  # three weeks
FRAUDS = {label["id"] for label in LABELS}
QUICK = {"requests_from": "earliest", "trees": 5}


@pytest.fixture(autouse=True)
def kernels():
    load_kernels(joins=True)


def total(worker, name, **labels):
    return sum(worker.metrics.values(f"streamwood_{name}", **labels))


def day_of(record):
    return int(record["time"][8:10])


def live(model, worker, days, labels, events=EVENTS):
    """A day at a time, so that no label is in its topic long before its time."""
    for day in days:
        sent = [each for each in events if each.get("day", day_of(each)) == day]
        expected = total(worker, "events_total") + len(sent)
        model.send("labels", [each for each in labels if day_of(each) == day], partition=0)
        model.send("requests", sent, partition=0)
        wait_for(lambda expected=expected: total(worker, "events_total") >= expected, f"day {day} to be joined")


def taught_up_to(model, day):
    """The training records, once an event of that day is among them."""

    def taught():
        records = [json.loads(message.value()) for message in model.messages("train")]
        return records if records and day_of(records[-1]) >= day else None

    return wait_for(taught, f"day {day} to be learned", every=0.5)


def command(model, *arguments):
    run = run_cli(*arguments, "--config", model.config())
    assert run.code == 0, run.err
    return run


def losses(model):
    return {each["code"] for each in command(model, "status", "--json").json["join"]["losses"]}


def test_a_late_topic_a_misdated_event_an_outage_and_a_backfill_teach_no_wrong_label(deploy, caplog):
    model = deploy(**SETTINGS | {"entities": ["customer", "terminal", "card"]}, **QUICK)
    model.create_topics()
    ahead = {"id": "odd", "time": "2025-01-19T12:00:00Z", "day": 9, "amount": 1}
    events = [*EVENTS[:8500], ahead, *EVENTS[8500:]]
    with model.embedded("train", "predict") as worker:
        live(model, worker, range(1, 6), [], events)  # the labels' topic is connected on the 6th
        live(model, worker, range(6, 12), LABELS, events)
        live(model, worker, range(12, 16), [], events)
        wait_for(lambda: total(worker, "labels_stopped") and total(worker, "events_overdue"), "the outage to show")
        model.send("labels", [each for each in LABELS if 12 <= day_of(each) < 16], partition=0)
        live(model, worker, range(16, 19), LABELS, events)
        old = [each | {"id": f"old-{each['id']}", "day": 0} for each in EVENTS[:500]]
        live(model, worker, [0], [], old)
        live(model, worker, range(19, 22), LABELS, events)
        taught = taught_up_to(model, 18)

        assert all(record["fraud"] == (record["id"] in FRAUDS) for record in taught)
        wanted = [each["id"] for each in EVENTS if 7 <= day_of(each) < 18]  # those of the outage too
        assert [record["id"] for record in taught if 7 <= day_of(record) < 18] == wanted
        assert not any(day_of(record) < 5 or record["id"] == "odd" for record in taught)
        assert total(worker, "events_unknown_total", reason="misdated") == 1
        assert total(worker, "events_total", outcome="backfill") == 500
        assert losses(model) >= {"outage", "misdated", "backfill", "no_entity card"}
        assert "Since the join began: 500 events were more than label_wait behind" in command(model, "status").out
    for words in ("No event has a usable 'card'", "no label came for a long part", "`import` the model"):
        assert words in caplog.text


def test_labels_that_are_sent_again_only_after_new_ones_leave_their_stretch_out(deploy):
    model = deploy(**SETTINGS, **QUICK)
    model.create_topics()
    with model.embedded("predict") as worker:
        live(model, worker, range(1, 8), LABELS)
        live(model, worker, range(8, 12), [])
        live(model, worker, range(12, 13), LABELS)
        model.send("labels", [each for each in LABELS if 8 <= day_of(each) < 12], partition=0)
        live(model, worker, range(13, 22), LABELS)
        taught = taught_up_to(model, 13)
    assert all(record["fraud"] == (record["id"] in FRAUDS) for record in taught)
    assert {day_of(record) for record in taught}.isdisjoint(range(6, 11))


def test_without_a_default_an_event_is_learned_soon_after_its_label_even_by_the_next_owner(deploy):
    model = deploy(target="y", task="regression", label_wait="30d", requests_from="earliest")
    model.create_topics()
    model.send("requests", [{"id": n, "x": n} for n in range(3000)], partition=0)
    for names in (range(2999, 0, -7), range(5, 3000, 700)):
        after = (before := len(model.messages("train"))) + len(names)
        with model.embedded("predict"):
            model.send("labels", [{"id": n, "y": 2 * n} for n in names])
            wait_for(lambda n=after: len(model.messages("train")) == n, "them to be learned", every=0.3)
        assert [json.loads(each.value()) for each in model.messages("train")[before:]] == [
            {"id": n, "x": n, "y": 2 * n} for n in names
        ]


def test_events_that_the_waiting_topic_has_lost_are_counted_and_learning_goes_on(deploy, caplog):
    model = deploy(**SETTINGS, **QUICK)
    model.create_topics()
    with model.embedded("predict") as worker:
        live(model, worker, range(1, 4), LABELS)
    end = model.cluster.offsets(model.names.waiting, "latest")[0]
    for deleted in model.cluster.admin.delete_records([TopicPartition(model.names.waiting, 0, end)]).values():
        deleted.result()
    with model.embedded("predict") as worker:
        live(model, worker, range(4, 10), LABELS)
        assert day_of(taught_up_to(model, 5)[0]) == 4
        assert total(worker, "events_lost_total") == sum(day_of(each) < 4 for each in EVENTS)
        assert "lost" in losses(model) and "their records were gone" in caplog.text


def test_change_gives_a_running_join_other_limits_and_lets_some_through(deploy):
    model = deploy(**SETTINGS, **QUICK, max_waiting_events=1500, entity_memory_mb=0.05)
    model.create_topics()
    with model.embedded("train", "predict") as worker:
        live(model, worker, range(1, 11), LABELS)
        assert 1000 < total(worker, "events_waiting") <= 1500 and total(worker, "entities") < 300
        # The first days are thinned more, since they are held until the first labels have shown their pace.
        assert 0.3 < sum(day_of(record) == 6 for record in taught_up_to(model, 7)) / 1000 < 0.6
        assert losses(model) >= {"dropped", "entities_forgotten"}

        flags = ("--max-waiting-events", 10_000, "--entity-memory-mb", 1, "--threshold", 0.05, "--let-through", 0.5)
        command(model, "change", *flags)
        probes = iter(range(1000))

        def is_let_through():
            asked = [EVENTS[9000] | {"id": f"probe-{next(probes)}", "amount": 9999} for _ in range(20)]
            model.send("requests", asked, partition=0)
            return any(each.get("let_through") for each in model.answers(each["id"] for each in asked))

        wait_for(is_let_through, "the change to be served", every=0.5)
        live(model, worker, range(11, 13), LABELS)
    with model.embedded("train", "predict") as worker:  # its file still has the old limits
        live(model, worker, range(13, 18), LABELS)
        assert total(worker, "events_settled_total", outcome="dropped") == 0 and total(worker, "entities") > 500
        assert {record.get("__weight") for record in taught_up_to(model, 13)} == {None, 2}


def test_rewind_takes_the_skipped_labels_out_of_the_entities(deploy):
    model = deploy(target="y", task="regression", label_wait="1d", time_field="time", entities=["who"], **QUICK)
    model.create_topics()

    def send(numbers, value):
        events = [{"id": n, "time": 1.7e9 + 60 * n, "who": n % 5} for n in numbers]
        model.send("labels", [{"id": e["id"], "time": e["time"] + 1, "y": value + e["id"] % 2} for e in events[:-1]])
        model.send("requests", events, partition=0)

    def learned(count):
        wait_for(lambda: len(model.messages("train")) == count and model.caught_up() == [count], "it", every=0.3)

    def usual():
        return Join.of(model.export()).peek(next(to_columns([{"id": "x", "who": 1}]))).values["who.y_mean_8d"][0]

    with model.embedded("train", "predict"):
        send(range(301), 10)
        learned(300)
        start = datetime.now(UTC)
        send(range(301, 402), 12)
        learned(400)
        assert usual() > 11
        span = ("--skip-from", start.isoformat(), "--skip-to", (datetime.now(UTC) + timedelta(seconds=1)).isoformat())
        command(model, "rewind", *span)
        wait_for(lambda: usual() == pytest.approx(10.5, abs=0.02), "the entities to forget", every=0.5)
    with model.embedded("train", "predict"):
        time.sleep(1)
        send(range(402, 404), 10)
        wait_for(lambda: join_status(model.cluster).events_joined == 404, "two more")
        assert usual() == pytest.approx(10.5, abs=0.03)  # and not a second time


def test_a_challenger_that_is_pointed_at_the_training_topic_writes_its_own(deploy):
    model = deploy(**SETTINGS, **QUICK)
    model.create_topics()
    with model.embedded("predict") as worker:
        live(model, worker, range(1, 6), LABELS)
        taught = taught_up_to(model, 2)
    other = deploy(**SETTINGS, **QUICK)
    other.start("predict", topics={"train": model.names.train}).ready()
    assert [each["id"] for each in taught_up_to(other, 2)][:900] == [each["id"] for each in taught][:900]
    assert len({message.key() for message in model.messages("train")}) == len(model.messages("train"))
    assert "written by another join" in refusal(deploy(**SETTINGS, topics={"train": model.names.train}), "predict")


def test_an_export_with_its_records_moves_the_waiting_events_to_another_cluster(deploy, tmp_path):
    model, other = deploy(**SETTINGS, **QUICK), deploy(**SETTINGS, **QUICK)
    model.create_topics()
    with model.embedded("train", "predict") as worker:
        live(model, worker, range(1, 6), LABELS)
        taught_up_to(model, 2)
    command(model, "export", tmp_path / "model", "--keep-records")
    assert "--keep-records" not in command(other, "import", tmp_path / "model").err
    with other.embedded("predict") as worker:
        live(other, worker, range(6, 10), LABELS)
        later = taught_up_to(other, 6)
    both = [json.loads(message.value()) for message in model.messages("train")] + later
    assert [(each["id"], each["fraud"]) for each in both] == [(e["id"], e["id"] in FRAUDS) for e in EVENTS[: len(both)]]


def test_a_join_that_is_too_large_for_a_file_is_exported_without_its_waiting_events(deploy, tmp_path, monkeypatch):
    model, other, path = deploy(**SETTINGS, **QUICK), deploy(**SETTINGS, **QUICK), tmp_path / "model"
    model.create_topics()
    with model.embedded("train", "predict") as worker:
        live(model, worker, range(1, 6), LABELS)
        taught_up_to(model, 2)
    command(model, "export", path, "--keep-records")
    whole = run_cli("inspect", path, "--json").json["join"]
    path.unlink()
    monkeypatch.setattr(join_transfer, "MOST_EXPORTED_BYTES", 1_000)
    refused = run_cli("export", path, "--config", model.config())
    assert refused.code and "Give --without-waiting" in refused.err and not path.exists()
    assert command(model, "inspect", "--json").json["join"] == whole

    told = command(model, "export", path, "--keep-records", "--without-waiting").err
    assert f"{whole['waiting']:,} waiting events are left out" in told
    assert run_cli("inspect", path, "--json").json["join"] == whole | {"waiting": 0}
    command(other, "import", path)
    with other.embedded("predict") as worker:
        live(other, worker, range(6, 13), LABELS)
        taught = taught_up_to(other, 7)
    later = EVENTS[len(model.messages("requests")) :][: len(taught)]
    assert [(each["id"], each["fraud"]) for each in taught] == [(each["id"], each["id"] in FRAUDS) for each in later]


@pytest.mark.parametrize("version", FORMATS[1:])
def test_the_events_that_waited_in_an_earlier_release_are_learned(deploy, version, monkeypatch):
    model, topics = deploy(**write.JOINED), msgpack.unpackb(stored(version, "join-topics.msgpack"))
    model.create_topics()
    ids = {kind: model.cluster.existing(model.settings.topic(kind)).id for kind in ("requests", "labels", "waiting")}
    for kind, records in topics.items():
        for key, value, headers in records:
            if key.endswith(b"manifest"):  # its own bytes, but for these topics' ids and offsets
                _, body = envelope.unseal("manifest", value)
                body["identity"]["topic_ids"], body["positions"] = ids, {name: {"0": 0} for name in ids}
                body["notes"]["answer_from"] = {}
                if mark := body["notes"].get("journal"):
                    mark |= {"topic_id": model.cluster.existing(model.names.journal).id, "offset": 0}
                with monkeypatch.context() as older:
                    older.setattr(envelope, "FORMAT", version)
                    value = envelope.seal("manifest", body)
            model.send(kind, [value], key=key, headers=list(map(tuple, headers or [])), partition=0)
    (events, labels), first = events_and_labels(), write.JOINED_EVENTS
    later = {event["id"] for event in events[first:]}
    model.send("labels", [label for label in labels if label["id"] in later])
    model.send("requests", events[first:], partition=0)

    twin = Forest(**write.JOINED).replay(events, labels)
    with closing(restore_copy(model.cluster, 0, model.settings.model_settings())) as copy:
        untaught = list(zip(events, twin.labels, strict=True))[copy.join.first_open :]
        assert copy.join.first_open <= first - 101  # so many were waiting
    expected = [(e["id"], y) for e, y in untaught if y is not None]
    with model.embedded("predict") as worker:
        wait_for(lambda: len(model.messages("train")) >= len(expected), "them to be learned", every=0.3)
        assert total(worker, "events_lost_total") == 0
    taught = [json.loads(message.value()) for message in model.messages("train")]
    assert [(each["id"], each["y"]) for each in taught] == expected
    known = Ensemble.from_bytes(stored(version, "joined.model")).vocabulary.fields
    assert {name for name in known if "." in name} >= {name for name in taught[-1] if name.startswith("shop.")}
