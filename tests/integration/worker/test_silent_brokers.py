"""Replies that a cluster gives only for moments, while a broker dies or lags, here given for as long as we like."""

import logging
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from confluent_kafka import OFFSET_INVALID, Consumer, KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from ops.rig.process import wait_for
from streamwood.errors import StreamwoodError
from streamwood_worker.kafka import clients, cluster
from streamwood_worker.owned import checkpoints
from tests.integration.worker.support import RECORDS, assert_learned_exactly
from tests.worker.cli.running import run_cli

ALWAYS = 10**9


def resolved(result=None, error=None):
    future = Future()
    future.set_exception(KafkaException(KafkaError(error))) if error else future.set_result(result)
    return future


@pytest.fixture
def faults(monkeypatch):
    """How many replies of each kind are bad, after `skip` good ones. It holds for clients made from now on."""
    left = SimpleNamespace(no_offset=0, unknown_topic=0, no_controller=0, no_committed=0, skip=0)

    def strikes(kind):
        if getattr(left, kind) and left.skip:
            left.skip -= 1
        elif getattr(left, kind):
            setattr(left, kind, getattr(left, kind) - 1)
            return True
        return False

    class Admin(AdminClient):
        controller_is_dead = False

        def list_offsets(self, places, **options):
            if strikes("no_offset"):
                return {place: resolved(SimpleNamespace(offset=OFFSET_INVALID)) for place in places}
            return super().list_offsets(places, **options)

        def describe_topics(self, topics, **options):
            self.controller_is_dead = self.controller_is_dead or strikes("no_controller")  # it never finds another
            if self.controller_is_dead:
                return {name: resolved(error=KafkaError._TIMED_OUT) for name in topics.topic_names}
            if strikes("unknown_topic"):
                return {name: resolved(error=KafkaError.UNKNOWN_TOPIC_OR_PART) for name in topics.topic_names}
            return super().describe_topics(topics, **options)

    class Member(Consumer):
        def committed(self, places, timeout):
            if strikes("no_committed"):
                error = KafkaError(KafkaError.COORDINATOR_LOAD_IN_PROGRESS)
                return [SimpleNamespace(offset=OFFSET_INVALID, error=error) for _ in places]
            return super().committed(places, timeout)

    monkeypatch.setattr(clients, "AdminClient", Admin)
    monkeypatch.setattr(clients, "Consumer", Member)
    return left


@pytest.fixture
def trained(deploy):
    model = deploy()
    with model.embedded("train"):
        model.send("train", RECORDS[:500])
        model.caught_up()
    return model


def test_with_no_offsets_nothing_is_taken_for_empty_and_nothing_is_written(trained, faults, monkeypatch, tmp_path):
    before = trained.manifests("snapshots"), trained.manifests("models")
    monkeypatch.setattr(cluster, "ELECTION_SECONDS", 1)
    trained.export().save(tmp_path / "model")
    faults.no_offset = ALWAYS

    for role in ("train", "predict"):
        with pytest.raises(StreamwoodError, match="no answer"), trained.embedded(role, connect_timeout_seconds=1):
            pytest.fail("the worker was ready")
    for command in (["status"], ["export", tmp_path / "backup"], ["import", tmp_path / "model"], ["tail"]):
        ended = run_cli(*command, "--config", trained.config(connect_timeout_seconds=1))
        assert (ended.code, "no answer from the leader" in ended.err) == (2, True), command

    assert (trained.manifests("snapshots"), trained.manifests("models")) == before


def test_whichever_question_of_a_start_goes_unanswered_the_old_model_is_restored(trained, faults, caplog):
    caplog.set_level(logging.INFO)
    for answered in range(100):
        faults.skip, faults.no_offset = answered, 3
        with trained.embedded("train"):
            pass
        if faults.no_offset == 3:
            break
    faults.no_offset = 0

    assert 5 < answered < 99
    assert caplog.text.count("restored 500 records") == answered + 1
    assert_learned_exactly(trained, RECORDS[:500])


def test_a_start_time_is_not_moved_to_the_end_by_a_silent_leader(trained, faults):
    fresh = cluster.Cluster(trained.settings)
    faults.skip, faults.no_offset = 1, 2
    assert fresh.offsets(trained.names.train, "2020-01-01") == {0: 0}
    assert fresh.offsets(trained.names.train, "2200-01-01") == {0: 500}


def test_offsets_that_cannot_be_read_do_not_make_a_predictor_skip_requests(deploy, faults):
    model = deploy()
    with model.embedded("predict"):
        pass
    model.send("requests", [{"id": "waiting"}])
    faults.no_committed = 2

    with model.embedded("predict"):
        assert model.answers(["waiting"])[0]["status"] == "not_ready"
    assert faults.no_committed == 0


def test_one_broker_that_has_not_heard_of_a_topic_stops_nobody(trained, faults):
    faults.unknown_topic = 6
    with trained.embedded("train", create_topics=False) as worker:
        faults.unknown_topic = 3
        wait_for(lambda: worker.supervisor.failure or faults.unknown_topic == 0, "the worker to look at its topic")
        trained.send("train", RECORDS[500:600])
        assert_learned_exactly(trained, RECORDS[:600])


def test_skipped_checkpoints_are_logged_and_counted_and_a_stuck_client_is_replaced(
    trained, faults, monkeypatch, caplog
):
    monkeypatch.setattr(checkpoints, "CONFIRMING", cluster.Patience(0.3))
    with trained.embedded("train") as worker:
        faults.no_controller = ALWAYS
        trained.send("train", RECORDS[500:600])
        for counter in ("streamwood_snapshot_failures_total", "streamwood_publish_failures_total"):
            wait_for(lambda: sum(worker.metrics.values(counter)), counter)  # noqa: B023
        assert "a checkpoint is skipped" in caplog.text

        faults.no_controller = 0  # every client that exists stays stuck
        assert_learned_exactly(trained, RECORDS[:600])
