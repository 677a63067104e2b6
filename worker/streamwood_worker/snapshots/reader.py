"""Read stretches of the compacted topics."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from confluent_kafka import KafkaError, Message
from confluent_kafka import TopicPartition as Place

from streamwood_worker.kafka.cluster import Cluster, Patience
from streamwood_worker.kafka.failures import Cancelled, raise_if_lasting, timed_out
from streamwood_worker.snapshots.manifest import Manifest
from streamwood_worker.snapshots.search import PartitionLog, newest_manifest

STALL_SECONDS = 30.0


class StateReader:
    def __init__(self, cluster: Cluster, cancelled: Callable[[], bool] = lambda: False) -> None:
        self._cluster, self._patience = cluster, Patience(cancelled=cancelled)
        self._consumer = cluster.consumer(
            cluster.names.readers,
            {
                "auto.offset.reset": "earliest",
                "enable.partition.eof": True,
                "fetch.wait.max.ms": 10,  # the end of a partition is only announced after this wait
                "fetch.max.bytes": 2 << 20,  # our own chunks, which hardly compress
                "queued.max.messages.kbytes": 4096,
            },
        )

    def log(self, topic: str, shard: int, *, settled: bool = False) -> PartitionLog:
        """A shard's partition up to its last commit. With `settled`, reads also wait for open transactions to end."""
        end = self._cluster.offsets(topic, "latest", [shard], self._patience, uncommitted=settled)[shard]
        return PartitionLog(end, partial(self._read, topic, shard))

    def manifest(self, topic: str, shard: int, *, settled: bool = False) -> Manifest | None:
        return newest_manifest(self.log(topic, shard, settled=settled))

    def any_manifest(self, topic: str) -> Manifest | None:
        """That of the first shard to have one: it says what model the topic holds."""
        shards = range(self._cluster.existing(topic, self._patience).partitions)
        return next(filter(None, (self.manifest(topic, shard) for shard in shards)), None)

    def close(self) -> None:
        self._consumer.close()

    def _read(self, topic: str, shard: int, start: int, end: int) -> Iterator[Message]:
        if start < end:
            self._cluster.find_leaders(self._consumer, topic, shard + 1, self._patience)
            self._consumer.assign([Place(topic, shard, start)])
        heard_at = time.monotonic()
        while start < end:
            if self._patience.cancelled():
                raise Cancelled
            message = self._consumer.poll(0.1)
            if message is None:
                if time.monotonic() - heard_at > STALL_SECONDS:
                    raise timed_out(f"nothing came from {topic} for {STALL_SECONDS:.0f} s")
                continue
            error, offset = message.error(), message.offset() or 0
            if error is None:
                heard_at, start = time.monotonic(), offset + 1
                if offset < end:
                    yield message
            elif error.code() == KafkaError._PARTITION_EOF:
                start = offset  # markers and aborted records have offsets too, and never arrive
            else:
                raise_if_lasting(error, f"reading {topic}")
        self._consumer.unassign()
