"""The join of labels to events, with the features of entities. Its results do not depend on the sizes of batches."""

from bisect import bisect_left
from collections.abc import Callable
from enum import Enum
from functools import cache
from math import isfinite
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble import Ensemble
from streamwood.errors import RecordError, SettingsError
from streamwood.events import joining
from streamwood.events.counts import EVENTS, LABELS, ODD_TIMES, SETTLED, Counts
from streamwood.events.entities import BYTES_PER_ENTITY
from streamwood.events.layout import Events, Records
from streamwood.events.matching import REMEMBERED
from streamwood.events.queues import with_room
from streamwood.events.reading import Known, Reader, Stamps
from streamwood.events.silence import labels_have_stopped
from streamwood.events.storing import Stored, read_join, write_join
from streamwood.events.tables import new_tables, terms_for, with_room_for_entities
from streamwood.records.columns import Columns, Values
from streamwood.records.rules import newest_rules
from streamwood.results import Label
from streamwood.settings import ModelSettings

JOIN_KEY = "join"  # in a model's `extra`
_NEGATIVE = ("false", "0", "no", "n")
_FEW_CLASSES = 4_096


class Supply(Enum):
    """What there is beyond the labels that have been added."""

    MORE = joining.MORE
    ENDED = joining.ENDED  # nothing, for now
    UNAVAILABLE = joining.UNAVAILABLE  # nobody knows, so nothing is settled


class Taken(NamedTuple):
    columns: Columns  # the events, without the target and with `added`
    added: dict[str, Values]  # numbers with NaN where missing, or text with None
    numbers: NDArray[np.int64]  # each row's, among the joined events; -1 for one that will never be learned
    settled_before: NDArray[np.int64]  # for each row: the events numbered below this were settled when it came


class Released(NamedTuple):
    first: int  # its number
    labels: list[Label | None]  # None for an event that is not to be learned


