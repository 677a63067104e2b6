"""What became of each event and each label. docs/events.md gives the rules."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.durations import SECOND, rounded

# Each event is counted once as it comes,
EVENTS = ("joined", "repeated", "no_id", "unusable", "backfill")
# and also here, if its time cannot be taken as it stands.
ODD_TIMES = ("missing", "out_of_order", "future")
# Each joined event is counted once more when it stops waiting. It is "dropped" if too many wait.
SETTLED = ("labelled", "default", "unlabelled", "dropped", "unknown")
UNKNOWN_BECAUSE = ("declared", "blocked", "outage", "misdated")
# Each label is counted once. The first four are those that found their event in time.
LABELS = ("matched", "early", "repeated", "corrected", "late", "no_event", "unusable", "dropped")
LABELS_IN_TIME = LABELS[:4]
# Each row of a table or a stream is counted once. The last three are refused.
SOURCE_ROWS = ("taken", "deleted", "repeated", "outdated", "no_key", "no_time", "unusable")
LATENESS_BOUNDS = (0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0, 1.1, 1.25, 1.5, 2.0)  # as shares of label_wait
DELAYS_PER_DOUBLING, DELAY_BUCKETS = 8, 240  # from a second up
WORRYING_SHARE = 0.01  # of the labels, or of the events


class SourceCounts(NamedTuple):
    """Of a table or a stream."""

    rows: dict[str, int]  # by SOURCE_ROWS
    asked: int = 0  # look-ups: one for each event, or each item of its array, that has the field
    matched: int = 0  # of those, how many found rows
    events_without_key: int = 0
    forgotten: int = 0  # entries that had to go for room
    ahead: int = 0  # rows that have been read, and are dated after the events so far
    size_bytes: int = 0
    latest: float | None = None  # the time of the latest row that has taken effect, in seconds since 1970
    stopped: bool = False  # a stream has been silent for far longer than ever before, while the events went on
    fields_left_out: tuple[str, ...] = ()  # some of those that are past the limit on a source's width

    def since(self, before: "SourceCounts | None") -> "SourceCounts":
        if before is None:
            return self
        counters = ("asked", "matched", "events_without_key", "forgotten")
        gained: dict[str, Any] = {name: getattr(self, name) - getattr(before, name) for name in counters}
        return self._replace(rows={case: count - before.rows[case] for case, count in self.rows.items()}, **gained)


class Counts(NamedTuple):
    """Since the join began. They are stored with it."""

    events: dict[str, int]
    odd_times: dict[str, int]
    settled: dict[str, int]
    unknown: dict[str, int]  # the settled events whose outcome is unknown, by the reason
    labels: dict[str, int]
    without_entity: dict[str, int]  # events, by the entity field that they lack
    lateness: NDArray[np.int64]  # of first and late labels: up to each of LATENESS_BOUNDS, then over the last
    delays: NDArray[np.int64]  # of the same labels, on a scale that does not depend on the wait
    lateness_seconds: float = 0.0  # their sum
    labels_without_time: int = 0
    labels_unclaimed: int = 0  # they wait for their event, and will be counted as "early" or "no_event"
    waiting: int = 0
    overdue: int = 0  # of those, how many are past their wait, and held since the labels have stopped
    lost: int = 0  # outcomes that were not learned, since their events' records were gone
    not_as_inserted: int = 0  # rows of a table that were not joined, since they may have been updated unseen
    labels_stopped: bool = False  # silent for far longer than their pace explains
    blocked_from: float | None = None  # events with this probability or more have stopped getting labels
    watermark: float | None = None  # in seconds since 1970
    entities: int = 0
    entities_forgotten: int = 0
    entity_bytes: int = 0
    sources: Mapping[str, SourceCounts] = MappingProxyType({})

    @classmethod
    def nothing(cls) -> "Counts":
        cases = (dict.fromkeys(names, 0) for names in (EVENTS, ODD_TIMES, SETTLED, UNKNOWN_BECAUSE, LABELS, ()))
        events, odd_times, settled, unknown, labels, without_entity = cases
        histograms = np.zeros(len(LATENESS_BOUNDS) + 1, np.int64), np.zeros(DELAY_BUCKETS, np.int64)
        return cls(events, odd_times, settled, unknown, labels, without_entity, *histograms)

    def since(self, before: "Counts") -> "Counts":
        """The counters less what they were then. The gauges stay."""
        gained: dict[str, Any] = {}
        for name in _COUNTERS:
            now, then = getattr(self, name), getattr(before, name)
            by_case = isinstance(now, dict)
            gained[name] = {case: now[case] - then.get(case, 0) for case in now} if by_case else now - then
        sources = {name: own.since(before.sources.get(name)) for name, own in self.sources.items()}
        return self._replace(**gained, sources=sources)

    def ample_wait(self) -> str:
        """A wait that would have held all but WORRYING_SHARE of the labels that found their event."""
        bucket = self.delays.cumsum().searchsorted((1 - WORRYING_SHARE) * self.delays.sum())
        return rounded(SECOND * 2 ** ((int(bucket) + 1) / DELAYS_PER_DOUBLING), up=True)[1]


_COUNTERS = (
    *("events", "odd_times", "settled", "unknown", "labels", "without_entity", "lateness", "delays"),
    *("lateness_seconds", "labels_without_time", "lost", "not_as_inserted", "entities_forgotten"),
)
