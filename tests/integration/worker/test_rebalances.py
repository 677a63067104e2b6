"""Shards move between workers, and nothing is lost or doubled."""

import logging
import threading
import time
from contextlib import ExitStack

from ops.rig.process import wait_for
from ops.rig.traffic import Traffic, check_never_backwards
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka import ownership
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.owned.checkpoints import Checkpoints
from streamwood_worker.owned.runner import Runner
from streamwood_worker.runtime import Worker
from streamwood_worker.snapshots.generations import Assembler
from tests.integration.worker.support import RECORDS, assert_learned_exactly


def shards_exported_by(worker):
    """The shards that have any series at all on a worker's /metrics."""
    lines = worker.get("/metrics")[1].splitlines()
    return {shard for shard in range(3) if any(f'shard="{shard}"' in line for line in lines)}


def test_scale_from_one_to_three_and_back_under_load(deploy):
    model = deploy(shards=3)
    first = model.start().ready()
    assert shards_exported_by(first) == {0, 1, 2}
    with Traffic(model) as traffic:
        workers = [first, model.start(), model.start()]
        wait_for(lambda: sorted(map(list, map(shards_exported_by, workers))) == [[0], [1], [2]], "one shard each")
        sent = len(traffic.records)
        wait_for(lambda: all(shard.records_learned > sent for shard in model.status()), "all three to learn")
        assert [worker.stop() for worker in workers[:2]] == [0, 0]
        wait_for(lambda: shards_exported_by(workers[2]) == {0, 1, 2}, "the last worker to own every shard")

    assert_learned_exactly(model, traffic.records)
    model.answers(traffic.request_ids)
    check_never_backwards(model)


def test_the_shard_that_stays_goes_on_writing_during_a_slow_handover(deploy, monkeypatch):
    model, write_last = deploy(shards=2), Checkpoints.write_last
    handing_over, go_on = threading.Event(), threading.Event()

    def slowly(*arguments):
        handing_over.set()
        go_on.wait()
        write_last(*arguments)

    monkeypatch.setattr(Checkpoints, "write_last", slowly)
    monkeypatch.setattr(ownership, "HANDOVER_SECONDS", 600)
    with ExitStack() as running:
        running.enter_context(model.embedded("train"))
        running.enter_context(Worker(model.cluster, ["train"], model.given))
        running.callback(go_on.set)
        wait_for(handing_over.is_set, "the handover to begin")
        model.send("train", RECORDS[:500])
        wait_for(lambda: 500 in [shard.records_learned for shard in model.status()], "the other shard's snapshot")
        go_on.set()
        assert_learned_exactly(model, RECORDS[:500])


def slow_restores(monkeypatch):
    """Each record takes 2.5 s, until the second event is set. The first tells that a restore has begun."""
    add, started, hurry = Assembler.add, threading.Event(), threading.Event()

    def slowly(assembler, message):
        started.set()
        hurry.wait(2.5)
        return add(assembler, message)

    monkeypatch.setattr(Assembler, "add", slowly)
    return started, hurry


def stored_model_with_a_backlog(deploy, **settings):
    model = deploy(**settings)
    with model.embedded("train"):
        model.send("train", RECORDS[:3000])
        model.caught_up()
    model.send("train", RECORDS[3000:6000])
    return model


def test_a_trainer_is_ready_only_when_every_assigned_shard_is_restored(deploy, monkeypatch):
    model = stored_model_with_a_backlog(deploy, shards=2)
    start = Runner._start
    monkeypatch.setattr(Runner, "_start", lambda runner, lease: time.sleep(1) or start(runner, lease))

    with model.embedded("train") as worker:
        assert len(worker.metrics.values("streamwood_restore_duration_seconds")) == 2


def test_four_workers_join_a_second_apart_during_a_restore(deploy, monkeypatch):
    model = stored_model_with_a_backlog(deploy, shards=3)
    started, hurry = slow_restores(monkeypatch)
    with ExitStack() as running:
        for _ in range(4):
            running.enter_context(Worker(Cluster(WorkerSettings.parse(model.given)), ["train"]))
            assert started.wait(60)
            time.sleep(1)  # the spacing is the fault, not a wait for anything
        hurry.set()
        assert_learned_exactly(model, RECORDS[:6000])
    check_never_backwards(model)


def test_a_restore_slower_than_the_poll_limit_evicts_nobody(deploy, monkeypatch, caplog):
    model = stored_model_with_a_backlog(deploy)
    _, hurry = slow_restores(monkeypatch)
    caplog.set_level(logging.INFO)
    started = time.monotonic()

    with model.embedded("train", kafka={"max.poll.interval.ms": 3000}):
        assert time.monotonic() - started > 4
        hurry.set()
        assert_learned_exactly(model, RECORDS[:6000])
    assert caplog.text.count("assigned to this worker") == 1
    assert "lost" not in caplog.text
