"""Keeping wild targets out of a regression, while still following a real change of level.

A target is wild if it lies outside the range of those learned by many times that range. It is refused, unless such
targets keep coming. If they have taken over, the level has moved, and the trees start again from there.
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

FENCE = np.dtype(
    [
        ("low", "<f8"),  # the range of the targets learned at this level
        ("high", "<f8"),
        ("part_low", "<f8"),  # and of those since the last check
        ("part_high", "<f8"),
        ("last", "<f8"),
        ("changes", "<f8"),  # a target that repeats the last says nothing about the range
        ("wild", "<f8"),  # a fading count
        ("wild_lately", "<f8"),  # a share
        ("moves", "<f8"),
    ]
)


def new_fence() -> NDArray[np.void]:
    return np.zeros(1, FENCE)


def fence_around(targets: NDArray[np.float64], reach: float) -> NDArray[np.void] | None:
    """For a whole file: the range grows from the bulk of the targets outwards, up to the first that is wild."""
    ordered, distinct, fence = np.sort(targets), np.unique(targets), new_fence()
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
            fence["low"], fence["high"], fence["last"], fence["changes"] = low, high, high, _LAST_CHECK
            return fence


@kernel
def screen(
    fences: NDArray[np.void], targets: NDArray[np.float64], reach: float, wild: NDArray[np.bool_]
) -> tuple[int, bool]:
    """Mark the wild targets, up to one at which the trees must start again. Returns how many came before, and if so."""
    fence = fences[0]
    for row in range(len(targets)):
        target, margin = targets[row], reach * (fence["high"] - fence["low"])
        outside = fence["changes"] >= _SETTLING and not fence["low"] - margin <= target <= fence["high"] + margin
        wild[row] = outside and fence["wild"] < PATIENCE
        moved = outside and not wild[row] and fence["wild_lately"] > 0.5 and fence["moves"] < _MOVES
        if moved or _began_wild(fence, reach):
            fence["moves"] += moved
            fence["changes"] = fence["wild"] = fence["wild_lately"] = 0.0
            return row, True
        fence["wild"] = 0.0 if outside and not wild[row] else fence["wild"] * (1 - _FORGIVEN) + outside
        fence["wild_lately"] += (outside - fence["wild_lately"]) / _LATELY
        if not wild[row] and (target != fence["last"] or not fence["changes"]):
            _take_in(fence, target)
    return len(targets), False


@step
def _at_check(fence: np.void) -> bool:
    changes = int(fence["changes"])
    return changes <= _LAST_CHECK and changes & (changes - 1) == 0


@step
def _began_wild(fence: np.void, reach: float) -> bool:
    """Whether the first targets lay far outside the range of the later half."""
    if fence["changes"] < _FIRST_CHECK or not _at_check(fence) or fence["part_high"] == fence["part_low"]:
        return False
    return bool(fence["high"] - fence["low"] > (1 + reach) * (fence["part_high"] - fence["part_low"]))


@step
def _take_in(fence: np.void, target: float) -> None:
    if not fence["changes"]:
        fence["low"] = fence["high"] = target
    if _at_check(fence):
        fence["part_low"] = fence["part_high"] = target
    fence["low"], fence["high"] = min(fence["low"], target), max(fence["high"], target)
    fence["part_low"], fence["part_high"] = min(fence["part_low"], target), max(fence["part_high"], target)
    fence["last"] = target
    fence["changes"] += 1
    if fence["changes"] == _MOVES_FORGOTTEN:
        fence["moves"] = 0.0
