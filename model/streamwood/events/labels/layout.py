"""The label join's state, as its kernels work on it. The arrays are stored as they are, so a change is a new format."""

from typing import NamedTuple

import numpy as np

from streamwood.events.arrays import Index, Keys, Records, Updates
from streamwood.events.counts import DELAY_BUCKETS, EVENTS, LABELS, LATENESS_BOUNDS, SETTLED, UNKNOWN_BECAUSE

# A joined event; or a label that waits for its event.
ENTRY = np.dtype(
    [
        ("key", "<u8"),
        ("number", "<i8"),
        ("time", "<i8"),
        ("label", "<f8"),  # NaN until one comes
        ("told", "<i8"),  # when its entities first heard of that; NO_TIME while it is kept back from them
        ("stands_for", "<f4"),  # how many events, if others were thinned out
        ("weight", "<f4"),  # 0 if the caller blocks it; if it is let through, how many such events it stands for
        ("risk", "u1"),  # the predicted chance of a label other than the default, in RISK_STEPS; 0 if there was none
        ("status", "u1"),
    ]
)
RISK_STEPS = 200
# LEARNED is before the end of its wait; LABELLED and DEFAULTED are at its end. A GONE entry is as good as deleted.
WAITING, LEARNED, LABELLED, DEFAULTED, CLOSED, GONE = range(6)

# Positions in a queue. All the entries before one have had that done to them.
CURSORS = ("retired", "told", "released", "settled", "decided", "vetted", "claimed", "end")
SPAN = np.dtype([(name, "<i8") for name in (*CURSORS, "next_number", "oldest_number", "waiting", "learned")])

# An entry among the waiting events. This, and what follows up to FETCHED, is not stored as it is.
ROW_BYTES = 64
ROW = np.dtype(
    [
        *ENTRY.descr,
        ("is_changed", "?"),  # since it was last in a segment
        ("has_later", "?"),  # its id has come again, so the index no longer leads here
        ("spare", "<u4"),
        ("earlier", "<i8"),  # the position of the last row before it with the same id, or NONE
    ]
)
# Consecutive rows, and after them their entities' keys.
GROUPS = 64  # of rows in a frame
FRAME = np.dtype(
    [
        ("start", "<i8"),  # in bytes
        ("changed_groups", "<i8"),  # a bit for each that may have a changed row
        ("fields", "<i4"),
        ("is_resident", "?"),
    ],
    align=True,
)
RESIDENT_FRAMES = 128  # whose pages may count as this process's memory
MARKS = np.dtype(
    [
        *((name, "<i8") for name in ("expired", "first", "stored")),  # positions: see `waiting_queue`
        ("cut", "<i8"),  # the rows before this position have been in a segment,
        ("changed", "<i8"),  # and so many of them have changed since
        ("gone", "<i8"),  # rows from `first` on
        ("shift", "<i8"),  # a frame has two to this power of rows
        ("address", "<i8"),  # of the mapped file; 0 while there is none
        ("resident", "<i8", (RESIDENT_FRAMES, 3)),  # a ring: a position in each frame, and its first and last bytes
        ("turn", "<i8"),
    ]
)
# A hash table and a ring in one: `newest` goes by a key's bucket, and the others by a row's position.
RECENT = np.dtype([("newest", "<i8"), ("key", "<u8"), ("chain", "<i8")])
FETCHED = np.dtype([("key", "<u8"), ("position", "<i8")])

# An event that is to be learned.
OUTCOME = np.dtype(
    [
        ("number", "<i8"),
        ("key", "<u8"),
        ("label", "<f8"),
        ("weight", "<f8"),
        ("told", "<i8"),
        ("delay", "<i8"),  # the usual one, in events learned; 0 in most outcomes
        ("row", "<i8"),  # it was known just before this row of its batch
    ]
)

