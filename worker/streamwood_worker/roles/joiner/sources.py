"""Give the join the rows of its tables and streams, and decide how long an event waits for those that Kafka has.

An event is live if it is joined within a minute of its time. A history waits while a source's rows keep coming, and so
does any event at a start. Otherwise a live event waits once, for 1 s. Rows that do not come hold up a history, or a
start, once for 5 s. A topic that is missing or denied holds up nothing, and is tried again every 2 s.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamwood.events.changes.sources import dated, deleted_in
from streamwood.events.join import Join
from streamwood.events.times import NO_TIME
from streamwood.records.decoder import to_columns
from streamwood.source_settings import table_of
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.cluster import Position
from streamwood_worker.kafka.ends import has_reached
from streamwood_worker.roles.intake import Intake
from streamwood_worker.roles.joiner.labels import FRESH_SECONDS, PATIENCE_SECONDS, POLL_SECONDS, Refuse
from streamwood_worker.roles.joiner.source_reader import RowBatch, SourceFetcher, SourcePosition
from streamwood_worker.roles.joiner.source_rows import RowDecoder, least_delay
from streamwood_worker.roles.joiner.unopened import UnopenedWatch
from streamwood_worker.roles.role import Context
from streamwood_worker.snapshots.join import SourceNote, source_input
from streamwood_worker.snapshots.manifest import Positions

LIVE_PATIENCE_SECONDS = 1.0  # that a live event waits for all its sources together, before they count as behind
SLICE_SECONDS = 0.02  # for adding rows that nothing waits for, between two requests
log = logging.getLogger(__name__)


class Need(Enum):
    """For what the rows are wanted."""

    HISTORY = "history"  # events that wait as long as rows keep coming, so that they get the features of `evaluate`
    LIVE = "live"
    IDLE = "idle"  # no event is in hand


class SourceState(NamedTuple):
    lag: int | None  # offsets that the join has not been given. None if the topic's end is not known
    trouble: str | None  # why it cannot be read


@dataclass
class FollowedSource:
    reader: SourceFetcher
    closed: threading.Event
    note: SourceNote
    position: Position  # just past what the join has been given
    unopened: UnopenedWatch
    loading: bool  # it has yet to reach the end that it had at the takeover. Live events wait for that too
    first_end: Position | None = None
    behind: bool = False  # live events do not wait for it until it has been read to its end
    silent: bool = False  # no event waits for it until it sends again


@dataclass
class _Turn:
    """The calls for one batch of events."""

    need: Need
    started: float | None = None
    heard: dict[str, float] = field(default_factory=dict)  # by source: when it last gave rows


class Sources:
    def __init__(self, context: Context, count_passed: Callable[[Iterable[str]], None], refuse: Refuse) -> None:
        self._cluster, self._count_passed, self._refuse = context.cluster, count_passed, refuse
        self._registry = context.registry
        self._sources: dict[str, FollowedSource] = {}
        self._leapt_at = 0.0
        self.batches = 0  # that have been added
        self.unsaved = False  # a note has changed or a position has gone back, which no snapshot is otherwise due for

    def follow(
        self, join: Join, settings: WorkerSettings, stored: tuple[Mapping[str, SourceNote], Positions] | None = None
    ) -> None:
        """Read those of the sources that are not read yet. `stored` is what a takeover found."""
        notes, positions = stored or (self.notes, self.positions)
        # A table keeps a field as a key only if some source was found by it when the row came.
        added = (source for name, source in settings.sources.items() if name not in notes)
        again = notes.keys() & {table_of(source.event_field, settings.tables) for source in added}
        join.reread_sources(again)
        for name in settings.sources:
            topic = settings.source_topic(name)
            if name in again or name not in notes:
                self._begin(settings, name, SourceNote(topic), {}, loading=stored is not None)
            elif name not in self._sources:
                note = msgspec.structs.replace(notes[name], topic=topic, trouble=None)
                self._begin(settings, name, note, positions.get(source_input(name), {}), loading=True)
        self.unsaved |= self.notes != notes

    def leap(self) -> None:
        """The events' time has leapt, so a probe from a moment before says nothing of their rows."""
        self._leapt_at = time.monotonic()
        for source in self._sources.values():
            source.reader.hurry()

    def supplier(self, join: Join, need: Need) -> Callable[[str], bool]:
        """The join's `more_rows`, for one call of it."""
        return partial(self._supply, join, _Turn(need))

    def states(self) -> dict[str, SourceState]:
        """It also logs each trouble that has begun or ended."""
        states, since = {}, time.monotonic() - FRESH_SECONDS
        for name, source in self._sources.items():
            if (trouble := source.reader.trouble) != source.note.trouble:
                source.note, self.unsaved = msgspec.structs.replace(source.note, trouble=trouble), True
                if trouble:
                    log.warning("Joiner: %s cannot be read, and events go without its new rows. %s", name, trouble)
                else:
                    log.info("Joiner: %s can be read again", name)
            lag = None
            if probes := source.reader.probes(since):
                lag = sum(max(0, end - source.position.get(each, 0)) for each, end in probes[-1].committed.items())
            states[name] = SourceState(lag, trouble or ("Its rows do not come." if source.silent else None))
        return states

    @property
    def notes(self) -> dict[str, SourceNote]:
        return {name: source.note for name, source in self._sources.items()}

    @property
    def positions(self) -> Positions:
        return {source_input(name): source.position for name, source in self._sources.items()}

    def close(self) -> None:
        for source in self._sources.values():
            source.closed.set()
        for source in self._sources.values():
            source.reader.await_end()

    def _begin(self, settings: WorkerSettings, name: str, note: SourceNote, position: Position, loading: bool) -> None:
        if name in self._sources:
            self._sources[name].closed.set()
        closed = threading.Event()
        decode = RowDecoder(settings, name, Intake(self._registry, closed.is_set)).rows
        reader = SourceFetcher(self._cluster, note.topic, SourcePosition(note.topic_id, position), decode, closed)
        self._sources[name] = FollowedSource(
            reader, closed, note, position, UnopenedWatch(settings, note.topic), loading
        )

    def _supply(self, join: Join, turn: _Turn, name: str) -> bool:
        """Whether some rows have been added."""
        source, seconds = self._sources[name], 0.0
        turn.started = turn.started or time.monotonic()
        while True:
            now = time.monotonic()
            patient = turn.need is Need.HISTORY or (turn.need is Need.LIVE and source.loading)
            awaited = patient or (turn.need is Need.LIVE and not source.behind)
            over = not patient and now - turn.started > (LIVE_PATIENCE_SECONDS if awaited else SLICE_SECONDS)
            if not (over and name in turn.heard) and (batch := source.reader.take(seconds)):
                self._add(join, name, source, batch)
                turn.heard[name], source.silent = time.monotonic(), False
                return True
            if self._is_read(name, source, now) or not awaited or source.silent or source.reader.trouble:
                return False
            if over or now - turn.heard.get(name, turn.started) > PATIENCE_SECONDS:
                source.behind, source.silent = True, not over
                log.warning(
                    "Joiner: %s %s. Events go without its latest rows until %s is read to its end",
                    *(name, "lags" if over else "has gone silent", source.note.topic),
                )
                return False
            seconds = POLL_SECONDS

    def _is_read(self, name: str, source: FollowedSource, now: float) -> bool:
        """To the end that it had a moment ago, or up to a transaction that is still open."""
        probes = source.reader.probes(max(now - FRESH_SECONDS, self._leapt_at))
        if not any(has_reached(source.position, probe.committed) for probe in probes):
            return False
        if source.behind:
            log.info("Joiner: %s is read to its end again", name)
        source.loading = source.behind = source.silent = False
        return True

    def _add(self, join: Join, name: str, source: FollowedSource, batch: RowBatch) -> None:
        (messages, opened, stamps, passed), (topic_id, position) = batch
        if topic_id != source.note.topic_id:
            if source.note.topic_id is not None:
                log.warning(
                    "Joiner: %s is not the topic that %s was read from. It is read from its start",
                    source.note.topic,
                    name,
                )
                join.reread_sources([name])
            source.note, source.first_end = SourceNote(source.note.topic, topic_id, source.note.trouble), None
            self.unsaved = True
        self._count_passed(passed)
        if messages:
            records, times = dated(join, name, opened)
            deleted, start = deleted_in(records), 0
            times = np.where(times == NO_TIME, self._moved(join, source, stamps, times, deleted), times)
            for columns in to_columns(records):
                source.unopened.saw(columns)
                rows = slice(start, start := start + columns.size)
                if refused := join.add_rows(name, columns, times[rows], deleted[rows]):
                    self._refuse([(messages[rows.start + row], error) for row, error in sorted(refused.items())])
        self.unsaved |= not has_reached(position, source.position)
        source.position, self.batches = position, self.batches + 1
        if source.loading and (probes := source.reader.probes(0)):  # a busy topic's end would never be reached
            source.first_end = source.first_end or probes[0].committed
            source.loading = not has_reached(position, source.first_end)

    def _moved(
        self,
        join: Join,
        source: FollowedSource,
        stamps: NDArray[np.int64],
        times: NDArray[np.int64],
        deleted: NDArray[np.bool_],
    ) -> NDArray[np.int64]:
        """The stamps, with those of tombstones on the rows' own clock. A replay's events would never reach Kafka's."""
        delays = least_delay(np.where(deleted, NO_TIME, stamps), times, source.note.least_delay)
        source.note, moved = msgspec.structs.replace(source.note, least_delay=delays[-1]), stamps.copy()
        if not join.decoder.known.stamps_agree:
            for row in (deleted & (stamps != NO_TIME)).nonzero()[0].tolist():
                moved[row] -= delays[row] or 0
        return moved
