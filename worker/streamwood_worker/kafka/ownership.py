"""Who owns which shard. A task's workers join one group on its snapshot topic: partition i stands for shard i."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from confluent_kafka import OFFSET_END, Consumer, KafkaException
from confluent_kafka import TopicPartition as Place

from streamwood_worker.kafka.clients import leave_group
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.coordinators import GROUP_REMEDY
from streamwood_worker.kafka.failures import ClusterError, raise_if_lasting, without_errors
from streamwood_worker.kafka.names import TaskNames

POLL_SECONDS = 0.1
HANDOVER_SECONDS = 20.0  # for a last snapshot; past it, the next owner learns the difference again
JOIN_SECONDS = 30.0  # between warnings that the group has not been joined
ADDED_SHARDS_MS = 2_000  # between looks for partitions that a change has added
log = logging.getLogger(__name__)


@dataclass
class Lease:
    """One spell of owning one shard: how the polling thread and the shard's thread talk."""

    shard: int
    membership: object = None  # the group's metadata, as last seen while the shard was ours
    ending: threading.Event = field(default_factory=threading.Event)  # stop, after a last snapshot
    lost: threading.Event = field(default_factory=threading.Event)  # stop, and write nothing more
    restoring: bool = True  # until the shard has its state and learns; a restore that fails leaves it set
    doubted: bool = False  # until the broker confirms our membership
    finished: threading.Event = field(default_factory=threading.Event)

    def await_confirmation(self) -> None:
        """Or the lease's end. Taking over again unasked could fence the rightful owner."""
        self.doubted = True
        while self.doubted and not self.ending.wait(0.05):
            pass


class Ownership:
    """Polls the group and hands out leases. Shards work on other threads, so no restore is slow enough to evict us."""

    def __init__(
        self, cluster: Cluster, names: TaskNames, start: Callable[[Lease], None], options: Mapping[str, int] = {}
    ) -> None:
        self._topic, self._group, self._start = names.topic, names.group_in_words, start
        self.leases: dict[int, Lease] = {}
        self.joined = self._leaving = False
        self._warn_at = time.monotonic() + JOIN_SECONDS
        noticing = {"topic.metadata.refresh.interval.ms": ADDED_SHARDS_MS}
        self._consumer = cluster.consumer(
            names.group, cluster.membership("cooperative-sticky") | noticing | dict(options)
        )
        self._consumer.subscribe([self._topic], self._assigned, self._revoked, self._lost)

    def poll(self) -> None:
        event = self._consumer.poll(POLL_SECONDS)
        if event is not None and (error := event.error()):
            raise_if_lasting(error, f"joining {self._group}")
            log.warning("In %s: %s", self._group, error.str())
        if not self.joined and time.monotonic() > self._warn_at:
            self._warn_at = time.monotonic() + JOIN_SECONDS
            log.warning("Still waiting to join %s. %s", self._group, GROUP_REMEDY)
        self._renew(self.leases.values())
        for lease in self.leases.values():
            if lease.doubted:
                self._confirm(lease)

    def close(self) -> None:
        """Let every shard take its last snapshot, then leave the group, so that others take over at once."""
        self._leaving = True
        self._release(list(self.leases))
        leave_group(self._consumer)

    def _assigned(self, consumer: Consumer, places: list[Place]) -> None:
        if self._leaving:  # a rebalance that was under way ends inside close()
            return
        consumer.incremental_assign([Place(self._topic, place.partition, OFFSET_END) for place in places])
        consumer.pause(places)  # the partitions are only tokens here
        for place in places:
            lease = self.leases[place.partition] = Lease(place.partition)
            self._renew([lease])
            self._start(lease)
        self.joined = True  # last: /readyz reads it from another thread, and must find every lease in place

    def _revoked(self, consumer: Consumer, places: list[Place]) -> None:
        self._release([place.partition for place in places])

    def _lost(self, consumer: Consumer, places: list[Place]) -> None:
        for place in places:
            if lease := self.leases.pop(place.partition, None):
                lease.lost.set()
                lease.ending.set()

    def _release(self, shards: list[int]) -> None:
        held = list(self.leases.values())  # the shards that stay go on writing meanwhile
        leases = [self.leases.pop(shard) for shard in shards if shard in self.leases]
        self._renew(held)
        for lease in leases:
            lease.ending.set()
        deadline = time.monotonic() + HANDOVER_SECONDS
        for lease in leases:
            while not lease.finished.wait(POLL_SECONDS) and time.monotonic() < deadline:
                self._renew(held)
            lease.lost.set()

    def _renew(self, leases: Iterable[Lease]) -> None:
        membership = self._consumer.consumer_group_metadata()
        if self._consumer.memberid():  # the broker takes metadata without a member from anyone: that would be no fence
            for lease in leases:
                lease.membership = membership

    def _confirm(self, lease: Lease) -> None:
        """Only a member of the current generation can commit an offset."""
        try:
            without_errors(self._consumer.commit(offsets=[Place(self._topic, lease.shard, 0)], asynchronous=False))
            lease.doubted = False
        except KafkaException as error:
            raise_if_lasting(error.args[0], "confirming a shard's ownership")


@contextmanager
def holding_every_shard(cluster: Cluster, names: TaskNames) -> Iterator[object]:
    """Be the group's only member. A worker that joins meanwhile outdates the membership, and so fences us."""
    expired = cluster.deadline(extra=cluster.settings.session_timeout_seconds)
    unpolled = {"max.poll.interval.ms": 600_000}  # nothing polls while the caller works
    with closing(Ownership(cluster, names, lambda lease: lease.finished.set(), unpolled)) as ownership:
        while not ownership.joined and not expired():
            ownership.poll()
        if len(ownership.leases) < cluster.existing(names.topic).partitions:
            raise ClusterError(
                f"One of the {names.owners} has just started. Nothing was changed. Stop it, and try again."
            )
        yield ownership.leases[0].membership
