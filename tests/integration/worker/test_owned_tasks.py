"""The runner, with a task that is not the trainer: two inputs, a state of its own, and output records."""

import json
from contextlib import contextmanager

import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic

from ops.rig.process import wait_for
from streamwood_worker.kafka.failures import Fenced
from streamwood_worker.kafka.feed import Input
from streamwood_worker.kafka.names import TaskNames
from streamwood_worker.kafka.transactions import FencedProducer, Record
from streamwood_worker.owned import output
from streamwood_worker.owned.pacing import Pace
from streamwood_worker.owned.runner import Runner
from streamwood_worker.owned.task import Codec, Task, Work
from streamwood_worker.snapshots.manifest import Edition, Setup
from streamwood_worker.supervisor import Supervisor
from tests.integration.worker.support import RECORDS, assert_learned_exactly

INPUTS = {"left": "train", "right": "requests"}  # any two topics will do


class Numbering(Work):
    """Copies each record of both inputs to the output, with its number among those of its input."""

    def __init__(self, topic, steps):
        self.topic, self.steps = topic, steps

    def reads(self, source, partition):
        return True

    def step(self, state, feeds, output):
        self.steps.append(len(output.records))
        messages = [(name, message) for name, feed in feeds.items() for message in feed.read()]
        for name, message in messages:
            output.add(Record(self.topic, 0, name.encode(), b"%d:%s" % (state[name], message.value())))
            state[name] += 1
        return bool(messages)


class Rig:
    def __init__(self, model):
        self.model, self.cluster, name = model, model.cluster, model.settings.name
        self.names = TaskNames("Counter", "counters", f"{name}.counters", f"{name}.counts", f"{name}.counter-")
        self.sent, self.steps = 0, []
        model.create_topics()
        topic = NewTopic(self.names.topic, 1, config={"cleanup.policy": "compact"})
        self.cluster.admin.create_topics([topic])[topic.topic].result()
        wait_for(lambda: self.cluster.describe(topic.topic), "the task's topic")

    def task(self):
        topics = {name: self.model.settings.topic(kind) for name, kind in INPUTS.items()}
        ids = {name: self.cluster.existing(topic).id for name, topic in topics.items()}
        setup = Setup(shards=1, sharding="trees", settings=self.model.settings.model_settings())
        return Task(
            names=self.names,
            edition=Edition.new("counting", ids, 1, setup),
            inputs={name: Input(topic, ids[name], "Count anew.") for name, topic in topics.items()},
            origin={},
            codec=Codec(
                new=lambda shard: dict.fromkeys(INPUTS, 0),
                encode=lambda state: json.dumps(state).encode(),
                decode=json.loads,
                records=lambda state: sum(state.values()),
            ),
            snapshot_seconds=0.2,
            work=lambda lease: Numbering(self.model.names.predictions, self.steps),
        )

    @contextmanager
    def running(self):
        supervisor = Supervisor()
        runner = Runner(self.cluster, supervisor, self.task())
        supervisor.spawn("counting", runner.run)
        try:
            wait_for(lambda: supervisor.failure or (self.steps and not runner.unready()), "the task to be ready")
            yield
        finally:
            supervisor.stop.set()
            assert (supervisor.join(30), supervisor.failure) == ([], None)

    def send(self, count):
        for kind in INPUTS.values():
            self.model.send(kind, [b"%d" % n for n in range(self.sent, self.sent + count)], partition=0)
        self.sent += count

    def assert_each_came_once(self):
        wait_for(lambda: len(self.model.messages("predictions")) >= 2 * self.sent, "the output")
        messages = self.model.messages("predictions")
        for name in INPUTS:
            values = [message.value() for message in messages if message.key() == name.encode()]
            assert values == [b"%d:%d" % (n, n) for n in range(self.sent)]


@pytest.fixture
def rig(deploy):
    return Rig(deploy())


def test_it_goes_on_from_each_inputs_position_after_a_handover(rig):
    for _ in range(2):
        with rig.running():
            rig.send(50)
            rig.assert_each_came_once()
    rig.assert_each_came_once()


def test_output_comes_once_through_an_abort_and_two_fences(rig, monkeypatch):
    prove, commit, faults = FencedProducer._prove_membership, FencedProducer.commit, []

    def faulty_proof(producer, membership):
        if faults[:1] == ["aborted"]:  # the records are on the broker by now
            producer._producer.flush()
            faults.pop(0)
            raise KafkaException(KafkaError(KafkaError.REBALANCE_IN_PROGRESS))
        if faults[:1] == ["fenced before the commit"]:
            producer._producer.flush()
            raise Fenced(faults.pop(0))
        prove(producer, membership)

    def faulty_commit(producer, records, membership):
        if (committed := commit(producer, records, membership)) and faults[:1] == ["fenced after the commit"]:
            raise Fenced(faults.pop(0))
        return committed

    monkeypatch.setattr(FencedProducer, "_prove_membership", faulty_proof)
    monkeypatch.setattr(FencedProducer, "commit", faulty_commit)
    with rig.running():
        rig.send(20)
        rig.assert_each_came_once()
        for fault in ("aborted", "fenced before the commit", "fenced after the commit"):
            faults.append(fault)
            rig.send(20)
            rig.assert_each_came_once()
            wait_for(lambda: not faults, fault)
        rig.send(20)
        rig.assert_each_came_once()
    assert len(rig.model.messages("predictions", isolation="read_uncommitted")) > 2 * rig.sent


def test_a_full_output_stops_the_work_and_is_committed_at_once(rig, monkeypatch):
    monkeypatch.setattr(output, "HELD_BYTES", 1)
    monkeypatch.setattr(Pace, "due", lambda *_, **__: False)
    with rig.running():
        for _ in range(3):
            rig.send(30)
            rig.assert_each_came_once()
    assert set(rig.steps) == {0}


def test_it_shares_a_process_and_an_input_with_the_trainer(deploy):
    rig = Rig(model := deploy())
    with rig.running(), model.embedded("train"):
        model.send("train", RECORDS[:200])
        assert_learned_exactly(model, RECORDS[:200])
        wait_for(lambda: len(model.messages("predictions")) == 200, "the output")
