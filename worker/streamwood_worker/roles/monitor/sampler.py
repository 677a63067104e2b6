"""Read a topic near its end: every record while we keep up, and runs of records when we do not."""

import logging
import time

from confluent_kafka import KafkaException, Message
from confluent_kafka import TopicPartition as Place

from streamwood_worker.kafka.cluster import BRIEF, Cluster, Position
from streamwood_worker.kafka.failures import raise_if_lasting
from streamwood_worker.kafka.receiving import receive
from streamwood_worker.kafka.tail import LOOK_SECONDS

BATCH_RECORDS = 2_000
MOST_BACKLOG = 5_000
# What is fetched ahead is thrown away at each jump, so fetch little.
FETCHING = {"auto.offset.reset": "earliest", "queued.max.messages.kbytes": 1024}
log = logging.getLogger(__name__)


def trimmed(position: Position, ends: Position, most: int = MOST_BACKLOG) -> Position:
    """Where to read on so that `most` records remain at most. Each partition keeps its share of them."""
    backlogs = {partition: max(0, end - position.get(partition, 0)) for partition, end in ends.items()}
    total = max(most, sum(backlogs.values()))
    return {partition: end - backlogs[partition] * most // total for partition, end in ends.items()}


class Sampler:
    def __init__(self, cluster: Cluster, topic: str, batch: int = BATCH_RECORDS, backlog: int = MOST_BACKLOG) -> None:
        self._cluster, self._topic, self._batch, self._backlog = cluster, topic, batch, backlog
        self._position: Position = {}
        self._next_look = 0.0
        self._consumer = cluster.consumer(cluster.names.readers, FETCHING)

    def read(self) -> tuple[list[Message], int]:
        """The records that have arrived, and how many were jumped over first. It does not wait."""
        jumped = self._keep_up() if time.monotonic() > self._next_look else 0
        messages = receive(self._consumer, self._batch, 0, f"reading {self._topic}")
        self._position |= {message.partition() or 0: (message.offset() or 0) + 1 for message in messages}
        return messages, jumped

    def close(self) -> None:
        self._consumer.close()

    def _keep_up(self) -> int:
        self._next_look = time.monotonic() + LOOK_SECONDS
        try:
            info = self._cluster.describe(self._topic, BRIEF, sure=False)
            if info is None:
                log.warning("The monitor finds no topic %s", self._topic)
                return 0
            if info.partitions > len(self._position):
                self._cluster.find_leaders(self._consumer, self._topic, info.partitions, BRIEF)
            ends = self._cluster.offsets(self._topic, "latest", range(info.partitions), BRIEF)
        except KafkaException as error:
            raise_if_lasting(error.args[0], f"reading {self._topic}")
            return 0
        position = trimmed(self._position, ends, self._backlog)
        jumped = sum(max(0, position.get(partition, 0) - offset) for partition, offset in self._position.items())
        if position != self._position:
            self._consumer.assign([Place(self._topic, *place) for place in position.items()])
            self._position = position
        return jumped
