"""A shard's snapshots and views: frozen between two steps, and written while it goes on working."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Generic, NamedTuple

from confluent_kafka import KafkaException

from streamwood_worker.background import in_background
from streamwood_worker.kafka.cluster import Cluster, Patience
from streamwood_worker.kafka.failures import Cancelled, Wedged, raise_if_lasting
from streamwood_worker.kafka.feed import same_topic
from streamwood_worker.kafka.ownership import Lease
from streamwood_worker.kafka.transactions import FencedProducer, Record
from streamwood_worker.owned.pacing import Pace, has_passed, has_reached
from streamwood_worker.owned.task import State, Task, Work
from streamwood_worker.snapshots.generations import Frozen, next_manifest, records_of
from streamwood_worker.snapshots.manifest import Manifest, Positions

RETRY_SECONDS = 0.5
CONFIRMING = Patience(5.0)  # then the state is frozen anew, so that what is published is fresh
log = logging.getLogger(__name__)


@dataclass(eq=False)
class Series:
    """A shard's generations on one topic."""

    topic: str
    encode: Callable[[Any], bytes]
    pace: Pace
    last: Manifest | None


class PendingWrite(NamedTuple):
    series: Series
    frozen: Frozen
    cpu_seconds: float


class Checkpoints(Generic[State]):
    """One write is in flight at most, and while it is, only the writing thread touches the series."""

    def __init__(
        self,
        cluster: Cluster,
        task: Task[State],
        lease: Lease,
        work: Work[State],
        producer: FencedProducer,
        newest: Mapping[str, Manifest],  # by topic: what the shard has there already
    ) -> None:
        self._cluster, self._task, self._lease, self._work = cluster, task, lease, work
        self._producer, self._label = producer, task.names.label(lease.shard)
        now, topic = time.monotonic(), task.names.topic
        self._snapshots = Series(topic, task.codec.encode, Pace(task.snapshot_seconds, now), newest.get(topic))
        self._views = [
            Series(view.topic, view.encode, Pace(view.seconds, now), newest.get(view.topic)) for view in task.views
        ]
        for view in self._views:
            if view.last:  # it has been ageing while the shard had no owner
                view.pace.wrote(now - max(0, time.time() - view.last.written_at), 0, 0)
        self._writing: Future[None] | None = None
        self._retry_at = 0.0

    def write_if_due(self, state: State, positions: Positions, idle_for: float) -> None:
        """Also raises whatever the last write met, such as a fence."""
        now = time.monotonic()
        if self._writing and not self._writing.done():
            return
        self._await_write()
        due = [
            each for each in self._behind(positions) if self._urgent(each, positions) or each.pace.due(now, idle_for)
        ]
        if due and now >= self._retry_at:
            self._freeze(due, state, positions)

    def write_last(self, state: State, positions: Positions) -> None:
        """Before a handover, so that the next owner has nothing to do again."""
        self._await_write()
        lost = self._lease.lost
        while (behind := list(self._behind(positions))) and not lost.wait(self._retry_at - time.monotonic()):
            self._freeze(behind, state, positions)
            self._await_write()

    def close(self) -> None:
        """A write that does not end by itself is left behind. The next owner's takeover fences it."""
        wait([self._writing] if self._writing else [], timeout=2)

    def _behind(self, positions: Positions) -> Iterator[Series]:
        """A restored shard may be behind what it has published. It waits, or its views would go backwards."""
        for series in (self._snapshots, *self._views):
            moved = series.last is not None and has_passed(positions, series.last.positions)
            if moved or self._urgent(series, positions):
                yield series

    def _urgent(self, series: Series, positions: Positions) -> bool:
        """A new shard is stored at once: that settles its settings and where it starts."""
        last, model_version = series.last, self._task.model_version
        unwritten = last is None or last.model_version != model_version
        if last and unwritten and series is not self._snapshots and last.identity == model_version.identity:
            return has_reached(positions, last.positions)  # after a change or a rewind, it first catches up
        return unwritten

    def _freeze(self, due: list[Series], state: State, positions: Positions) -> None:
        pending = []
        for series in due:
            started = time.thread_time()
            if series is self._snapshots:
                self._work.before_snapshot(state)
            frozen = Frozen(series.encode(state), positions, self._task.codec.records(state))
            pending.append(PendingWrite(series, frozen, time.thread_time() - started))
        self._writing = in_background("checkpoint", partial(self._write, pending, self._lease.membership))

    def _await_write(self) -> None:
        while self._writing and not wait([self._writing], timeout=0.1).done:
            if self._lease.lost.is_set():
                raise Cancelled
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, pending: list[PendingWrite], membership: object) -> None:
        started, cpu_started, shard = time.monotonic(), time.thread_time(), self._lease.shard
        manifests = [next_manifest(each.series.last, self._task.model_version, shard, each.frozen) for each in pending]
        generations = [
            records_of(each.series.topic, manifest, each.frozen.data)
            for each, manifest in zip(pending, manifests, strict=True)
        ]
        # 1. A position may pass a record only once all that it caused, such as its dead letter, is stored.
        self._work.flush()
        # 2. A position must belong to the topic that it will be used on. 3. All of it is stored, or none.
        committed = self._inputs_confirmed() and self._commit(chain(*generations), membership)

        now, cpu_share = time.monotonic(), (time.thread_time() - cpu_started) / len(pending)
        for (series, frozen, cpu_seconds), manifest in zip(pending, manifests, strict=True):
            if committed:
                series.last = manifest
                series.pace.wrote(started, manifest.size, cpu_seconds + cpu_share)
            self._work.wrote(series.topic, manifest if committed else None, now - started)
            if committed and series is self._snapshots:
                self._work.snapshot_stored(frozen)
        if not committed:
            self._retry_at = now + RETRY_SECONDS

    def _commit(self, records: Iterable[Record], membership: object) -> bool:
        try:
            return self._producer.commit(records, membership)
        except Wedged as cause:
            log.warning("%s: a checkpoint is skipped, and will be tried again: %s", self._label, cause)
            self._lease.await_confirmation()  # a handover does not wait for it, and still gets its last snapshot
            self._producer.renew()
            return False

    def _inputs_confirmed(self) -> bool:
        for source in self._task.inputs.values():
            try:
                same_topic(self._cluster, source, CONFIRMING)
            except KafkaException as error:
                raise_if_lasting(error.args[0], f"checking {source.topic}")
                log.warning(
                    "%s: a checkpoint is skipped, and will be tried again: %s", self._label, error.args[0].str()
                )
                return False
        return True
