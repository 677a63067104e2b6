"""Fetch and decode a source's rows on a thread of their own, so that nothing that befalls it holds up a request."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import closing, suppress
from queue import Empty, Full, Queue
from typing import NamedTuple

from confluent_kafka import KafkaException

from streamwood_worker.background import in_background
from streamwood_worker.kafka.cluster import BRIEF, Cluster, Patience, Position
from streamwood_worker.kafka.ends import Ends, Probe
from streamwood_worker.kafka.failures import Cancelled, ClusterError
from streamwood_worker.kafka.feed import Feed, Input
from streamwood_worker.roles.joiner.source_rows import FetchedRows

BATCH_ROWS = 1024  # a request may have to wait while so many are added to the join
BATCHES_AHEAD = 4
POLL_SECONDS = 0.25
RETRY_SECONDS = 2.0
SILENT_SECONDS = 10.0  # without word from some partition's leader
log = logging.getLogger(__name__)


class SourcePosition(NamedTuple):
    topic_id: str | None  # None until the topic has been found
    position: Position


class RowBatch(NamedTuple):
    rows: FetchedRows
    end: SourcePosition


class SourceFetcher:
    """It never gives up on its topic. One that has been replaced is read from its start."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        start: SourcePosition,
        decode: Callable[..., FetchedRows],
        closed: threading.Event,
    ) -> None:
        self._cluster, self._topic, self._place, self._decode, self._closed = cluster, topic, start, decode, closed
        self._patience = Patience(BRIEF.seconds, closed.is_set)
        self._batches = Queue[RowBatch](BATCHES_AHEAD)
        self._ends: Ends | None = None
        self.trouble: str | None = None  # why the topic cannot be read
        self._no_answer = f"Topic {topic} does not answer."
        self._reading = in_background("source", self._read_until_closed)

    def take(self, seconds: float) -> RowBatch | None:
        if self._reading.done():
            self._reading.result()  # a fault of our own
        with suppress(Empty):
            return self._batches.get(seconds > 0, seconds)
        return None

    def probes(self, since: float) -> list[Probe]:
        with suppress(ClusterError, Cancelled):  # the reading thread meets the same
            return ends.since(since) if (ends := self._ends) else []
        return []

    def hurry(self) -> None:
        if ends := self._ends:
            ends.hurry()

    def await_end(self) -> None:
        """Once `closed` is set. A process can hang at its exit on a consumer that is still open."""
        wait([self._reading], timeout=1)

    def _read_until_closed(self) -> None:
        while not self._closed.is_set():
            try:
                self._read()
            except ClusterError as error:
                self.trouble = str(error).strip()
            except KafkaException:
                self.trouble = self._no_answer
            except Cancelled:
                return
            self._closed.wait(RETRY_SECONDS)

    def _read(self) -> None:
        topic_id, start = self._start()
        feed = Feed(self._cluster, Input(self._topic, topic_id, ""), start, on_gap=self._gap, patience=self._patience)
        with closing(feed), closing(Ends(self._cluster, self._topic)) as ends:
            self._ends, heard_at = ends, time.monotonic()
            while not self._closed.is_set():
                messages = feed.read_now(BATCH_ROWS, POLL_SECONDS)
                if probes := ends.since(heard_at):
                    heard_at = probes[-1].asked_at
                if (place := SourcePosition(topic_id, feed.position)) != self._place:
                    self._hand_on(RowBatch(self._decode(messages), place))
                elif time.monotonic() - heard_at > SILENT_SECONDS:
                    self.trouble = self._no_answer
                if feed.lag is not None and time.monotonic() - heard_at < SILENT_SECONDS:
                    self.trouble = None

    def _start(self) -> tuple[str, Position]:
        cluster, topic, (known_id, position) = self._cluster, self._topic, self._place
        if (info := cluster.describe(topic, self._patience, sure=False)) is None:
            raise ClusterError(f"There is no topic {topic}. Create it, or name another as the source's topic.")
        partitions = range(info.partitions)
        if info.id != known_id:
            return info.id, cluster.offsets(topic, "earliest", partitions, self._patience)
        # Past the end of a log that has lost records, the new ones would be skipped.
        ends = cluster.offsets(topic, "latest", partitions, self._patience, uncommitted=True)
        return info.id, {partition: min(position.get(partition, 0), end) for partition, end in ends.items()}

    def _hand_on(self, batch: RowBatch) -> None:
        while not self._closed.is_set():
            with suppress(Full):
                self._batches.put(batch, timeout=POLL_SECONDS)
                self._place = batch.end
                return

    def _gap(self, partition: int, records: int) -> None:
        log.error(
            "Joiner: Kafka deleted %d records of %s[%d] before they were read. The features lack those rows. Raise the "
            "topic's retention",
            *(records, self._topic, partition),
        )
