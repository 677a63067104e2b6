"""Sending outside a transaction: answers, dead letters and a file's rows. What is flushed has been stored."""

import logging
import time
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, Message

from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import Cancelled, ClusterError, explain
from streamwood_worker.kafka.plan import LARGEST_MESSAGE_BYTES

ANY_PARTITION = -1
WARN_SECONDS = 15.0
log = logging.getLogger(__name__)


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
    ) -> None:
        self._cancelled = cancelled
        self._failure: ClusterError | None = None
        self._producer = cluster.producer(
            {
                "message.timeout.ms": int(patience * 1000),
                "message.max.bytes": largest_bytes,
                "on_delivery": self._failed,
                "delivery.report.only.error": True,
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
                return self._producer.produce(topic, value, key, partition, headers=headers, timestamp=timestamp)
            except BufferError:
                self.flush()

    def flush(self) -> None:
        warn_at = time.monotonic() + WARN_SECONDS
        while unsent := self._producer.flush(0.2):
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
