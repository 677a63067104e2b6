"""When a voter is copied, and which records the copy is judged on.

A label that comes `delay` records late belongs to a request which was answered that many records ago. So voters are
judged by an earlier copy of themselves, while that copy is from a half to one and a half times the delay old.
"""

from bisect import bisect_right
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_SHORTEST_LIFE = 96  # records, of a copy: making one costs as much as learning several
_YOUTH = 4  # while a model is young, the delay counts as at most this fraction of its records
_DELAY_PER_STRIDE = 1_024  # under a long delay, records are judged sparsely, so that a track spans several copies


class Period(NamedTuple):
    """The life of one copy, in records learned."""

    start: int
    stop: int
    delay: int

    def judged(self, start: int, stop: int) -> NDArray[np.intp]:
        """The records that are judged among these, counted from `start`."""
        first, stride = self.start + self.delay // 2, 1 + self.delay // _DELAY_PER_STRIDE
        first += -(-max(start - first, 0) // stride) * stride
        return np.arange(first, min(stop, self.stop), stride) - start


def period_at(records: int, delay: int) -> Period:
    periods = _first_periods(delay)
    if records < periods[-1].stop:
        return periods[bisect_right(periods, records, key=lambda period: period.start) - 1]
    life = periods[-1].stop - periods[-1].start
    start = records - (records - periods[-1].start) % life
    return Period(start, start + life, delay)


def judged_rows(records: int, rows: int, delay: int) -> NDArray[np.intp]:
    """Which of the next rows are judged, once `records` are learned."""
    if not delay:
        return np.arange(rows)
    parts, now = [np.empty(0, np.intp)], records
    while now < records + rows:
        period = period_at(now, delay)
        parts.append(period.judged(records, records + rows))
        now = period.stop
    return np.concatenate(parts)


@cache
def _first_periods(delay: int) -> list[Period]:
    periods = [Period(0, _SHORTEST_LIFE, 0)]
    while periods[-1].delay < delay:
        start = periods[-1].stop
        own = min(delay, start // _YOUTH)
        periods.append(Period(start, start + max(_SHORTEST_LIFE, 3 * own // 2), own))
    return periods
