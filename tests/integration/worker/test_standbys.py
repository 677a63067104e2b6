"""The journal between an owner and its standbys. Whatever befalls it, each event is learned once, with its label."""

import json
import logging
from contextlib import ExitStack

import pytest
from confluent_kafka import KafkaError, KafkaException

from ops.rig.process import wait_for
from streamwood_worker.kafka.failures import Fenced
from streamwood_worker.kafka.transactions import FencedProducer
from streamwood_worker.kernels import load_kernels
from streamwood_worker.roles.joiner.replica import commits
from streamwood_worker.snapshots import journal
from streamwood_worker.snapshots.join import JoinNotes, stored_join
from streamwood_worker.snapshots.journal import CALLS, SEGMENTS, WRITER_HEADER, key_of, parts_of
from tests.integration.worker.support import refusal
from tests.worker.cli.running import run_cli

GIVEN = {"target": "y", "task": "regression", "label_wait": "1h", "time_field": "time", "entities": ["card"]}
START = 1_700_000_000


class Stream:
    """One card's events, a second apart. Each is labelled just before the next."""

    def __init__(self, model):
        self.model, self.sent = model, 0
        model.create_topics()

    def send(self, count=20):
        numbers, self.sent = range(self.sent, self.sent + count), self.sent + count
        self.model.send("labels", [{"id": n - 1, "y": 2 * (n - 1), "time": START + n - 0.5} for n in numbers if n])
        self.model.send("requests", [{"id": n, "card": "c", "time": START + n} for n in numbers], partition=0)

    def check(self):
        wait_for(lambda: len(self.model.messages("train")) >= self.sent - 1, "the events to be taught")
        taught = [json.loads(each.value()) for each in self.model.messages("train")]
        found = [(each["id"], each["y"], each.get("card.seconds_since_event")) for each in taught]
        assert found == [(n, 2 * n, 1 if n else None) for n in range(self.sent - 1)]

    def go_on(self):
        self.send()
        self.check()


@pytest.fixture
def stream(deploy, caplog):
    load_kernels(joins=True)
    caplog.set_level(logging.INFO, "streamwood_worker")
    return Stream(deploy(**GIVEN, requests_from="earliest", snapshot_seconds=0.2, session_timeout_seconds=2))


def restores(caplog):
    return caplog.text.count("events joined, in ")


def test_an_owner_keeps_its_memory_through_an_abort_and_two_fences(stream, monkeypatch, caplog):
    prove, commit, faults = FencedProducer._prove_membership, FencedProducer.commit, []
    teaching = set()

    def faulty_proof(producer, membership):
        if producer in teaching and faults[:1] == ["aborted"]:
            producer._producer.flush()  # so that the records are on the broker
            faults.pop(0)
            raise KafkaException(KafkaError(KafkaError.REBALANCE_IN_PROGRESS))
        if producer in teaching and faults[:1] == ["fenced before the commit"]:
            producer._producer.flush()
            raise Fenced(faults.pop(0))
        prove(producer, membership)

    def faulty_commit(producer, records, membership):
        records = list(records)
        teaches = any(record.topic == stream.model.names.train for record in records)
        teaching.add(producer) if teaches else teaching.discard(producer)
        if (committed := commit(producer, records, membership)) and teaches and faults == ["fenced after the commit"]:
            raise Fenced(faults.pop(0))
        return committed

    monkeypatch.setattr(FencedProducer, "_prove_membership", faulty_proof)
    monkeypatch.setattr(FencedProducer, "commit", faulty_commit)
    with stream.model.embedded("predict"):
        for fault in ("aborted", "fenced before the commit", "fenced after the commit"):
            faults.append(fault)
            stream.go_on()
            wait_for(lambda: not faults, fault)
        stream.go_on()
    assert restores(caplog) == 0
    assert len(stream.model.messages("train", isolation="read_uncommitted")) > stream.sent
    with stream.model.embedded("predict"):
        stream.go_on()


