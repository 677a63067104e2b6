"""Whether a topic can be written to now. A client that sends nothing would not notice an outage, so this asks."""

import math
import threading
import time
from contextlib import suppress

from confluent_kafka import KafkaException, Producer

from streamwood_worker.kafka.outbox import ANY_PARTITION

PROBE_SECONDS = 1.0
SILENCE_SECONDS = 4.0  # without a word from Kafka. A probe or two may go to the one broker that is down


class Pulse:
    def __init__(self, producer: Producer, topic: str, partition: int = ANY_PARTITION) -> None:
        self._producer, self._topic, self._partition = producer, topic, partition
        self._heard_at = -math.inf

    @property
    def beats(self) -> bool:
        return time.monotonic() - self._heard_at < SILENCE_SECONDS

    def heard(self) -> None:
        self._heard_at = time.monotonic()

    def follow(self, stop: threading.Event) -> None:
        """On a thread of its own. It asks whether the partitions have leaders."""
        while not stop.is_set():
            with suppress(KafkaException):
                partitions = self._producer.list_topics(self._topic, PROBE_SECONDS).topics[self._topic].partitions
                leaders = [own.leader for own in partitions.values() if self._partition in (own.id, ANY_PARTITION)]
                if min(leaders, default=-1) >= 0:
                    self.heard()
            stop.wait(PROBE_SECONDS)