class Join:
    """It holds no records, only their numbers. Whoever drives it keeps each record until its number is released."""

    def __init__(self, settings: ModelSettings, rules: int | None = None, stored: Stored | None = None) -> None:
        if settings.label_wait is None:
            raise SettingsError("Labels are joined to events only if label_wait is set. Set it, such as 7d.")
        self.settings = settings
        self._reader = Reader(settings, stored.known if stored else Known(rules or newest_rules()))
        self._terms = terms_for(settings, self._reader.default_label())
        self._tables = stored.tables if stored else new_tables(len(settings.entities), self._terms.default)
        self.first_unreleased = stored.released if stored else 0
        self._most_classes = _FEW_CLASSES

    def add_labels(self, labels: Columns, stamps: Stamps = None) -> dict[int, RecordError]:
        """Each takes effect when the events reach its time. Returns the unusable ones, by row."""
        usable, rejected = self._reader.labels(labels, stamps)
        state = self._tables.state[0]
        usable["order"] = state["labels_read"] + np.arange(len(usable))
        state["labels_read"] += len(usable)
        state["labels"][LABELS.index("unusable")] += len(rejected)
        state["labels_without_time"] += usable["timeless"].sum()
        if self._terms.classifies and np.isnan(state["reference"]) and len(usable):
            state["reference"] = usable["label"][0]
            state["inverted"] = self._reader.known.classes[state["reference"]][0].lower() in _NEGATIVE
        inbox, state["inbox_taken"] = self._tables.inbox[state["inbox_taken"] :], 0
        self._tables = self._tables._replace(inbox=np.concatenate([inbox, usable]))
        return rejected

    def take(self, events: Columns, supply: Callable[[], Supply], stamps: Stamps = None) -> Taken:
        """`supply` is called whenever more labels are wanted. It adds some, or says why it cannot."""
        self._forget_unused_classes()
        arrays, added = self._reader.events(events, stamps, learning=True)
        tables = with_room_for_entities(self._tables, arrays.entity_keys.size, self._terms.most_entities)
        self._tables = tables._replace(waiting=with_room(tables.waiting, events.size, self._first_kept))
        self._run(arrays, supply)
        added |= self._reader.features(arrays)
        return Taken(self._reader.with_features(events, added), added, arrays.numbers, arrays.settled_before)

    def catch_up(self, supply: Callable[[], Supply]) -> None:
        """While no event comes: take the labels that are due, and settle what had to wait for them."""
        self.take(Columns(0, {}), supply)

    def peek(self, events: Columns) -> Columns:
        """Each event with the features that it would have if it came next. Nothing is changed."""
        arrays, added = self._reader.events(events, None, learning=False)
        joining.peek_at_events(self._tables, self._terms, arrays)
        return self._reader.with_features(events, added | self._reader.features(arrays))

    def release(self, most: int) -> Released:
        """The oldest settled events, each once."""
        first, count = self.first_unreleased, min(most, self.releasable)
        start = first - self._span["base"]
        held = self._tables.waiting.entries["label"][start : start + count]
        self.first_unreleased += count
        if self._terms.classifies:
            classes = self._reader.known.classes
            return Released(first, [classes[code][1] if isfinite(code) else None for code in held.tolist()])
        return Released(first, [number if isfinite(number) else None for number in held.tolist()])

    @property
    def releasable(self) -> int:
        return max(int(self._span["settled"]) - self.first_unreleased, 0)

    @property
    def labels_ahead(self) -> int:
        """Those that have been added, and whose time has not come."""
        state = self._tables.state[0]
        return int(state["coming"] + len(self._tables.inbox) - state["inbox_taken"])

    @property
    def next_number(self) -> int:
        return int(self._span["end"])

    def counts(self) -> Counts:
        state, span, early = self._tables.state[0], self._span, self._tables.early
        times = self._tables.waiting.entries["time"][span["settled"] - span["base"] : span["end"] - span["base"]]
        early_labels = early.span[0]["end"] - state["labels"][[LABELS.index("early"), LABELS.index("no_event")]].sum()
        return Counts(
            events=dict(zip(EVENTS, state["events"].tolist(), strict=True)),
            odd_times=dict(zip(ODD_TIMES, state["odd_times"].tolist(), strict=True)),
            settled=dict(zip(SETTLED, state["settled"].tolist(), strict=True)),
            labels=dict(zip(LABELS, state["labels"].tolist(), strict=True)),
            labels_without_time=int(state["labels_without_time"]),
            lateness=state["lateness"].copy(),
            lateness_seconds=float(state["lateness_seconds"]),
            waiting=len(times),
            overdue=bisect_left(times, state["due"] - self._terms.wait),
            labels_stopped=labels_have_stopped(self._tables),
            clock=int(state["clock"]) / 1000 if state["started"] else None,
            entities=int(state["entities"]) - 1,
            entities_forgotten=int(state["forgotten"]),
            entity_bytes=int(state["entities"]) * BYTES_PER_ENTITY,
            labels_unclaimed=int(early_labels),
        )

    # Storing

    def to_bytes(self) -> bytes:
        return write_join(Stored(self._tables, self._reader.known, self.first_unreleased), self._first_kept)

    @classmethod
    def from_bytes(cls, data: bytes, settings: ModelSettings) -> Self:
        most_entities = terms_for(settings, np.nan).most_entities
        return cls(settings, stored=read_join(data, len(settings.entities), most_entities))

    def store_in(self, forest: Ensemble) -> None:
        forest.contents.extra[JOIN_KEY] = self.to_bytes()

    @classmethod
    def of(cls, forest: Ensemble) -> Self:
        """The join of a model file. Its waiting events still take labels, but their records are gone."""
        if (data := forest.contents.extra.get(JOIN_KEY)) is None:
            join = cls(forest.settings, forest.contents.record_rules)
            join._reader.known.notations.update(forest.contents.field_notations)
            return join
        join = cls.from_bytes(data, forest.settings)
        join.first_unreleased = join.next_number
        return join

    def _run(self, events: Events, supply: Callable[[], Supply]) -> None:
        row, supplied = 0, Supply.MORE
        while True:
            row, need = joining.join_events(self._tables, self._terms, events, row, supplied.value)
            if need == joining.DONE:
                return
            if need == joining.NEEDS_LABELS:
                supplied = supply()
            else:
                early = self._tables.early
                self._tables = self._tables._replace(early=with_room(early, 1, early.span[0]["settled"]))

    @property
    def _span(self) -> Records:
        span: Records = self._tables.waiting.span[0]
        return span

    @property
    def _first_kept(self) -> int:
        return min(self.first_unreleased, int(self._span["settled"]) - REMEMBERED)

    def _forget_unused_classes(self) -> None:
        """So that a flood of junk labels leaves nothing behind."""
        tables, known = self._tables, self._reader.known
        if len(known.classes) > self._most_classes:
            held = (tables.waiting.entries, tables.early.entries, tables.coming, tables.inbox)
            used = {self._terms.default, *np.unique(tables.entities["last_label"]).tolist()}
            used.update(*(np.unique(each["label"]).tolist() for each in held))
            known.classes = {code: both for code, both in known.classes.items() if code in used}
            self._most_classes = 2 * len(known.classes) + _FEW_CLASSES


@cache
def warm_up_join() -> None:
    """Compile or load the join's kernels, so that no event has to wait for them."""
    join = Join(ModelSettings(target="y", task="regression", label_wait="1s", entities=("who",)))
    events = Columns(1, {"id": [1], "who": [1]})
    join.take(events, lambda: Supply.ENDED)
    join.peek(events)
    join.counts()
