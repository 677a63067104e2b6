"""Read the requests that the owner has not logged. While it is well, none is fetched."""

from confluent_kafka import Message
from confluent_kafka import TopicPartition as Place

from streamwood_worker.kafka.cluster import Cluster, Position
from streamwood_worker.kafka.receiving import receive


class UnloggedRequests:
    """It keeps its client between two silences, so that the next costs no new connection."""

    def __init__(self, cluster: Cluster, batch: int) -> None:
        self._topic, self._batch = cluster.names.requests, batch
        self._consumer = cluster.consumer(cluster.names.readers, {"auto.offset.reset": "earliest"})
        self._reading = False
        self._held: list[Message] = []
        self._done: Position = {}

    def next_batch(self, *starts: Position) -> list[Message]:
        """The same until `done`. Reading begins at the latest of `starts`, in the partitions that the first has."""
        if not self._reading:
            offsets = {each: max(own.get(each, 0) for own in (*starts, self._done)) for each in starts[0]}
            self._consumer.assign([Place(self._topic, *place) for place in offsets.items()])
            self._reading = True
        self._held = self._held or receive(self._consumer, self._batch, 0, f"reading {self._topic}")
        return self._held

    def done(self) -> None:
        self._done |= {message.partition() or 0: (message.offset() or 0) + 1 for message in self._held}
        self._held = []

    def stop(self) -> None:
        if self._reading:
            self._consumer.unassign()
        self._reading, self._held = False, []

    def close(self) -> None:
        self._consumer.close()
