"""Read a topic from a position of our own, and notice when the log changes under it."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from itertools import groupby, islice
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message
from confluent_kafka import TopicPartition as Place

from streamwood_worker.background import in_background
from streamwood_worker.kafka.cluster import BRIEF, FULL, Cluster, Patience, Position, TopicInfo
from streamwood_worker.kafka.failures import ClusterError, raise_if_lasting
from streamwood_worker.kafka.merge import EventTimeBuffer, Merge, ReorderBuffer, TimesOf
from streamwood_worker.kafka.receiving import waiting
from streamwood_worker.kafka.tail import LOOK_SECONDS

BATCH_RECORDS = 4096
GATHER_SECONDS = 0.05  # a batch has a fixed cost, so a slow stream is learned in a few batches a second
HELD_BYTES = 32 << 20  # for all the partitions that run ahead of the others
LEAST_HELD_BYTES = 2 << 20  # for each of them: more than one fetch usually brings
log = logging.getLogger(__name__)


class Input(NamedTuple):
    """A topic in which a position is kept."""

    topic: str
    topic_id: str
    remedy: str  # for when that position has lost its meaning
    times_of: TimesOf | None = None  # what its partitions are merged by, if not by Kafka's timestamps
    whole: bool = False  # no partition's records go ahead of another's, however long that one is silent


def same_topic(cluster: Cluster, source: Input, patience: Patience = FULL) -> TopicInfo:
    """A position means nothing in another topic, even one of the same name."""
    info = cluster.describe(source.topic, patience)
    if info is None or info.id != source.topic_id:
        change = (
            "has been deleted" if info is None else "was re-created, or is not the topic that the model learned from"
        )
        raise ClusterError(f"Topic {source.topic} {change}, so the stored position means nothing. {source.remedy}")
    return info


class Feed:
    """The committed records of the `wanted` partitions, oldest first. One that `position` lacks starts at offset 0."""

    def __init__(
        self,
        cluster: Cluster,
        source: Input,
        position: Mapping[int, int],
        wanted: Callable[[int], bool] = lambda partition: True,
        on_gap: Callable[[int, int], None] = lambda partition, records: None,
        patience: Patience = FULL,
    ) -> None:
        self._cluster, self._topic, self._source = cluster, source.topic, source
        self._start, self._wanted, self._on_gap = position, wanted, on_gap
        self._merge = Merge(math.inf) if source.whole else Merge()
        self._buffers = self._merge.buffers
        self._paused: set[int] = set()
        self._stopped: set[int] = set()  # by an offset out of range
        self.held_from: Position = {}  # where the reader still needs records that it has read: `position` stays there
        self._flowing = False
        self._drained = True  # the last read left the client with nothing
        partitions = same_topic(cluster, source, patience).partitions
        self._next_look = time.monotonic() + LOOK_SECONDS
        self._look: Future[TopicInfo] | None = None
        self._consumer = cluster.consumer(
            cluster.names.readers, {"auto.offset.reset": "error", "enable.partition.eof": True}
        )
        try:
            self._assign(partitions, patience)
        except BaseException:
            self.close()
            raise

    def read(self, most: int = BATCH_RECORDS) -> list[Message]:
        """The next batch, after a short wait; `position` then lies just past it."""
        if time.monotonic() > self._next_look:
            self._look_at_topic(self._describe)
        if not self._merge.has_batch(most):
            self._gather()
        return self._take(most)

    def read_now(self, most: int, seconds: float = 0.0) -> list[Message]:
        """The same for a reader in a hurry. It waits only if there is nothing to give, and only for one record."""
        self._look_aside()
        if not self._merge.has_batch(most):
            self._sort(waiting(self._consumer, BATCH_RECORDS)[0])
        if (batch := self._take(most)) or not seconds or (first := self._consumer.poll(seconds)) is None:
            return batch
        self._sort([first, *waiting(self._consumer, BATCH_RECORDS)[0]])
        return self._take(most)

    def put_back(self, message: Message) -> None:
        """Undo the reading of the last record, so that `position` lies before it."""
        buffer = self._buffers[message.partition() or 0]
        buffer.messages.appendleft(message)
        buffer.value_bytes += len(message)

    def peek(self, most: int) -> list[Message]:
        """Some of the next records of each partition, if they have been fetched. They are not taken."""
        if not self._merge.has_batch(most):
            self._sort(waiting(self._consumer, BATCH_RECORDS)[0])
        holding = [buffer.messages for buffer in self._buffers.values() if buffer.messages]
        return [message for messages in holding for message in islice(messages, most // len(holding) + 1)]

    @property
    def position(self) -> Position:
        return {partition: buffer.position for partition, buffer in self._buffers.items()} | self.held_from

    @property
    def lag(self) -> int | None:
        """None until every partition's leader has answered."""
        lags = [max(0, buffer.end - buffer.position) for buffer in self._buffers.values() if buffer.end is not None]
        return sum(lags) if len(lags) == len(self._buffers) else None

    def close(self) -> None:
        self._consumer.close()

    def _take(self, most: int) -> list[Message]:
        for partition, buffer in self._buffers.items():
            end = self._consumer.get_watermark_offsets(Place(self._topic, partition), cached=True)[1]
            buffer.end = end if end >= 0 else None
        batch = self._merge.take(most, time.monotonic())
        self._flowing = bool(batch)
        self._hold_back_leaders()
        return batch

    def _gather(self) -> None:
        if self._drained and not (self._flowing and any(buffer.messages for buffer in self._buffers.values())):
            time.sleep(GATHER_SECONDS)
        messages, self._drained = waiting(self._consumer, BATCH_RECORDS)
        self._sort(messages)

    def _assign(self, partitions: int, patience: Patience) -> None:
        self._cluster.find_leaders(self._consumer, self._topic, partitions, patience)
        for partition in filter(self._wanted, range(partitions)):
            if partition not in self._buffers:
                start, times_of = self._start.get(partition, 0), self._source.times_of
                buffer = self._buffers[partition] = (
                    EventTimeBuffer(start, times_of) if times_of else ReorderBuffer(start)
                )
                self._consumer.incremental_assign([Place(self._topic, partition, buffer.fetched)])
        self._partitions = partitions

    def _sort(self, messages: list[Message]) -> None:
        for partition, run in groupby(messages, lambda message: None if message.error() else message.partition()):
            if partition is not None:
                self._buffers[partition].add(list(run))
            else:
                for event in run:
                    self._handle(event)

    def _handle(self, event: Message) -> None:
        error, partition, offset = event.error(), event.partition(), event.offset()
        assert error is not None
        if error.code() == KafkaError._PARTITION_EOF and partition is not None and offset is not None:
            self._buffers[partition].skip_to(offset)
            if self._source.times_of and not self._source.whole:  # the rest is in a transaction that is still open
                self._buffers[partition].excused = True
        elif error.code() == KafkaError._AUTO_OFFSET_RESET and partition is not None:
            self._stopped.add(partition)
            self._next_look = 0
        else:
            raise_if_lasting(error, f"reading {self._topic}")
            log.warning("Reading %s: %s", self._topic, error.str())

    def _hold_back_leaders(self) -> None:
        """Pause a partition that has run far ahead in time, or waiting for the others would fill the memory."""
        most = max(HELD_BYTES // len(self._buffers), LEAST_HELD_BYTES)
        for partition, buffer in self._buffers.items():
            if partition not in self._paused and buffer.held_bytes > most:
                self._consumer.pause([Place(self._topic, partition)])
                self._paused.add(partition)
            elif partition in self._paused and buffer.held_bytes < most // 2:
                self._fetch_from(partition, buffer.fetched)

    def _fetch_from(self, partition: int, offset: int) -> None:
        """A fresh assignment starts at once and exactly there; `resume` and `seek` each promise only half of that."""
        place = Place(self._topic, partition, offset)
        self._consumer.incremental_unassign([place])
        self._consumer.resume([place])
        self._consumer.incremental_assign([place])
        self._paused.discard(partition)

    def _describe(self) -> TopicInfo:
        return same_topic(self._cluster, self._source, BRIEF)

    def _look_aside(self) -> None:
        """On another thread, so that no record waits for the answer. A partition that has stopped needs a new one."""
        if time.monotonic() <= self._next_look:
            return
        if self._stopped:
            self._look_at_topic(self._describe)
        elif self._look is None:
            self._look = in_background("look", self._describe)
        elif self._look.done():
            look, self._look = self._look, None
            self._look_at_topic(look.result)

    def _look_at_topic(self, describe: Callable[[], TopicInfo]) -> None:
        try:
            partitions = describe().partitions
            if partitions > self._partitions:
                log.info("Topic %s now has %d partitions", self._topic, partitions)
                self._assign(partitions, BRIEF)
            for partition in sorted(self._stopped):
                self._recover(partition)
                self._stopped.remove(partition)
        except KafkaException as error:
            raise_if_lasting(error.args[0], f"reading {self._topic}")
        self._next_look = time.monotonic() + LOOK_SECONDS

    def _recover(self, partition: int) -> None:
        """Go on from the earliest record if retention has overtaken us."""
        buffer = self._buffers[partition]
        earliest = self._cluster.offsets(self._topic, "earliest", [partition], BRIEF)[partition]
        latest = self._cluster.offsets(self._topic, "latest", [partition], BRIEF, uncommitted=True)[partition]
        if buffer.fetched > latest:
            raise ClusterError(
                f"Partition {partition} of {self._topic} ends at offset {latest}, but was read up to {buffer.fetched}: "
                f"Kafka has lost records, and new ones would be skipped. {self._source.remedy}"
            )
        if buffer.fetched < earliest:
            self._on_gap(partition, earliest - buffer.fetched)
            buffer.skip_to(earliest)
        self._fetch_from(partition, buffer.fetched)
