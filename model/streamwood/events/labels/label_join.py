"""The label join as Python drives it. It holds no records, only their numbers."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.events.arrays import UPDATE, Events, Keys, Ordered, Records, Updates, widened
from streamwood.events.counts import LABELS
from streamwood.events.labels import bulk, loop
from streamwood.events.labels.layout import (
    DEFAULTED,
    FEED,
    LABELLED,
    OUTCOME,
    RISK_STEPS,
    SILENCE,
    SILENCES,
    STATE,
    WAITING,
    EarlyLabels,
    JoinConfig,
    Tables,
)
from streamwood.events.labels.matching import count_late
from streamwood.events.labels.outcomes import DONE, NEEDS_ROOM
from streamwood.events.labels.queue import kept_part, new_queue, with_room
from streamwood.events.labels.segments import Segments
from streamwood.events.labels.waiting_queue import WaitingQueue
from streamwood.events.times import NO_TIME

_ROOM = 16_384  # updates and outcomes, between two returns of a kernel
_OPEN = np.dtype([("number", "<i8"), ("key", "<u8")])
_NO_KEYS = np.zeros(0, np.uint64)


class StoredLabels(NamedTuple):
    state: Records
    waiting: WaitingQueue
    early: EarlyLabels
    feed: Records
    silences: Records
    outcomes: Records  # that have not been released
    segments: Segments | None = None  # if any has been cut

    @classmethod
    def new(cls, fields: int) -> "StoredLabels":
        state = np.zeros(1, STATE)
        state["moment"] = state["watermark"] = state["last_time"] = NO_TIME
        state["forgotten_label"] = state["least_share_at"] = NO_TIME
        state["least_share"] = 1.0
        feed, silences = np.zeros(1, FEED), np.zeros(SILENCES, SILENCE)
        return cls(state, WaitingQueue(fields), new_queue(), feed, silences, np.zeros(0, OUTCOME))


class JoinedRows(NamedTuple):
    """Rows of a batch, none of whose outcomes depends on a prediction for another."""

    rows: slice
    kinds: NDArray[np.int64]  # as `counts.EVENTS` lists them
    numbers: NDArray[np.int64]  # -1 for an event that was not joined
    updates: Updates


class _Backlog:
    """First in, first out. After an outage it may hold millions, so it is not copied for each new one."""

    def __init__(self, rows: Records) -> None:
        self._room, self.start, self._end = rows, 0, len(rows)

    @property
    def rows(self) -> Records:
        return self._room[self.start : self._end]

    def extend(self, more: Records) -> None:
        if self._end + len(more) > len(self._room):
            held, self._room = self.rows, np.empty(2 * (len(self.rows) + len(more)), more.dtype)
            self._room[: len(held)], self.start, self._end = held, 0, len(held)
        self._room[self._end : self._end + len(more)] = more
        self._end += len(more)


class LabelJoin:
    def __init__(self, config: JoinConfig, stored: StoredLabels) -> None:
        room = Updates(np.zeros(_ROOM, UPDATE), np.zeros((_ROOM, stored.waiting.fields), np.uint64))
        self.config, self.waiting, self.segments = config, stored.waiting, stored.segments or Segments(stored.waiting)
        self.tables = Tables(stored.state, self.waiting.arrays, *stored[2:5], room, np.zeros(_ROOM, OUTCOME))
        self._outcomes = _Backlog(stored.outcomes)

    def stored(self) -> StoredLabels:
        tables, outcomes = self.tables, self.outcomes.copy()
        outcomes["row"] = 0
        return StoredLabels(
            tables.state, self.waiting, tables.early, tables.feed, tables.silences, outcomes, self.segments
        )

    def close(self) -> None:
        if hasattr(self, "tables"):
            del self.tables
            self.waiting.close()

    def widen(self, fields: int) -> None:
        """There are further entities."""
        self.waiting.widen(fields)
        room = self.tables.updates._replace(entity_keys=widened(self.tables.updates.entity_keys, fields))
        self.tables = self.tables._replace(waiting=self.waiting.arrays, updates=room)

    def take(self, events: Events, ordered: Ordered, first_row: int = 0) -> Iterator[JoinedRows]:
        """After each stretch, and before the next, the caller may `note_predictions` for it.

        The outcomes count their rows from `first_row`.
        """
        size, row, why = len(events.keys), 0, NEEDS_ROOM
        kinds, numbers = np.zeros(size, np.int64), np.full(size, -1)
        self._prepare(events.keys, ordered.labels)

        def go_on() -> int:
            nonlocal row
            row, why = loop.join_events(self.tables, self.config, events, ordered, row, kinds, numbers)
            return why

        while why != DONE:
            start = row
            why, updates = self._run(go_on, first_row)
            yield JoinedRows(slice(start, row), kinds[start:row], numbers[start:row], updates)
            self.state["predicted"] = self.next_number
        self.state["labels_taken"] = 0

    def catch_up(self, labels: Records, moment: int, next_label: int, ended: bool) -> Iterator[Updates]:
        """While no event comes."""
        self._prepare(_NO_KEYS, labels)
        why = NEEDS_ROOM
        while why != DONE:
            why, updates = self._run(lambda: loop.catch_up(self.tables, self.config, labels, moment, next_label, ended))
            yield updates
        self.state["labels_taken"] = 0

    def note_predictions(
        self, numbers: NDArray[np.int64], risks: NDArray[np.float64], weights: NDArray[np.float64]
    ) -> None:
        """For the joined events of the last stretch. A risk is the chance of a label other than the default."""
        loop.note_predictions(self.waiting.arrays, int(numbers[0]), (risks * RISK_STEPS).astype(np.uint8), weights)

    def kinds_of(self, events: Events) -> NDArray[np.int64]:
        """Were each the next to come."""
        kinds = np.zeros(len(events.keys), np.int64)
        loop.kinds_of(self._tables_for(events.keys), self.config, events, kinds)
        return kinds

    def note_refused(self, unusable: int, timeless: int) -> None:
        self.state["labels"][LABELS.index("unusable")] += unusable
        self.state["labels_without_time"] += timeless

    def note_missed_labels(self) -> None:
        """Some were deleted before they were read, so the silence until the next is an outage, however short."""
        self.tables.feed["broken"] = self.tables.feed["labels"] > 0

    # Outcomes

    @property
    def outcomes(self) -> Records:
        """Those that have not been released, in the order in which they are to be learned."""
        return self._outcomes.rows

    def release(self, count: int, lost: int = 0) -> None:
        self._outcomes.start += count
        self.state["lost"] += lost

    @property
    def first_open(self) -> int:
        """The records of the events numbered below this will not be needed again."""
        waiting = bulk.number_at(self.waiting.arrays, int(self.span["decided"]))
        in_order = np.isfinite(self.config.default)
        return int((self.outcomes[:1] if in_order else self.outcomes)["number"].min(initial=waiting))

    @property
    def first_unretired(self) -> int:
        """The entities will hear nothing more of the events numbered below this."""
        return bulk.number_at(self.waiting.arrays, int(self.span["retired"]))

    def open_events(self) -> Records:
        parts = self.waiting.parts(int(self.span["released"]), self.waiting.end)
        own = (rows[np.isin(rows["status"], (WAITING, LABELLED, DEFAULTED))] for _, rows, _ in parts)
        events = _joined([each[["number", "key"]].astype(_OPEN) for each in chain(own, [self.outcomes])])
        return events[np.unique(events["number"], return_index=True)[1]]

    # Looking

    @property
    def state(self) -> Records:
        state: Records = self.tables.state[0]
        return state

    def state_with_late(self, labels: Records) -> Records:
        """A copy, which also counts those of these labels that will be late when they are taken."""
        states = self.tables.state.copy()
        count_late(self._tables_for(labels["key"]), self.config, labels, states)
        state: Records = states[0]
        return state

    @property
    def span(self) -> Records:
        return self.waiting.span

    @property
    def next_number(self) -> int:
        return int(self.span["next_number"])

    @property
    def usual_delay(self) -> int:
        """From an event to its label; 0 until that is known."""
        return int(self.tables.feed[0]["usual_delay"])

    @property
    def labels_stopped(self) -> bool:
        return loop.labels_have_stopped(self.tables, self.config)

    @property
    def overdue(self) -> int:
        """Events past their wait, if the labels have stopped or never began. Waiting for the next one is no fault."""
        if self.tables.feed[0]["labels"] and not self.labels_stopped:
            return 0
        past = loop.count_earlier(self.waiting.arrays, int(self.state["watermark"]) - self.config.wait)
        return min(past, int(self.span["waiting"]))

    def labels_held(self) -> Iterator[NDArray[np.float64]]:
        yield self.outcomes["label"]
        yield kept_part(self.tables.early)[1]["label"]
        yield from (rows["label"] for _, rows, _ in self.waiting.parts(self.waiting.first, self.waiting.end))

    def _prepare(self, events: Keys, labels: Records) -> None:
        """Make room for a batch, and fetch what the disk knows of its ids."""
        self.waiting.close_up()
        self.waiting.make_room(len(events))
        waiting, early = self.waiting.with_ids(events, labels["key"]), with_room(self.tables.early, len(labels))
        if waiting is not self.tables.waiting or early is not self.tables.early:
            self.tables = self.tables._replace(waiting=waiting, early=early)

    def _tables_for(self, keys: Keys) -> Tables:
        waiting = self.waiting.with_ids(keys)
        return self.tables if waiting is self.tables.waiting else self.tables._replace(waiting=waiting)

    def _run(self, kernel: Callable[[], int], first_row: int = 0) -> tuple[int, Updates]:
        """Until it stops for something other than room."""
        state, room, why = self.state, self.tables.updates, NEEDS_ROOM
        changes, keys = [], []
        while why == NEEDS_ROOM:
            why = kernel()
            changes.append(room.changes[: state["updates"]].copy())
            keys.append(room.entity_keys[: state["updates"]].copy())
            if state["outcomes"]:
                self.tables.outcomes["row"][: state["outcomes"]] += first_row
                self._outcomes.extend(self.tables.outcomes[: state["outcomes"]])
            state["updates"] = state["outcomes"] = 0
        return why, Updates(_joined(changes), _joined(keys))


def _joined(parts: list[Records]) -> Records:
    """numpy is slow to find the common type of records."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts, dtype=parts[0].dtype)
