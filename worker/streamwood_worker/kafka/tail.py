"""Follow every partition of a topic, outside any group."""

import logging
import time
from collections.abc import Mapping

from confluent_kafka import Consumer, KafkaException, Message
from confluent_kafka import TopicPartition as Place

from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import raise_if_lasting

LOOK_SECONDS = 2.0  # between looks for added partitions
log = logging.getLogger(__name__)


def receive(consumer: Consumer, limit: int, timeout: float, doing: str) -> list[Message]:
    """Wait for one record, and take those that came with it. `consume` alone would wait for a full batch."""
    first = consumer.poll(timeout)
    if first is None:
        return []
    messages = [first, *consumer.consume(limit - 1, 0)]
    if not any(map(Message.error, messages)):
        return messages
    for error in filter(None, map(Message.error, messages)):
        raise_if_lasting(error, doing)
        log.warning("While %s: %s", doing, error.str())
    return [message for message in messages if not message.error()]


class TopicTail:
    """Starts at a position, or at earliest, latest or a time. An added partition is read from its start."""

    def __init__(self, cluster: Cluster, topic: str, start: str | Mapping[int, int], batch: int = 1000) -> None:
        self._cluster, self._topic, self._batch = cluster, topic, batch
        position = cluster.offsets(topic, start) if isinstance(start, str) else start
        self._partitions = len(position)
        self._next_look = time.monotonic() + LOOK_SECONDS
        self._consumer = cluster.consumer(cluster.names.readers, {"auto.offset.reset": "earliest"})
        self._consumer.incremental_assign([Place(topic, *place) for place in position.items()])

    def read(self, timeout: float) -> list[Message]:
        if time.monotonic() > self._next_look:
            self._add_partitions()
        return receive(self._consumer, self._batch, timeout, f"reading {self._topic}")

    def close(self) -> None:
        self._consumer.close()

    def _add_partitions(self) -> None:
        try:
            info = self._cluster.describe(self._topic, timeout=1)
            if info and info.partitions > self._partitions:
                self._consumer.list_topics(self._topic, self._cluster.timeout)  # or it learns of them much later
                added = range(self._partitions, info.partitions)
                self._consumer.incremental_assign([Place(self._topic, partition, 0) for partition in added])
                self._partitions = info.partitions
        except KafkaException as error:
            raise_if_lasting(error.args[0], f"reading {self._topic}")
        self._next_look = time.monotonic() + LOOK_SECONDS
