"""Event time: events and labels are merged into one ordered input. It knows nothing of features or of outcomes.

Each event gets a *moment*: it may know of what is earlier. The *watermark* is the time that the events as a whole have
reached. A few misdated events move neither, beyond their own moment.
"""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_int, kernel, step, subroutine
from streamwood.events.arrays import LABEL, Ordered, Record, Records
from streamwood.events.times import NO_TIME

FEW = 16  # records. So many in a row cannot move the watermark
FOLLOWERS = 4 * FEW  # the later events that are asked about one's time, where they are at hand
READ_AHEAD = 65_536  # labels. They are put in order this many at a time
ODD_TIMES = ("missing", "out_of_order")
_WINDOW = 2 * FEW + 1
_REACH = 4  # an even stream's newest time is two lower quartiles above its median; this allows twice that

STATE = np.dtype(
    [
        ("watermark", "<i8"),
        ("moment", "<i8"),  # of the last event
        ("label_watermark", "<i8"),  # the latest label that has been handed on
        ("events", "<i8"),  # that had a time
        ("recent", "<i8", (_WINDOW,)),
        ("odd_times", "<i8", (len(ODD_TIMES),)),
    ]
)

Times = NDArray[np.int64]
NO_FOLLOWERS: Times = np.zeros(0, np.int64)


class EventTime:
    """`slack` is a length of time that is too short to matter."""

    def __init__(self, slack: int, state: Records | None = None, ahead: Records | None = None) -> None:
        if state is None:
            state = np.zeros(1, STATE)
            state["watermark"] = state["moment"] = state["label_watermark"] = NO_TIME
        self._slack, self.state = slack, state
        self.ahead = np.zeros(0, LABEL) if ahead is None else ahead  # the reorder buffer: labels that are not due yet

    @property
    def watermark(self) -> int:
        return int(self.state[0]["watermark"])

    @property
    def moment(self) -> int:
        return int(self.state[0]["moment"])

    def add_labels(self, labels: Records) -> None:
        both = np.concatenate([self.ahead, labels])
        self.ahead = both[both["time"].argsort(kind="stable")]

    def order(
        self, times: Times, usable: NDArray[np.bool_], more_labels: Callable[[], bool], following: Times = NO_FOLLOWERS
    ) -> Ordered:
        """`more_labels` adds some, or says that there are none. `following` are the times of the next events."""
        believed = np.concatenate([np.where(usable, times, NO_TIME), following[:FOLLOWERS]])
        believed, refuted = _with_followers(believed, len(times))
        self._read_up_to(believed.max(initial=self.watermark), more_labels)
        own, moments, watermarks, labels_before = times.copy(), *np.empty((3, len(times)), np.int64)
        ordered = Ordered(own, moments, watermarks, labels_before, self.ahead)
        due = _order(self.state, self._slack, ordered, believed, refuted, usable)
        return ordered._replace(labels=self._hand_on(due))

    def watermarks(self, times: Times) -> Times:
        """After each of these events, were there no labels."""
        moments, watermarks, labels_before = np.empty((3, len(times)), np.int64)
        ordered = Ordered(times.copy(), moments, watermarks, labels_before, self.ahead[:0])
        nothing = np.zeros(len(times), np.bool_)
        _order(self.state, self._slack, ordered, times.copy(), nothing, nothing)
        return ordered.watermarks

    def labels_before(self, time: int, more_labels: Callable[[], bool]) -> Records:
        """For when no event comes."""
        self._read_up_to(time, more_labels)
        return self._hand_on(self._count_before(time))

    def _read_up_to(self, time: int, more_labels: Callable[[], bool]) -> None:
        while len(self.ahead) - self._count_before(time) < READ_AHEAD and more_labels():
            pass

    def _count_before(self, time: int) -> int:
        return bisect_left(self.ahead["time"], time)

    def _hand_on(self, count: int) -> Records:
        due, self.ahead = self.ahead[:count], self.ahead[count:]
        return due


def _with_followers(times: Times, size: int) -> tuple[Times, NDArray[np.bool_]]:
    believed, refuted = times[:size].copy(), np.zeros(size, np.bool_)
    if (times[1:] < times[:-1]).any():
        _refute(times, believed, refuted)
    return believed, refuted


@kernel
def _refute(times: Times, believed: Times, refuted: NDArray[np.bool_]) -> None:
    """An event that is later than most of its followers gets the earliest of their times.

    In a backlog the later labels are there to be read, so its own time would let them in.
    """
    for row in range(len(believed)):
        votes, earliest = 0, times[row]
        for time in times[row + 1 : row + 1 + FOLLOWERS]:
            if time != NO_TIME:
                votes += 1 if time < times[row] else -1
                earliest = min(earliest, time)
        if votes > 0:
            believed[row], refuted[row] = earliest, True


@kernel
def _order(
    states: Records,
    slack: int,
    ordered: Ordered,
    believed: Times,
    refuted: NDArray[np.bool_],
    usable: NDArray[np.bool_],
) -> int:
    """Returns how many labels are due."""
    state, labels, due = states[0], ordered.labels, 0
    for row in range(len(believed)):
        time = believed[row]
        if time != NO_TIME:
            state["odd_times"][1] += ordered.times[row] < state["watermark"]
            time = max(time, min(state["moment"], state["watermark"])) if refuted[row] else time
            _follow(state, slack, time)
            state["moment"] = max(time, state["watermark"] - slack)
        elif usable[row]:
            state["odd_times"][0] += 1
            ordered.times[row] = state["moment"] = state["watermark"]
        while usable[row] and due < len(labels) and labels[due]["time"] < state["moment"]:
            state["label_watermark"] = max(state["label_watermark"], labels[due]["time"])
            due += 1
        ordered.moments[row], ordered.watermarks[row] = state["moment"], state["watermark"]
        ordered.labels_before[row] = due
    return due


@step
def _follow(state: Record, slack: int, time: int) -> None:
    """The watermark follows a time that is in step with the recent ones, and otherwise their median."""
    state["recent"][state["events"] % _WINDOW] = time
    state["events"] += 1
    if abs(time - state["watermark"]) <= slack:
        state["watermark"] = max(state["watermark"], time)
        return
    size = min(state["events"], _WINDOW)
    median = _ranked(state["recent"], size, size // 2)
    latest = median + max(_REACH * (median - _ranked(state["recent"], size, size // 4)), slack)  # that is in step
    if time > state["watermark"]:
        state["watermark"] = max(state["watermark"], time if time <= latest else median)
    elif state["watermark"] > latest and median >= state["label_watermark"]:
        state["watermark"] = median  # it had leapt wrongly. If labels had followed it, these would be a backfill


@subroutine
def _ranked(times: Times, size: int, rank: int) -> int:
    for time in times[:size]:
        earlier = equal = 0
        for other in times[:size]:
            earlier, equal = earlier + (other < time), equal + (other == time)
        if earlier <= rank < earlier + equal:
            return as_int(time)
    return NO_TIME
