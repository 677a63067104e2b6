"""Own some of a task's shards, and keep each one working on a thread of its own."""

import logging
import threading
from collections import defaultdict
from contextlib import closing
from functools import partial
from typing import Generic

from confluent_kafka import KafkaException

from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import Fenced, NoTransactions, raise_if_refused
from streamwood_worker.kafka.feed import same_topic
from streamwood_worker.kafka.ownership import Lease, Ownership
from streamwood_worker.owned.task import State, Task
from streamwood_worker.owned.tenure import Tenure
from streamwood_worker.supervisor import Supervisor

RETRY_SECONDS = 1.0
log = logging.getLogger(__name__)


class Runner(Generic[State]):
    def __init__(self, cluster: Cluster, supervisor: Supervisor, task: Task[State]) -> None:
        self._cluster, self._supervisor, self._task, self._names = cluster, supervisor, task, task.names
        for source in task.inputs.values():
            same_topic(cluster, source)
        self._ownership: Ownership | None = None
        self._turns: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)

    def run(self) -> None:
        with closing(Ownership(self._cluster, self._names, self._start)) as ownership:
            self._ownership = ownership
            while not self._supervisor.stop.is_set():
                ownership.poll()

    def unready(self) -> list[str]:
        if self._ownership is None or not self._ownership.joined:
            return [f"joining {self._names.group_in_words}"]
        leases = self._ownership.leases.copy()  # the polling thread changes them
        return [f"restoring {self._names.label(shard).lower()}" for shard in sorted(leases) if leases[shard].restoring]

    def _start(self, lease: Lease) -> None:
        if lease.shard >= self._task.edition.setup.shards:  # Kafka cannot remove the partitions of merged shards
            lease.restoring = False
            lease.finished.set()
            return
        label = self._names.label(lease.shard)
        log.info("%s: assigned to this worker", label)
        starting = self._ownership is None or not self._ownership.joined
        self._supervisor.spawn(label.lower(), partial(self._hold, lease, self._turns[lease.shard], starting))

    def _hold(self, lease: Lease, turn: threading.Lock, starting: bool) -> None:
        with turn:  # the thread of a lease that was lost may still be unwinding
            try:
                while not lease.ending.is_set():
                    self._run_from_snapshot(lease, starting)
                    starting = False
            finally:
                log.info("%s: %s", self._names.label(lease.shard), "lost" if lease.lost.is_set() else "released")
                lease.finished.set()

    def _run_from_snapshot(self, lease: Lease, starting: bool) -> None:
        """Whatever goes wrong, memory is dropped: the snapshot is the only authority."""
        lease.restoring, label = True, self._names.label(lease.shard)
        try:
            with closing(self._task.work(lease)) as work:
                Tenure(self._cluster, self._task, lease, work).run()
        except Fenced as cause:
            log.warning("%s: fenced (%s). It is restored if it is still ours", label, cause)
            lease.await_confirmation()
        except NoTransactions as error:
            if starting:
                raise
            log.error("%s: %s", label, error)
            lease.await_confirmation()
        except KafkaException as error:
            raise_if_refused(error.args[0], f"restoring {label.lower()}")
            log.warning("%s: will start again from its snapshot: %s", label, error.args[0].str())
            lease.ending.wait(RETRY_SECONDS)
