"""Sending outside a transaction: answers, dead letters and a file's rows. What is flushed has been stored."""

from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, Message

from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import Cancelled, ClusterError, explain

ANY_PARTITION = -1


class Outbox:
    """Retries until `cancelled()`, or for `patience` seconds if given: a lost record is always an error."""

    def __init__(self, cluster: Cluster, cancelled: Callable[[], bool] = lambda: False, patience: float = 0) -> None:
        self._cancelled = cancelled
        self._failure: ClusterError | None = None
        self._producer = cluster.producer(
            {
                "message.timeout.ms": int(patience * 1000),
                "on_delivery": self._failed,
                "delivery.report.only.error": True,
            }
        )

    def send(
        self, topic: str, value: bytes, key: bytes | None = None, headers: Any = None, partition: int = ANY_PARTITION
    ) -> None:
        while True:
            try:
                return self._producer.produce(topic, value, key, partition, headers=headers)
            except BufferError:
                self.check(wait=0.01)

    def flush(self) -> None:
        while self._producer.flush(0.2):
            self.check()
        if self._failure:
            raise self._failure

    def close(self) -> None:
        """Drop what has not been flushed."""
        self._producer.purge()
        self._producer.close()

    def check(self, wait: float = 0) -> None:
        """Take in the delivery reports so far, and raise if one is a failure."""
        self._producer.poll(wait)
        if self._failure:
            raise self._failure
        if self._cancelled():
            raise Cancelled

    def _failed(self, error: KafkaError, message: Message) -> None:
        self._failure = self._failure or explain(error, f"writing to {message.topic()}")
