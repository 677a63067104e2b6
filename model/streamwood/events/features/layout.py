"""The feature store's state: an array for each aggregate, with a row for each entity. A change is a new format."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.events.arrays import Index, Keys, Records
from streamwood.events.decoder import AMOUNTS
from streamwood.events.times import NO_TIME

OVERALL, BLANK, FIRST_ENTITY = range(3)  # the rows of the entity that every event has, and of one that is new
HABITS = 2  # the longest half-lives, at which amounts are remembered. At the others, unlabelled events are counted

LAST_EVENT = np.dtype([("time", "<i8"), ("gap", "<f4")])  # the gap is in seconds, since the event before
LAST_LABEL = np.dtype(
    [
        ("time", "<i8"),
        ("changed", "<i8"),  # when a label last differed from the one before
        ("label", "<f8"),
        ("recent", "<f4"),  # the mean of the last few
    ]
)
STATE = np.dtype(
    [
        ("rows", "<i8"),
        ("hand", "<i8"),  # the row that was last looked at for forgetting
        ("forgotten", "<i8"),
        ("pending", "<i8"),  # events of the present moment, which count only once it has passed
        ("moment", "<i8"),
        ("reference", "<f8"),  # the class that rates are about,
        ("inverted", "?"),  # or the one that they are not about
        ("labels", "<i8"),
        ("lowest", "<f8"),
        ("highest", "<f8"),
    ]
)

Sums = NDArray[np.float64]
Floats = NDArray[np.float32]


class Aggregates(NamedTuple):
    keys: Keys
    last_events: Records
    counts: Sums  # [rows, half-lives], as of the last event
    unlabelled: Floats  # [rows, half-lives but HABITS], as of the last event
    habits: Floats  # [rows, AMOUNTS, HABITS]
    last_labels: Records
    label_sums: Sums  # [rows, half-lives], as of the last label
    label_counts: Sums

    @classmethod
    def blank(cls, rows: int, half_lives: int) -> "Aggregates":
        return cls(
            keys=np.zeros(rows, np.uint64),
            last_events=np.array([(NO_TIME, np.nan)] * rows, LAST_EVENT),
            counts=np.zeros((rows, half_lives)),
            unlabelled=np.zeros((rows, half_lives - HABITS), np.float32),
            habits=np.full((rows, AMOUNTS, HABITS), np.nan, np.float32),
            last_labels=np.array([(NO_TIME, NO_TIME, np.nan, np.nan)] * rows, LAST_LABEL),
            label_sums=np.zeros((rows, half_lives)),
            label_counts=np.zeros((rows, half_lives)),
        )

    def each(self, change: Callable[[Records], Records]) -> "Aggregates":
        return Aggregates(*map(change, self))


class StoreConfig(NamedTuple):
    rates: Sums  # halvings per millisecond, shortest half-life first
    slack: int  # a row that is further than this ahead of an event was put there by a misdated one
    most_rows: int
    classifies: bool


class EntityTable(NamedTuple):
    state: Records
    rows: Aggregates
    by_key: Index
    pending_keys: Keys  # [events, entity fields]
    pending_amounts: Sums  # [events, AMOUNTS]
