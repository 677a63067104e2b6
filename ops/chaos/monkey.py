"""The faults, and the order in which they come."""

import logging
import random
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ops.broker.trio import NODES, Trio
from ops.rig.deployment import Deployment
from ops.rig.process import WorkerProcess, wait_for
from streamwood_worker.snapshots.status import join_status

SESSION_SECONDS = 2
BROKER_SESSION_SECONDS = 4
MOST_WORKERS = 3
WORKER_FAULTS = ("kill", "pause", "rebalance")
KAFKA_FAULTS = ("broker kill", "broker pause", "cut", "silent drop")
DECK = (*WORKER_FAULTS, *WORKER_FAULTS, *KAFKA_FAULTS)  # dealt whole, so that a short run has every kind
OWNERS_METRICS = ("streamwood_model_limit_bytes", "streamwood_label_wait_seconds")  # of a shard, and of the join
log = logging.getLogger(__name__)


class Monkey:
    def __init__(self, model: Deployment, kafka: Trio, seed: int) -> None:
        self._model, self._kafka, self._draw = model, kafka, random.Random(seed)
        self._workers = [self._start().ready(), self._start().ready()]
        self.faults: Counter[str] = Counter()

    def strike(self, count: int) -> None:
        """A worker's fault that is dealt right after one of Kafka's comes while that one lasts."""
        faults = [fault for _ in range(0, count, len(DECK)) for fault in self._draw.sample(DECK, len(DECK))][:count]
        while faults:
            if faults[0] in WORKER_FAULTS:
                self._harm_worker(faults.pop(0), self._victim())
                continue
            victim = self._victim()
            with self._kafka_harmed(faults.pop(0)):
                if faults and faults[0] in WORKER_FAULTS:
                    self._harm_worker(faults.pop(0), victim)
            self._await_recovery()

    def finish(self) -> None:
        """Only what we killed may have died."""
        for worker in self._workers:
            self._expect_clean_stop(worker.ready())

    def _victim(self) -> WorkerProcess:
        owners = [worker for metric in OWNERS_METRICS for worker in self._workers if worker.metric(metric)]
        victims = owners or self._workers
        return victims[int(self._draw.random() * len(victims))].ready()

    def _harm_worker(self, fault: str, victim: WorkerProcess) -> None:
        if fault == "rebalance":
            fault = "join" if len(self._workers) < MOST_WORKERS else "leave"
        time.sleep(self._draw.uniform(0, 1.5))
        self._note(fault, f"worker {victim.process.pid}")
        if fault == "pause":
            victim.pause()
            time.sleep(SESSION_SECONDS * self._draw.uniform(0.5, 2.5))  # usually past its session: back as a zombie
            victim.resume()
        elif fault == "kill":
            if not victim.running:
                self._expect_clean_stop(victim)
            victim.kill()
            self._workers[self._workers.index(victim)] = self._start()
        elif fault == "join":
            self._workers.append(self._start())
        else:
            self._workers.remove(victim)
            self._expect_clean_stop(victim)

    @contextmanager
    def _kafka_harmed(self, fault: str) -> Iterator[None]:
        number = self._draw.randrange(NODES)
        seconds = BROKER_SESSION_SECONDS * self._draw.uniform(0.3, 2.5)  # usually long enough for new leaders
        node, relay, end = self._kafka.nodes[number], self._kafka.relays[number], time.monotonic() + seconds
        harm, heal = {
            "broker kill": (node.kill, node.start),
            "broker pause": (node.pause, node.resume),
            "cut": (lambda: relay.cut(seconds), lambda: None),
            "silent drop": (lambda: relay.drop(seconds), lambda: None),
        }[fault]
        self._note(fault, f"broker {number}, for {seconds:.1f} s")
        harm()
        yield
        time.sleep(max(0, end - time.monotonic()))
        heal()

    def _await_recovery(self) -> None:
        """Or the run could pass with workers that did nothing until the last fault was over."""
        healed = time.monotonic()
        wait_for(self._kafka.in_sync, "the brokers to be in sync", every=0.5)

        def stored_since() -> bool:
            ages = [shard.snapshot_age_seconds for shard in self._model.status()]
            if self._model.settings.label_wait:  # its shards have nothing to store until the first wait is over
                ages = [join.snapshot_age_seconds if (join := join_status(self._model.cluster)) else None]
            return all(age is not None and age < time.monotonic() - healed for age in ages)

        wait_for(stored_since, "every shard to store a snapshot again", every=0.5)
        log.info("Recovered in %.1f s", time.monotonic() - healed)

    def _note(self, fault: str, whom: str) -> None:
        self.faults[fault] += 1
        log.info("Fault %d: %s (%s)", self.faults.total(), fault, whom)

    def _start(self) -> WorkerProcess:
        return self._model.start("train", "predict", brokers=self._kafka.relayed_address)

    def _expect_clean_stop(self, worker: WorkerProcess) -> None:
        if worker.stop() != 0:
            raise AssertionError(f"A worker ended with status {worker.process.returncode}:\n{worker.log}")