@pytest.mark.parametrize("fault", ["fenced after each part", "stopped between two parts"])
def test_an_entry_that_takes_several_transactions_counts_whole_or_not_at_all(stream, monkeypatch, caplog, fault):
    commit, faults = FencedProducer.commit, []

    def faulty_commit(producer, records, membership):
        records = list(records)
        committed = commit(producer, records, membership)
        if committed and faults and records and [name for name, _ in records[-1].headers or ()] == [WRITER_HEADER]:
            raise faults.pop()
        return committed

    monkeypatch.setattr(journal, "CHUNK_BYTES", 300)
    monkeypatch.setattr(commits, "RECORDS_AT_ONCE", 2)
    monkeypatch.setattr(FencedProducer, "commit", faulty_commit)
    with ExitStack() as owning, ExitStack() as standing_by:
        owning.enter_context(stream.model.embedded("predict"))
        standing_by.enter_context(stream.model.embedded("predict"))
        stream.go_on()
        faults += [Fenced(fault)] * 2 if fault.startswith("fenced") else [commits.Superseded()]
        while faults:
            stream.go_on()
        stream.go_on()
        owning.close()
        stream.go_on()
    assert restores(caplog) == (1 if fault.startswith("fenced") else 2) and "its journal" not in caplog.text


def test_a_standby_takes_over_with_no_restore_and_snapshots_shorten_the_journal(stream, caplog):
    model = stream.model
    with ExitStack() as owning, ExitStack() as standing_by:
        owning.enter_context(model.embedded("predict"))
        stream.go_on()
        standing_by.enter_context(model.embedded("predict"))
        stream.go_on()
        owning.close()
        for _ in range(3):
            stream.go_on()
            wait_for(lambda: stored_join(model.cluster).records_learned == stream.sent, "a snapshot")
    assert restores(caplog) == 1  # when the standby started
    held = {message.key(): message.value() for message in model.messages("journal")}
    kept = [parts_of(key)[2] for key, value in held.items() if value is not None and parts_of(key)[1] == CALLS]
    assert min(kept) == JoinNotes.of(stored_join(model.cluster)).spare.record > 0


def test_an_owner_that_was_paused_gives_way_and_then_stands_by(stream):
    paused = stream.model.start("predict").ready()
    stream.go_on()
    with stream.model.embedded("predict"):
        stream.send()
        paused.pause()
        stream.go_on()
        paused.resume()
        stream.go_on()
    stream.go_on()
    assert paused.stop() == 0


def test_what_follows_a_broken_record_of_the_journal_is_joined_again(stream, caplog):
    model = stream.model
    with model.embedded("predict"):
        stream.go_on()
    mark = JoinNotes.of(stored_join(model.cluster)).journal
    model.send("journal", [b"junk"], key=key_of(mark.id, CALLS, mark.record), headers={"streamwood-format": "3"})
    for is_broken in (True, False):
        caplog.clear()
        with model.embedded("predict"):
            stream.go_on()
        assert ("its journal is broken" in caplog.text) == is_broken


@pytest.mark.parametrize("harm", ["made anew", "a segment is deleted"])
def test_a_join_whose_waiting_events_are_gone_gives_way_to_a_backup(stream, tmp_path, harm):
    model = stream.model
    with model.embedded("train", "predict"):
        stream.go_on()
        model.caught_up()
    assert run_cli("export", tmp_path / "backup", "--keep-records", "--config", model.config()).code == 0
    mark = JoinNotes.of(stored_join(model.cluster)).journal
    if harm == "made anew":
        model.cluster.admin.delete_topics([model.names.journal])[model.names.journal].result()
        wait_for(lambda: model.cluster.describe(model.names.journal, sure=False) is None, "the topic to go")
        assert f"cannot be restored from {model.names.journal}" in refusal(model, "predict")
    else:  # it can still be read, but only until the topic is compacted
        model.send("journal", [None], key=key_of(mark.id, SEGMENTS, mark.segments[1] - 1))

    assert run_cli("import", tmp_path / "backup", "--replace", "--config", model.config()).code == 0
    assert JoinNotes.of(stored_join(model.cluster)).journal is None
    with model.embedded("predict"):
        stream.go_on()
