"""Sending outside a transaction: answers, dead letters and a file's rows. What is flushed has been stored."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, Message

from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import Cancelled, ClusterError, explain
from streamwood_worker.kafka.plan import LARGEST_MESSAGE_BYTES

ANY_PARTITION = -1
WARN_SECONDS = 15.0
log = logging.getLogger(__name__)


class Delivery:
    """For some records that were sent."""

    def __init__(self, failed: Callable[[KafkaError, Message], None]) -> None:
        self.sent, self._failed = 0, failed
        self.reports: list[None] = []  # a list, since any thread may add one

    def report(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._failed(error, message)
        self.reports.append(None)


class Outbox:
    """Retries until `cancelled()`, or for `patience` seconds if given: a lost record is always an error.

    No batch is larger than `largest_bytes`, and `send` refuses a record that is.
    """

    def __init__(
        self,
        cluster: Cluster,
        cancelled: Callable[[], bool] = lambda: False,
        patience: float = 0,
        largest_bytes: int = LARGEST_MESSAGE_BYTES,
        receipts: bool = False,  # they cost a call for each record
    ) -> None:
        self._receipt = Delivery(self._failed) if receipts else None
        self._cancelled = cancelled
        self._failure: ClusterError | None = None
        self._producer = cluster.producer(
            {
                "message.timeout.ms": int(patience * 1000),
                "message.max.bytes": largest_bytes,
                "on_delivery": self._failed,
                "delivery.report.only.error": not receipts,
            }
        )

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        headers: Any = None,
        partition: int = ANY_PARTITION,
        timestamp: int = 0,  # the present
    ) -> None:
        while True:
            try:
                if self._receipt is None:
                    return self._producer.produce(topic, value, key, partition, headers=headers, timestamp=timestamp)
                report = self._receipt.report
                self._producer.produce(topic, value, key, partition, report, headers=headers, timestamp=timestamp)
                self._receipt.sent += 1
                return None
            except BufferError:
                self.flush()

    def flush(self) -> None:
        self._wait(lambda: self._producer.flush(0.2))

    def mark(self) -> Callable[[], None]:
        """A wait, for any thread, until what was sent since the last mark is stored. Later ones do not hold it up."""
        receipt, self._receipt = self._receipt, Delivery(self._failed)
        assert receipt is not None

        def unsent() -> int:
            if len(receipt.reports) < receipt.sent:
                self._producer.poll(0.005)
            return receipt.sent - len(receipt.reports)

        return partial(self._wait, unsent)

    def _wait(self, count_unsent: Callable[[], int]) -> None:
        warn_at = time.monotonic() + WARN_SECONDS
        while unsent := count_unsent():
            self.check()
            if time.monotonic() > warn_at:
                warn_at = time.monotonic() + WARN_SECONDS
                log.warning(
                    "Still waiting for Kafka to store %d records. Their topic may have no leader, "
                    "or fewer replicas in sync than its min.insync.replicas",
                    unsent,
                )
        if self._failure:
            raise self._failure

    def close(self) -> None:
        """Drop what has not been flushed."""
        self._producer.purge()
        self._producer.close()

    def check(self) -> None:
        """Take in the delivery reports so far, and raise if one is a failure."""
        self._producer.poll(0)
        if self._failure:
            raise self._failure
        if self._cancelled():
            raise Cancelled

    def _failed(self, error: KafkaError, message: Message) -> None:
        self._failure = self._failure or explain(error, f"writing to {message.topic()}")
