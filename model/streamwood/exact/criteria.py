"""Impurity from running sums.

The sums of a set of rows are their number and their weight, followed by each class's weight, or by the weighted sums
of the target and of its square.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import step

VARIANCE, STD, GINI, ENTROPY = range(4)
CRITERIA = {"variance": VARIANCE, "std": STD, "gini": GINI, "entropy": ENTROPY}

# Places in the sums.
ROWS, WEIGHT, FIRST_CLASS = 0, 1, 2
LINEAR, SQUARES = 2, 3


def count_sums(criterion: int, outputs: int) -> int:
    return SQUARES + 1 if criterion in (VARIANCE, STD) else FIRST_CLASS + outputs


@step
def is_regression(criterion: int) -> bool:
    return criterion <= STD


@step
def clear(sums: NDArray[np.float64]) -> None:
    for index in range(len(sums)):
        sums[index] = 0.0


@step
def add_row(sums: NDArray[np.float64], target: float, weight: float, criterion: int) -> None:
    sums[ROWS] += 1.0
    sums[WEIGHT] += weight
    if is_regression(criterion):
        sums[LINEAR] += weight * target
        sums[SQUARES] += weight * target * target
    else:
        sums[FIRST_CLASS + int(target)] += weight


@step
def add_sums(sums: NDArray[np.float64], more: NDArray[np.float64]) -> None:
    for entry in range(len(sums)):
        sums[entry] += more[entry]


@step
def cut_cost(left: NDArray[np.float64], total: NDArray[np.float64], criterion: int) -> float:
    """Impurity times weight, added over the rows in `left` and the rest of `total`."""
    left_weight, right_weight = left[WEIGHT], total[WEIGHT] - left[WEIGHT]
    if is_regression(criterion):
        return _spread(left_weight, left[LINEAR], left[SQUARES], criterion) + _spread(
            right_weight, total[LINEAR] - left[LINEAR], total[SQUARES] - left[SQUARES], criterion
        )
    if criterion == GINI:
        left_squares = right_squares = 0.0
        for entry in range(FIRST_CLASS, len(total)):
            left_squares += left[entry] ** 2
            right_squares += (total[entry] - left[entry]) ** 2
        return _gini(left_weight, left_squares) + _gini(right_weight, right_squares)
    bits = 0.0
    for entry in range(FIRST_CLASS, len(total)):
        bits += _bits(left[entry], left_weight) + _bits(total[entry] - left[entry], right_weight)
    return bits


@step
def uncut_cost(total: NDArray[np.float64], criterion: int) -> float:
    return cut_cost(total, total, criterion)


# A side may have no weight: because it is empty, or by rounding when it is tiny beside the other.


@step
def _spread(weight: float, linear: float, squares: float, criterion: int) -> float:
    squared_error = max(squares - linear * (linear / weight), 0.0) if weight > 0 else 0.0
    return squared_error if criterion == VARIANCE else math.sqrt(squared_error * abs(weight))


@step
def _gini(weight: float, squares: float) -> float:
    return max(weight - squares / weight, 0.0) if weight > 0 else 0.0


@step
def _bits(part: float, weight: float) -> float:
    return part * math.log2(weight / part) if 0 < part < weight else 0.0
