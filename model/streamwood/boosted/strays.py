"""Targets that lie far from the rest for a short while only. Under a squared loss they would outweigh all others."""

import numpy as np
from numpy.typing import NDArray

_PARTS = 16
_BURST_PARTS = 2  # a burst touches no more than these, whereas a heavy tail shows in most


def within_reach(targets: NDArray[np.float64]) -> NDArray[np.intp]:
    """The rows, but for those that miss the usual range by more than its width. Targets are in order of arrival."""
    if len(targets) >= 4 * _PARTS:
        starts = np.arange(_PARTS) * len(targets) // _PARTS
        low = np.sort(np.minimum.reduceat(targets, starts))[_BURST_PARTS]
        high = np.sort(np.maximum.reduceat(targets, starts))[-1 - _BURST_PARTS]
        if low < high:
            return np.flatnonzero((targets >= low - (high - low)) & (targets <= high + (high - low)))
    return np.arange(len(targets))
