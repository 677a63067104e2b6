"""How far the latest values of a stream lie from its past, without labels and in fixed memory.

Recent is the latest 1,000 values. The past is a sample of 2,000 with a mean age of 6 hours or 50,000 values, whichever
is longer. Dates, counters and clocks move by nature, so they have no shift.
"""

import numpy as np
from numpy.typing import NDArray

RECENT_VALUES = 1_000
PAST_VALUES = 2_000
FEWEST_VALUES = 300  # with fewer, chance alone looks like a shift
# The past fades with this mean age, in time or in values, whichever is longer. So a shift stays in view for hours
# on a fast stream, and for many windows on a slow one.
MEMORY_SECONDS = 6 * 3600
MEMORY_VALUES = 50_000
RARE_CATEGORY = 10  # those seen fewer times are pooled, or a field of ids would always have moved
# A move is tiny within any of these shares of the past's values. The last two serve where most values are equal.
TINY_OF_MIDDLE_HALF, TINY_OF_RANGE, TINY_OF_SIZE = 1e-2, 1e-4, 1e-5

Values = NDArray[np.float64]


class Window:
    """The latest values."""

    def __init__(self) -> None:
        self.values: Values = np.empty(0)

    def add(self, values: NDArray[np.float64 | np.bool_]) -> Values:
        """Returns the values that have dropped out."""
        joined = np.concatenate((self.values, values), dtype=np.float64)
        self.values = joined[-RECENT_VALUES:].copy()
        return joined[:-RECENT_VALUES]


class Shift:
    """Compares a window with a random sample of what came before it."""

    def __init__(self, categorical: bool) -> None:
        self._distance = _category_distance if categorical else _number_distance
        self._recent = Window()
        self._past: Values = np.empty(0)
        self._seen = 0
        self._start = self._latest = 0.0
        self._random = np.random.default_rng(0)

    def add(self, values: Values, now: float) -> None:
        """`values` holds no NaN. Categories are numbers that stand for them. `now` is in seconds."""
        if not len(values):
            return
        if not self._seen:
            self._start = self._latest = now
        self._seen += len(values)
        opening = max(0, RECENT_VALUES - len(self._past))  # the first values go straight to the past
        leaving = np.concatenate((values[:opening], self._recent.add(values[opening:])))
        room = PAST_VALUES - len(self._past)
        self._past = np.concatenate((self._past, leaving[:room]))
        self._renew_past(leaving[room:], now)
        self._latest = now

    def distance(self) -> float | None:
        """From 0 (alike) to 1 (no overlap); None until there are enough values to tell."""
        if len(self._recent.values) < FEWEST_VALUES:
            return None
        return self._distance(self._past, self._recent.values)

    def _renew_past(self, values: Values, now: float) -> None:
        """Reservoir sampling that stops counting at the memory's length, and so fades from then on."""
        share = len(values) / min(self._seen, MEMORY_VALUES)
        if now > self._start:
            share = min(share, (now - self._latest) / min(now - self._start, MEMORY_SECONDS))
        places = np.flatnonzero(self._random.random(len(self._past)) < share)
        if len(places):
            self._past[places] = self._random.choice(values, len(places))


def _number_distance(past: Values, recent: Values) -> float:
    """The Kolmogorov-Smirnov statistic: the widest gap between the two cumulative distributions.

    A tiny move does not count. Where many values are equal, rounding alone would otherwise open a wide gap.
    """
    past, recent = np.sort(past), np.sort(recent)
    low, lower, middle, upper, high = past[(np.array([0.01, 0.25, 0.5, 0.75, 0.99]) * len(past)).astype(np.intp)]
    tiny = max(TINY_OF_MIDDLE_HALF * (upper - lower), TINY_OF_RANGE * (high - low), TINY_OF_SIZE * abs(middle))

    def lead(one: Values, other: Values) -> float:
        up_to = one.searchsorted(one, side="right") / len(one)
        return float((up_to - other.searchsorted(one + tiny, side="right") / len(other)).max())

    return max(lead(past, recent), lead(recent, past), 0.0)


def _category_distance(past: Values, recent: Values) -> float:
    """Total variation distance, less what two samples of one distribution would show."""
    _, codes, totals = np.unique(np.concatenate((past, recent)), return_inverse=True, return_counts=True)
    codes = np.where(totals[codes] < RARE_CATEGORY, len(totals), codes)
    before, now, pooled = (
        np.bincount(part, minlength=len(totals) + 1) / len(part)
        for part in (codes[: len(past)], codes[len(past) :], codes)
    )
    # By chance each share differs by a normal variable, whose mean size is its deviation times sqrt(2 / pi).
    chance = np.sqrt(2 / np.pi * pooled * (1 - pooled) * (1 / len(past) + 1 / len(recent))).sum() / 2
    return float(max(0.0, (np.abs(before - now).sum() / 2 - chance) / (1 - chance)))