SILENCES = 512  # that are remembered
SILENCE = np.dtype([("start", "<i8"), ("end", "<i8"), ("usual_gap", "<f8"), ("verdict", "u1")])
FEED = np.dtype(
    [
        ("labels", "<i8"),  # the first ones of their events, in time
        ("first", "<i8"),  # the earliest one's time
        ("reached", "<i8"),  # the latest one's `earliest`,
        ("latest", "<i8"),  # and its `time`
        ("usual_gap", "<f8"),
        ("first_gap", "<f8"),  # that, as it was after the very first labels,
        ("first_pace", "<f8"),  # and after a few more
        ("by_day", "?"),  # some label has had only a date
        ("broken", "?"),  # labels were lost after the latest
        ("disorder", "<f8"),  # how far behind `reached` a label may still come
        ("delays", "<f8", (3,)),  # their sum, and the sums of their squares and of their logarithms
        ("shortest_delay", "<i8"),
        ("began", "<i8"),  # the time of the first events
        ("usual_delay", "<i8"),  # 0 until it is known
        ("before_start", "<i8"),  # events that were too early for the feed
        ("silences", "<i8"),
    ]
)

MILESTONES = 40
RISK_BANDS = (2, 4, 10, 20, 30, 40, 50, 60, 70, 80, 100, 120, 140, 160, 180)  # where each starts, in RISK_STEPS
STATE = np.dtype(
    [
        ("moment", "<i8"),
        ("watermark", "<i8"),
        ("last_time", "<i8"),  # of the last event,
        ("steps_back", "<i8"),  # and a score of how often one has lately been far earlier than the one before
        ("predicted", "<i8"),  # the events numbered below this have their `risk` and `weight`
        ("forgotten_label", "<i8"),  # the latest time of a label that waited, and was let go for room
        ("need", "<f8"),  # the events that would wait, were there no limit
        ("least_share", "<f8"),  # that has lately been kept of them,
        ("least_share_at", "<i8"),  # and when
        ("silence_scores", "<f8", (len(RISK_BANDS),)),  # of the events of at least each risk
        ("silent_runs", "<f8", (len(RISK_BANDS),)),  # the same for each band alone, since its last label
        ("last_labelled", "<i8", (len(RISK_BANDS),)),  # the number of such an event, of at least each risk
        ("blocked_from", "<i8"),  # in RISK_STEPS; 0 if events of every risk get their labels
        ("suspicion", "<f8"),  # the highest score
        ("learned", "<i8"),  # outcomes
        ("milestones", "<i8", (MILESTONES, 2)),  # for each power of two, when the last two multiples of it were known
        ("log_delay", "<f8"),  # a running quantile
        ("delays_noted", "<i8"),
        # How far the batch in hand has come
        ("labels_taken", "<i8"),
        ("updates", "<i8"),
        ("outcomes", "<i8"),
        # What `Counts` reports
        ("events", "<i8", (len(EVENTS),)),
        ("future", "<i8"),
        ("settled", "<i8", (len(SETTLED),)),
        ("unknown", "<i8", (len(UNKNOWN_BECAUSE),)),
        ("labels", "<i8", (len(LABELS),)),
        ("labels_without_time", "<i8"),
        ("lost", "<i8"),
        ("lateness", "<i8", (len(LATENESS_BOUNDS) + 1,)),
        ("lateness_seconds", "<f8"),
        ("delays", "<i8", (DELAY_BUCKETS,)),
    ]
)


class EarlyLabels(NamedTuple):
    """The labels that came early, in that order, found by key."""

    span: Records
    entries: Records
    by_key: Index


class Waiting(NamedTuple):
    """The joined events. Their entities' keys are handed back with each label, and never looked at."""

    span: Records
    marks: Records
    frames: Records  # a ring, by a frame's number
    rows: Records  # the memory of all the frames,
    words: Keys  # and the same as keys
    recent: Records
    fetched: Records  # the stored ids that the batch in hand asks for, in order


class JoinConfig(NamedTuple):
    """What the settings come to."""

    wait: int
    slack: int  # a length of time that is too short to matter
    most_waiting: int
    default: float  # NaN without one
    caller_blocks: bool  # the user has said so, with `let_through`
    watches_blocking: bool


class Tables(NamedTuple):
    state: Records
    waiting: Waiting
    early: EarlyLabels
    feed: Records
    silences: Records
    # Room for what a batch brings about
    updates: Updates
    outcomes: Records
