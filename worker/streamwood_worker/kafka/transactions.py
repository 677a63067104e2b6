"""Write a shard's records all or nothing, and only while this process owns the shard."""

import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka import TopicPartition as Place

from streamwood_worker.background import in_background
from streamwood_worker.kafka.cluster import Cluster, Patience
from streamwood_worker.kafka.coordinators import TRANSACTION_REMEDY
from streamwood_worker.kafka.failures import Cancelled, Fenced, NoTransactions, Wedged, raise_if_refused
from streamwood_worker.kafka.names import TaskNames

TRANSACTION_SECONDS = 60  # librdkafka's default: the broker aborts a transaction that is open for longer
CALL_SECONDS = 1.0  # a blocking call is repeated in slices this long, so that it can be cancelled
STUCK_SECONDS = 10.0  # a slice that takes this long has hung, and is left behind
WEDGED_SECONDS = 2.0  # the same, where that costs only a new client
_OVERTAKEN = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)
log = logging.getLogger(__name__)


class Record(NamedTuple):
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None  # None deletes the key
    headers: Any = None


def transaction_seconds(cluster: Cluster) -> float:
    return int(cluster.settings.kafka.get("transaction.timeout.ms", 1000 * TRANSACTION_SECONDS)) / 1000


class FencedProducer:
    """Two fences keep a former owner out.

    The shard's transactional id stops every earlier holder. But the last to take the id wins, even a late zombie,
    so each transaction also carries an offset for the task's group, which the broker takes only from a member.
    """

    def __init__(self, cluster: Cluster, names: TaskNames, shard: int, cancelled: Callable[[], bool]) -> None:
        self._cluster, self._cancelled = cluster, cancelled
        self._id, self._group = names.transactional_id(shard), names.group_in_words
        self._group_offset = Place(names.topic, max(shard, 0), 0)  # any real offset: nothing reads it back
        self._new_client()

    def take_over(self, unwanted: Callable[[], bool] = lambda: False) -> None:
        """Stop earlier owners and end their open transaction. What is stored after this is final."""
        with suppress(KafkaException):  # connect first, or librdkafka waits half a second before it tries again
            self._producer.list_topics(self._group_offset.topic, CALL_SECONDS)
        try:
            self._repeat(lambda: self._producer.init_transactions(CALL_SECONDS), unwanted)
        except KafkaException as failure:
            error = failure.args[0]
            raise_if_refused(error, f"taking over as {self._id}")
            if error.code() in _OVERTAKEN:
                raise Fenced(error.str()) from None
            raise NoTransactions(
                f"Kafka starts no transactions for {self._id}: {error.str()}. {TRANSACTION_REMEDY}"
            ) from None

    def renew(self) -> None:
        """Go on after `Wedged`. The new client fences the old one, and aborts its transaction."""
        self._new_client()
        try:
            self.take_over()
        except NoTransactions as error:  # there were transactions before, so this is an outage
            raise Fenced(str(error)) from None

    def await_markers(self) -> None:
        """Kafka confirms a commit before readers can see it. It hands the id to a new client only once they can."""
        self.renew()

    def end_leftovers(self, topic: str, partitions: list[int] | None, patience: Patience) -> None:
        ends = partial(self._cluster.offsets, topic, "latest", partitions, patience)
        written, committed = ends(uncommitted=True), ends()
        for partition in written:
            if written[partition] > committed[partition]:
                self._end_leftover(topic, partition)

    def _end_leftover(self, topic: str, partition: int) -> None:
        """Abort a transaction that is still open on one of the shard's partitions after the takeover.

        A broker that is shutting down can record a transaction as ended and never write its marker. No reader gets
        past it until the same transactional id ends another one there. Nobody has seen its records, so none is missed.
        """
        log.warning("%s has a transaction of %s that was never ended. Aborting it", topic, self._id)
        try:
            self._producer.begin_transaction()
            self._produce(Record(topic, partition, b"aborted", None))
            self._producer.flush(STUCK_SECONDS)
            self._repeat(lambda: self._producer.abort_transaction(CALL_SECONDS))
        except KafkaException as error:
            self._abort(error)

    def commit(self, records: Iterable[Record], membership: object) -> bool:
        """False, with the cause logged, if nothing was stored, as in a rebalance. A later one may succeed."""
        if membership is None:  # the shard was lost as soon as it was assigned
            log.warning("A transaction of %s is skipped: this worker is not a member of %s", self._id, self._group)
            return False
        return self.commit_alone(records, partial(self._prove_membership, membership))

    def commit_alone(self, records: Iterable[Record], last: Callable[[], None] = lambda: None) -> bool:
        """The same behind the first fence only, for a writer that is in no group."""
        try:
            self._producer.begin_transaction()
            for record in records:
                self._produce(record)
            last()
            self._repeat(lambda: self._producer.commit_transaction(CALL_SECONDS))
            return True
        except KafkaException as error:
            self._abort(error)
            return False

    def close(self) -> None:
        del self._producer  # its own close() would wait for a broker, to abort what the next owner aborts anyway

    def _new_client(self) -> None:
        self._producer = self._cluster.producer({"transactional.id": self._id, "retry.backoff.ms": 20})
        self._wedged_after = STUCK_SECONDS  # it remembers no coordinator yet, and connecting to one may be slow

    def _prove_membership(self, membership: object) -> None:
        """librdkafka remembers the group's coordinator. If that one has left the cluster, it waits for it for ever."""

        def send() -> None:
            self._producer.send_offsets_to_transaction([self._group_offset], membership, CALL_SECONDS)

        try:
            self._repeat(send, hung_after=self._wedged_after)
        except Fenced:
            raise Wedged(f"{self._group}'s coordinator does not answer") from None
        finally:
            self._wedged_after = WEDGED_SECONDS

    def _produce(self, record: Record) -> None:
        while not self._cancelled():
            try:
                topic, partition, key, value, headers = record
                return self._producer.produce(topic, value, key, partition, headers=headers)
            except BufferError:
                self._producer.poll(0.01)
        raise Cancelled

    def _abort(self, cause: KafkaException) -> None:
        error = cause.args[0]
        raise_if_refused(error, f"writing as {self._id}")
        if error.retriable():  # time ran out: the broker has given up on us, and a commit may have happened
            raise Fenced(f"no answer in {TRANSACTION_SECONDS} s: {error.str()}") from None
        try:
            self._repeat(lambda: self._producer.abort_transaction(CALL_SECONDS))
        except KafkaException:
            raise Fenced(error.str()) from None
        log.warning("A transaction of %s was aborted, and will be tried again: %s", self._id, error.str())

    def _repeat(
        self, call: Callable[[], None], unwanted: Callable[[], bool] = lambda: False, hung_after: float = STUCK_SECONDS
    ) -> None:
        started, warned = time.monotonic(), False
        while not (self._cancelled() or unwanted()):
            outcome = in_background("transaction", call)
            if not wait([outcome], hung_after).done:
                raise Fenced("a transaction has hung")
            try:
                return outcome.result()
            except KafkaException as error:
                waited = time.monotonic() - started
                if not error.args[0].retriable() or waited > TRANSACTION_SECONDS:
                    raise
                if waited > STUCK_SECONDS and not warned:
                    warned = True
                    log.warning("%s has waited %.0f s for Kafka: %s", self._id, waited, error.args[0].str())
        raise Cancelled
