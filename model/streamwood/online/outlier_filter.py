"""Keeping wild targets out of a regression, while still following a real change of level.

A target is wild if it lies outside the range of those learned by many times that range. It is refused, unless such
targets keep coming. If they have taken over, the level has moved, and the trees start again from there.

A burst of under 500 outliers is refused. If they go on and have taken over, the level has moved, and the trees start
again. If they go on among ordinary targets, at over one in sixteen, or the level moves a third time, they are real and
the range widens. The first 32 different targets are learned whatever they are, and the trees start again once later
ones show them up.
"""

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel, step

PATIENCE = 500  # wild targets
_FORGIVEN = 1 / 8_192  # of the count of those, at each record: one in sixteen is enough to reach PATIENCE
_LATELY = 64  # records
_SETTLING = 32  # changes of the target, before which the range means too little to refuse any
_FIRST_CHECK, _LAST_CHECK = 16, 256  # and between which it is checked for wild targets that came before it was known
_MOVES = 2  # away and back. Levels that alternate more often are both real
_MOVES_FORGOTTEN = 100_000  # changes of the target
_BULK = 0.94  # of a file's targets, which are never wild

OUTLIER_FILTER = np.dtype(
    [
        ("low", "<f8"),  # the range of the targets learned at this level
        ("high", "<f8"),
        ("part_low", "<f8"),  # and of those since the last check
        ("part_high", "<f8"),
        ("last", "<f8"),
        ("changes", "<f8"),  # a target that repeats the last says nothing about the range
        ("wild", "<f8"),  # a decayed count
        ("wild_lately", "<f8"),  # a share
        ("moves", "<f8"),
    ]
)


def new_outlier_filter() -> NDArray[np.void]:
    return np.zeros(1, OUTLIER_FILTER)


def filter_around(targets: NDArray[np.float64], reach: float) -> NDArray[np.void] | None:
    """For a whole file: the range grows from the bulk of the targets outwards, up to the first that is wild."""
    ordered, distinct, bounds = np.sort(targets), np.unique(targets), new_outlier_filter()
    if len(distinct) < _SETTLING:
        return None
    tail = int(len(ordered) * (1 - _BULK) / 2)
    low, high = ordered[tail], ordered[-1 - tail]
    # A few values say too little about the range, however often each comes.
    first, last = np.searchsorted(distinct, [low, high]).tolist()
    lacking = max(_SETTLING // 2 - (last - first), 0)
    first, last = max(first - lacking, 0), min(last + lacking, len(distinct) - 1)
    while True:
        low, high = distinct[first], distinct[last]
        first = int(np.searchsorted(distinct, low - reach * (high - low)))
        last = int(np.searchsorted(distinct, high + reach * (high - low), side="right")) - 1
        if (low, high) == (distinct[first], distinct[last]):
            bounds["low"], bounds["high"], bounds["last"], bounds["changes"] = low, high, high, _LAST_CHECK
            return bounds


@kernel
def screen(
    filters: NDArray[np.void], targets: NDArray[np.float64], reach: float, outlying: NDArray[np.bool_]
) -> tuple[int, bool]:
    """Mark the wild targets, up to one at which the trees must start again. Returns how many came before, and if so."""
    bounds = filters[0]
    for row in range(len(targets)):
        target, margin = targets[row], reach * (bounds["high"] - bounds["low"])
        outside = bounds["changes"] >= _SETTLING and not bounds["low"] - margin <= target <= bounds["high"] + margin
        outlying[row] = outside and bounds["wild"] < PATIENCE
        moved = outside and not outlying[row] and bounds["wild_lately"] > 0.5 and bounds["moves"] < _MOVES
        if moved or _began_with_outliers(bounds, reach):
            bounds["moves"] += moved
            bounds["changes"] = bounds["wild"] = bounds["wild_lately"] = 0.0
            return row, True
        bounds["wild"] = 0.0 if outside and not outlying[row] else bounds["wild"] * (1 - _FORGIVEN) + outside
        bounds["wild_lately"] += (outside - bounds["wild_lately"]) / _LATELY
        if not outlying[row] and (target != bounds["last"] or not bounds["changes"]):
            _take_in(bounds, target)
    return len(targets), False


@step
def _at_check(bounds: np.void) -> bool:
    changes = int(bounds["changes"])
    return changes <= _LAST_CHECK and changes & (changes - 1) == 0


@step
def _began_with_outliers(bounds: np.void, reach: float) -> bool:
    """Whether the first targets lay far outside the range of the later half."""
    if bounds["changes"] < _FIRST_CHECK or not _at_check(bounds) or bounds["part_high"] == bounds["part_low"]:
        return False
    return bool(bounds["high"] - bounds["low"] > (1 + reach) * (bounds["part_high"] - bounds["part_low"]))


@step
def _take_in(bounds: np.void, target: float) -> None:
    if not bounds["changes"]:
        bounds["low"] = bounds["high"] = target
    if _at_check(bounds):
        bounds["part_low"] = bounds["part_high"] = target
    bounds["low"], bounds["high"] = min(bounds["low"], target), max(bounds["high"], target)
    bounds["part_low"], bounds["part_high"] = min(bounds["part_low"], target), max(bounds["part_high"], target)
    bounds["last"] = target
    bounds["changes"] += 1
    if bounds["changes"] == _MOVES_FORGOTTEN:
        bounds["moves"] = 0.0
