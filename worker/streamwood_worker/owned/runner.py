"""Own some of a task's shards, and keep each one working on a thread of its own."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Generic

from confluent_kafka import KafkaException

from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import Fenced, NoTransactions, raise_if_refused
from streamwood_worker.kafka.feed import same_topic
from streamwood_worker.kafka.ownership import Lease, Ownership
from streamwood_worker.owned.stream_task import StreamTask
from streamwood_worker.owned.task import State, Task
from streamwood_worker.supervisor import Supervisor

RETRY_SECONDS = 1.0
SPARE_SECONDS = 0.2
log = logging.getLogger(__name__)


class Runner(Generic[State]):
    def __init__(
        self,
        cluster: Cluster,
        supervisor: Supervisor,
        task: Task[State],
        newest: Callable[[bool], Task[State]] | None = None,
    ) -> None:
        """`newest` gives the task as commands have changed it. With True, it asks Kafka first."""
        self._newest = newest or (lambda sure: task)
        self._cluster, self._supervisor, self._names = cluster, supervisor, task.names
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
        label = self._names.label(lease.shard)
        log.info("%s: assigned to this worker", label)
        starting = self._ownership is None or not self._ownership.joined
        self._supervisor.spawn(label.lower(), partial(self._hold, lease, self._turns[lease.shard], starting))

    def _hold(self, lease: Lease, turn: threading.Lock, starting: bool) -> None:
        with turn:  # the thread of a lease that was lost may still be unwinding
            try:
                while not lease.ending.is_set():
                    task = self._newest(False)
                    if lease.shard < task.model_version.setup.shards:
                        self._run_from_snapshot(task, lease, starting)
                    else:  # Kafka cannot remove the partitions of merged shards. A change may need it again
                        lease.restoring = False
                        lease.ending.wait(SPARE_SECONDS)
                    starting = False
            finally:
                log.info("%s: %s", self._names.label(lease.shard), "lost" if lease.lost.is_set() else "released")
                lease.finished.set()

    def _run_from_snapshot(self, task: Task[State], lease: Lease, starting: bool) -> None:
        """Whatever goes wrong, memory is dropped: the snapshot is the only authority."""
        label, follows_order = self._names.label(lease.shard), False
        try:
            with closing(task.work(lease)) as work:
                StreamTask(
                    self._cluster,
                    task,
                    lease,
                    work,
                    lambda sure: self._newest(sure).model_version != task.model_version,
                ).run()
            follows_order = True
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
        # Every worker follows an order at once. Were they unready for it, none would be sent HTTP requests.
        lease.restoring |= not follows_order
