"""The label join as Python drives it. It holds no records, only their numbers."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.events.arrays import UPDATE, Events, Ordered, Records, Updates, widened
from streamwood.events.counts import LABELS
from streamwood.events.labels import loop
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
    JoinConfig,
    Queue,
    Tables,
)
from streamwood.events.labels.matching import count_late
from streamwood.events.labels.outcomes import DONE, NEEDS_ROOM
from streamwood.events.labels.queue import new_queue, with_room
from streamwood.events.times import NO_TIME

_ROOM = 16_384  # updates and outcomes, between two returns of a kernel


class Stored(NamedTuple):
    state: Records
    waiting: Queue
    early: Queue
    feed: Records
    silences: Records
    outcomes: Records  # that have not been released

    @classmethod
    def new(cls, fields: int) -> "Stored":
        state = np.zeros(1, STATE)
        state["moment"] = state["watermark"] = state["last_time"] = NO_TIME
        state["forgotten_label"] = state["least_share_at"] = NO_TIME
        state["least_share"] = 1.0
        feed, silences = np.zeros(1, FEED), np.zeros(SILENCES, SILENCE)
        return cls(state, new_queue(fields), new_queue(0), feed, silences, np.zeros(0, OUTCOME))


class Stretch(NamedTuple):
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
    def __init__(self, config: JoinConfig, stored: Stored) -> None:
        fields = stored.waiting.entity_keys.shape[1]
        room = Updates(np.zeros(_ROOM, UPDATE), np.zeros((_ROOM, fields), np.uint64))
        self.config, self.tables = config, Tables(*stored[:-1], room, np.zeros(_ROOM, OUTCOME))
        self._outcomes = _Backlog(stored.outcomes)

    def stored(self) -> Stored:
        tables, outcomes = self.tables, self.outcomes.copy()
        outcomes["row"] = 0
        return Stored(tables.state, tables.waiting, tables.early, tables.feed, tables.silences, outcomes)

    def widen(self, fields: int) -> None:
        """There are further entities."""
        waiting, room = self.tables.waiting, self.tables.updates
        self.tables = self.tables._replace(
            waiting=waiting._replace(entity_keys=widened(waiting.entity_keys, fields)),
            updates=room._replace(entity_keys=widened(room.entity_keys, fields)),
        )

    def take(self, events: Events, ordered: Ordered, first_row: int = 0) -> Iterator[Stretch]:
        """After each stretch, and before the next, the caller may `note_predictions` for it.

        The outcomes count their rows from `first_row`.
        """
        size, row, why = len(events.keys), 0, NEEDS_ROOM
        kinds, numbers = np.zeros(size, np.int64), np.full(size, -1)
        self._make_room(size, len(ordered.labels))

        def go_on() -> int:
            nonlocal row
            row, why = loop.join_events(self.tables, self.config, events, ordered, row, kinds, numbers)
            return why

        while why != DONE:
            start = row
            why, updates = self._run(go_on, first_row)
            yield Stretch(slice(start, row), kinds[start:row], numbers[start:row], updates)
            self.state["predicted"] = self.next_number
        self.state["labels_taken"] = 0

    def catch_up(self, labels: Records, moment: int, next_label: int, ended: bool) -> Iterator[Updates]:
        """While no event comes."""
        self._make_room(0, len(labels))
        why = NEEDS_ROOM
        while why != DONE:
            why, updates = self._run(lambda: loop.catch_up(self.tables, self.config, labels, moment, next_label, ended))
            yield updates
        self.state["labels_taken"] = 0

    def note_predictions(
        self, numbers: NDArray[np.int64], risks: NDArray[np.float64], weights: NDArray[np.float64]
    ) -> None:
        """For the joined events of the last stretch. A risk is the chance of a label other than the default."""
        end = int(self.span["end"])
        entries = self.tables.waiting.entries[max(end - len(numbers), 0) : end]
        entries = entries[entries["number"].searchsorted(numbers[0]) :]
        rows = entries["number"] - numbers[0]
        entries["risk"], entries["weight"] = risks[rows] * RISK_STEPS, weights[rows]

    def kinds_of(self, events: Events) -> NDArray[np.int64]:
        """Were each the next to come."""
        kinds = np.zeros(len(events.keys), np.int64)
        loop.kinds_of(self.tables, self.config, events, kinds)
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
        decided, entries = self.span["decided"], self.tables.waiting.entries
        waiting = entries[decided]["number"] if decided < self.span["end"] else self.next_number
        in_order = np.isfinite(self.config.default)
        return int((self.outcomes[:1] if in_order else self.outcomes)["number"].min(initial=waiting))

    @property
    def first_unretired(self) -> int:
        """The entities will hear nothing more of the events numbered below this."""
        retired = self.span["retired"]
        return int(self.tables.waiting.entries[retired]["number"]) if retired < self.span["end"] else self.next_number

    def open_numbers(self) -> NDArray[np.int64]:
        entries = self.tables.waiting.entries[self.span["released"] : self.span["end"]]
        is_open = np.isin(entries["status"], (WAITING, LABELLED, DEFAULTED))
        return np.union1d(entries["number"][is_open], self.outcomes["number"])

    # Looking

    @property
    def state(self) -> Records:
        state: Records = self.tables.state[0]
        return state

    def state_with_late(self, labels: Records) -> Records:
        """A copy, which also counts those of these labels that will be late when they are taken."""
        states = self.tables.state.copy()
        count_late(self.tables, self.config, labels, states)
        state: Records = states[0]
        return state

    @property
    def span(self) -> Records:
        span: Records = self.tables.waiting.span[0]
        return span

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
        times = self.tables.waiting.entries["time"][self.span["settled"] : self.span["end"]]
        return min(bisect_left(times, self.state["watermark"] - self.config.wait), int(self.span["waiting"]))

    def labels_held(self) -> list[NDArray[np.float64]]:
        queues = (self.tables.waiting, self.tables.early)
        return [self.outcomes["label"], *(queue.entries["label"][: queue.span[0]["end"]] for queue in queues)]

    def _make_room(self, events: int, labels: int) -> None:
        waiting, early = with_room(self.tables.waiting, events), with_room(self.tables.early, labels)
        self.tables = self.tables._replace(waiting=waiting, early=early)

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
