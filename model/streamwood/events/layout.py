"""The join's state: the arrays that its kernels work on. They are stored as they are, so a change is a new format."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.events.counts import EVENTS, LABELS, LATENESS_BOUNDS, ODD_TIMES, SETTLED

HALF_LIVES = 4
HABITS = 2  # the longest half-lives, at which amounts are remembered
BACKLOGS = 2  # the shortest half-lives, at which the events that still lack a label are counted
AMOUNTS = 4  # numeric fields that are compared with an entity's habit
LEAP_RUN = 16  # events in a row that it takes to believe a time far ahead
NONE = -1  # no position in an array

# A waiting event; or a label that waits for its event.
ENTRY = np.dtype(
    [
        ("key", "<u8"),
        ("time", "<i8"),
        ("label", "<f8"),  # a number, or the code of a class; NaN until one comes
        ("counted", "<f4"),  # what the entities were told, so that a correction can take it back
        ("after", "<f4"),  # when they were told, in milliseconds after `time`
    ]
)
DROPPED = np.inf  # in place of a label

# Entries are numbered as they come. `base` is the number at the array's start.
SPAN = np.dtype([("base", "<i8"), ("settled", "<i8"), ("end", "<i8")])

# A label that has been read, and whose time has not come.
LABEL = np.dtype([("time", "<i8"), ("order", "<i8"), ("key", "<u8"), ("label", "<f8"), ("timeless", "?")])

ENTITY = np.dtype(
    [
        ("key", "<u8"),
        ("born", "<i8"),  # the number of its first event; an earlier event means the row's earlier holder
        ("seen", "<i8"),
        ("labelled", "<i8"),
        ("last_label", "<f8"),
        ("changed", "<i8"),  # when a label last differed from the one before
        ("counts", "<f8", (HALF_LIVES,)),  # as of `seen`
        ("label_sums", "<f8", (HALF_LIVES,)),  # as of `labelled`
        ("label_counts", "<f8", (HALF_LIVES,)),
        ("backlogs", "<f4", (BACKLOGS,)),  # as of `seen`
        ("habits", "<f4", (AMOUNTS * HABITS,)),
        ("recent", "<f4"),  # the mean of its last few labels
        ("gap", "<f4"),  # seconds between its last two events
    ]
)
OVERALL = 0  # the row of the entity that every event has

STATE = np.dtype(
    [
        # The clock
        ("clock", "<i8"),
        ("started", "?"),
        ("ticked", "?"),  # for the event in hand, which had to wait for labels or for room
        ("due", "<i8"),  # labels up to this time are known
        ("was_due", "<i8"),
        ("ahead", "<i8"),  # events in a row that were far ahead,
        ("ahead_times", "<i8", (LEAP_RUN,)),
        ("behind", "<i8"),  # or far behind
        ("since_leap", "<i8"),
        # The labels
        ("coming", "<i8"),
        ("inbox_taken", "<i8"),
        ("labels_read", "<i8"),
        ("labels_applied", "<i8"),
        ("latest_label", "<i8"),  # its time
        ("first_label_at", "<i8"),  # these three are in events
        ("last_label_at", "<i8"),
        ("longest_silence", "<i8"),
        ("held", "?"),  # labels have stopped or are behind, so their own time says what is settled
        ("reference", "<f8"),  # the class that rates are about,
        ("inverted", "?"),  # or the one that they are not about
        ("lowest", "<f8"),
        ("highest", "<f8"),
        # The entities
        ("entities", "<i8"),
        ("hand", "<i8"),
        ("forgotten", "<i8"),
        # What `Counts` reports
        ("events", "<i8", (len(EVENTS),)),
        ("odd_times", "<i8", (len(ODD_TIMES),)),
        ("settled", "<i8", (len(SETTLED),)),
        ("labels", "<i8", (len(LABELS),)),
        ("labels_without_time", "<i8"),
        ("lateness", "<i8", (len(LATENESS_BOUNDS) + 1,)),
        ("lateness_seconds", "<f8"),
    ]
)

Records = NDArray[Any]  # of one of the types above
Record = Any


class Queue(NamedTuple):
    """Entries in the order of their times, found by key."""

    span: Records
    entries: Records
    slots: NDArray[np.int32]  # [entries, entity fields]: the rows of each one's entities
    chain: NDArray[np.int32]  # the next older entry in the same bucket
    buckets: NDArray[np.int32]


class Index(NamedTuple):
    """The entities' rows, by key."""

    chain: NDArray[np.int32]  # the next row in the same bucket
    buckets: NDArray[np.int32]


class Terms(NamedTuple):
    """What the settings come to."""

    wait: int
    tolerance: int  # a time further ahead than this is not believed at once
    most_waiting: int
    most_entities: int
    classifies: bool
    default: float  # NaN without one
    rates: NDArray[np.float64]  # halvings per millisecond, shortest half-life first


class Tables(NamedTuple):
    state: Records
    waiting: Queue
    early: Queue
    coming: Records  # a heap
    inbox: Records  # labels on their way to the heap
    entities: Records
    entity_index: Index


class Events(NamedTuple):
    """A batch, and room for what the join makes of it."""

    usable: NDArray[np.bool_]
    keys: NDArray[np.uint64]
    times: NDArray[np.int64]
    entity_keys: NDArray[np.uint64]  # [rows, entity fields]
    amounts: NDArray[np.float64]  # [rows, AMOUNTS]
    features: NDArray[np.float64]  # [rows, entity fields + 1, features]
    numbers: NDArray[np.int64]
    settled_before: NDArray[np.int64]
    scratch: Records  # one entity
