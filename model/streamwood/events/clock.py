"""The join's clock: the latest time of an event that can be believed."""

from streamwood.compiled import step, subroutine
from streamwood.events.counts import ODD_TIMES
from streamwood.events.layout import LEAP_RUN, Queue, Record, Terms
from streamwood.events.times import NO_TIME

_MISSING, _OUT_OF_ORDER, _FUTURE = map(ODD_TIMES.index, ("missing", "out_of_order", "future"))
_LEAST_BEHIND = 8  # events in a row that it takes to undo a leap


@step
def tick(state: Record, waiting: Queue, terms: Terms, time: int) -> None:
    """Take in the time of the next event. That event then has the clock's time."""
    if time == NO_TIME:
        state["odd_times"][_MISSING] += 1
    elif not state["started"]:
        # No label is due yet: were this first time far ahead, it would use them all up.
        state["started"], state["clock"] = True, time
        _restamp(waiting, waiting.span[0]["settled"], time)
    elif time > state["clock"] + terms.tolerance:
        _doubt(state, waiting, time)
    elif time < state["clock"] - terms.wait // 2:
        _fall_behind(state, waiting, time)
    else:
        state["odd_times"][_OUT_OF_ORDER] += time < state["clock"]
        state["since_leap"] = 1 if time > state["clock"] + terms.wait // 2 else state["since_leap"] + 1
        _set(state, max(time, state["clock"]))


@step
def _set(state: Record, time: int) -> None:
    state["was_due"] = min(state["due"], time)
    state["clock"], state["due"], state["ahead"], state["behind"] = time, time, 0, 0


@subroutine
def _doubt(state: Record, waiting: Queue, time: int) -> None:
    """A time far ahead is wrong, unless the next events agree. Then the stream has had a pause."""
    times = state["ahead_times"]
    times[state["ahead"]] = time
    state["ahead"] += 1
    if state["ahead"] < LEAP_RUN:
        state["odd_times"][_FUTURE] += 1
        return
    span, now = waiting.span[0], min(times[LEAP_RUN - 1], times[LEAP_RUN - 2])
    earliest = now
    for back in range(1, min(LEAP_RUN, span["end"] - span["settled"] + 1)):  # they get their own times after all
        earliest = min(earliest, times[LEAP_RUN - 1 - back])
        waiting.entries[span["end"] - span["base"] - back]["time"] = earliest
    state["since_leap"] = LEAP_RUN
    _set(state, now)


@subroutine
def _fall_behind(state: Record, waiting: Queue, time: int) -> None:
    """If more events disagree with the last leap than have agreed with it, it was wrong."""
    state["odd_times"][_OUT_OF_ORDER] += 1
    state["ahead"] = 0
    state["behind"] += 1
    if state["behind"] > max(_LEAST_BEHIND, state["since_leap"]):
        span = waiting.span[0]
        first = span["end"]
        while first > span["settled"] and waiting.entries[first - 1 - span["base"]]["time"] > time:
            first -= 1
        _restamp(waiting, first, time)
        state["since_leap"], state["latest_label"] = state["behind"], min(state["latest_label"], time)
        _set(state, time)


@subroutine
def _restamp(waiting: Queue, first: int, time: int) -> None:
    span = waiting.span[0]
    for number in range(first, span["end"]):
        waiting.entries[number - span["base"]]["time"] = time
