"""ADWIN (Bifet and Gavaldà, 2007) over errors that are 0 or 1.

The window is a list of buckets whose sizes double toward the past. Wherever the error rates on the two sides of a
bucket boundary differ by more than chance allows, the older side is dropped.
"""

import numpy as np

from streamwood.compiled import step, subroutine, unsigned

BUCKETS = 48
_PER_SIZE = 3

WINDOW = np.dtype(
    [
        ("sizes", "<i4", (BUCKETS,)),  # oldest first
        ("errors", "<i4", (BUCKETS,)),
        ("buckets", "<i4"),  # in use; the one after them is being filled
    ]
)

STEADY, WARNING, DRIFT, IMPROVED = 0, 1, 2, 3


@step
def observe(window: np.void, error: bool, block: int, warning_level: float, drift_level: float) -> int:
    """Add one outcome. The window is tested each time `block` of them have filled a bucket."""
    newest = unsigned(window["buckets"])
    window["sizes"][newest] += 1
    window["errors"][newest] += error
    return STEADY if window["sizes"][newest] < block else _close_bucket(window, warning_level, drift_level)


@step
def clear(window: np.void) -> None:
    _remove(window, 0, window["buckets"] + 1)
    window["buckets"] = 0


@subroutine
def _close_bucket(window: np.void, warning_level: float, drift_level: float) -> int:
    sizes, errors = window["sizes"], window["errors"]
    window["buckets"] += 1
    oldest = window["buckets"] - 1 - _PER_SIZE  # of the run of equal sizes that may now be too long
    while oldest >= 0 and sizes[oldest] == sizes[oldest + _PER_SIZE]:
        sizes[oldest] += sizes[oldest + 1]
        errors[oldest] += errors[oldest + 1]
        _remove(window, oldest + 1, 1)
        oldest -= _PER_SIZE
    if window["buckets"] == BUCKETS - 1:
        _remove(window, 0, 1)

    level, cut, rising = _strongest_change(window)
    if level > drift_level:
        _remove(window, 0, cut)
        return DRIFT if rising else IMPROVED
    return WARNING if rising and level > warning_level else STEADY


@step
def _strongest_change(window: np.void) -> tuple[float, int, bool]:
    """The largest ln(1 / delta) at which some boundary passes ADWIN's test, that boundary, and the direction."""
    size = errors = 0.0
    for bucket in range(window["buckets"]):
        size += window["sizes"][bucket]
        errors += window["errors"][bucket]
    variance = errors / size * (1 - errors / size)
    strongest, cut, rising = 0.0, 0, False
    old_size = old_errors = 0.0
    for bucket in range(window["buckets"] - 1):
        old_size += window["sizes"][bucket]
        old_errors += window["errors"][bucket]
        # Bernstein's inequality, solved for the level: m d² / (2 variance + 2 d / 3), with d the difference in
        # rates and m = n₀ n₁ / n. Written with m d, it takes one division.
        excess = (errors * old_size - old_errors * size) / size
        level = excess**2 / (2 * variance * old_size * (size - old_size) / size + 2 / 3 * abs(excess) + 1e-12)
        if level > strongest:
            strongest, cut, rising = level, bucket + 1, excess > 0
    return strongest, cut, rising


@step
def _remove(window: np.void, first: int, count: int) -> None:
    for bucket in range(first, window["buckets"] + 1):
        if bucket + count <= window["buckets"]:
            window["sizes"][bucket] = window["sizes"][bucket + count]
            window["errors"][bucket] = window["errors"][bucket + count]
        else:
            window["sizes"][bucket] = window["errors"][bucket] = 0
    window["buckets"] -= count
