"""One spell of taking a shard's events, and the fenced writes that it makes."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping

from confluent_kafka import KafkaException

from streamwood_worker.kafka.cluster import Cluster, Patience
from streamwood_worker.kafka.failures import Cancelled, Fenced, NoTransactions, raise_if_refused
from streamwood_worker.kafka.names import TaskNames
from streamwood_worker.kafka.ownership import Lease
from streamwood_worker.kafka.transactions import FencedProducer, Record

RETRY_SECONDS = 0.2
log = logging.getLogger(__name__)


class Term:
    """It outlasts a lease that is lost, as in an outage. Its memory is good until another owner has written."""

    def __init__(self, shard: int, newest: Callable[[], Lease | None], stop: threading.Event) -> None:
        self.shard, self._newest, self._stop = shard, newest, stop
        self.over = threading.Event()
        self._revoked = False

    @property
    def lease(self) -> Lease | None:
        lease = self._newest()
        return None if lease is None or lease.lost.is_set() else lease

    def ending(self) -> bool:
        """Stop, after a last commit."""
        self._revoked |= (lease := self.lease) is not None and lease.ending.is_set() and not lease.lost.is_set()
        return self._revoked or self._stop.is_set() or self.over.is_set()

    def cancelled(self) -> bool:
        """Stop, and write nothing more."""
        return self.over.is_set() or (self.ending() and self.lease is None)

    def wait(self, seconds: float = RETRY_SECONDS) -> None:
        if self.over.wait(seconds) or self.cancelled():
            raise Cancelled


class Writer:
    """It takes its transactional id again whenever it has lost it, but only while the group gives us the shard."""

    def __init__(
        self, cluster: Cluster, names: TaskNames, term: Term, topics: Mapping[str, list[int] | None], first: bool
    ) -> None:
        """`topics` has the partitions that it writes to. At a worker's `first` takeover, a refusal is no outage."""
        self._cluster, self._names, self._term, self._topics, self._first = cluster, names, term, topics, first
        self._held: tuple[Lease, FencedProducer] | None = None

    def write(self, records: Callable[[], Iterable[Record] | None], taken_over: Callable[[], None]) -> None:
        """Until they are stored, or are None. After a takeover, an earlier try may turn out to have been stored."""
        while True:
            if (lease := self._term.lease) is not None:
                try:
                    producer = self._producer(lease, taken_over)
                    if (wanted := records()) is None or producer.commit(wanted, lease.membership):
                        return
                except Cancelled:
                    self.close()
                except (Fenced, NoTransactions, KafkaException) as cause:
                    self._recover(lease, cause)
            self._term.wait()

    def close(self) -> None:
        self._held = None

    def _producer(self, lease: Lease, taken_over: Callable[[], None]) -> FencedProducer:
        if self._held is None or self._held[0] is not lease:

            def cancelled() -> bool:
                return lease.lost.is_set() or self._term.cancelled()

            self._held, producer = None, FencedProducer(self._cluster, self._names, lease.shard, cancelled)
            producer.take_over()
            for topic, partitions in self._topics.items():
                producer.end_leftovers(topic, partitions, Patience(cancelled=cancelled))
            taken_over()
            self._held, self._first = (lease, producer), False
        return self._held[1]

    def _recover(self, lease: Lease, cause: Exception) -> None:
        label = self._names.label(lease.shard)
        if isinstance(cause, KafkaException):
            raise_if_refused(cause.args[0], f"writing {label.lower()}")
        elif isinstance(cause, NoTransactions) and self._first:
            raise cause
        log.warning("%s: fenced or cut off (%s). It goes on if it is still ours", label, cause)
        self.close()
        lease.await_confirmation()
