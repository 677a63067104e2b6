"""What the Kafka benchmarks share."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from ops.broker.java import JavaBroker
from streamwood.ensemble import warm_up


@contextmanager
def broker_and_folder() -> Iterator[tuple[str, Path]]:
    """Real Apache Kafka on this machine, with the kernels compiled."""
    warm_up()
    with tempfile.TemporaryDirectory() as folder, JavaBroker(Path(folder, "broker")) as broker:
        yield broker.address, Path(folder)


def bare_consumer(brokers: str, topic: str, partitions: int = 1, offset: int = OFFSET_BEGINNING) -> Consumer:
    """Tuned as ours is, so that a comparison is not with librdkafka's slow defaults."""
    options = {"fetch.queue.backoff.ms": 10, "socket.nagle.disable": True, "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": "bare", "log_level": 0, **options})
    consumer.assign([TopicPartition(topic, partition, offset) for partition in range(partitions)])
    return consumer
