"""Each column is sorted once. After that a node orders its rows by small integers, which a radix sort does fast."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import step

# A sort key is a rank in its high half and the row's place within the node in its low half.
RANK_SHIFT = 32
PLACE_MASK = (1 << RANK_SHIFT) - 1
MAX_DIGIT_BITS = 11  # 2,048 counters stay in the first-level cache
FEW_KEYS = 32  # up to here, clearing the counters costs more than comparing


class RankedColumns(NamedTuple):
    ranks: NDArray[np.int32]  # [features, rows]; a value's index among its column's distinct values
    missing_rank: NDArray[np.int64]  # [features]; one past the last value, so that missing rows sort to the end
    values: NDArray[np.float64]  # every column's distinct values, ascending, column after column
    first_value: NDArray[np.int64]  # [features]; where a column starts in `values`
    categorical: NDArray[np.bool_]  # [features]


def rank_columns(matrix: NDArray[np.float64], categorical: NDArray[np.bool_]) -> RankedColumns:
    ranks = np.empty(matrix.shape[::-1], np.int32)
    values = []
    for feature, column in enumerate(matrix.T):
        distinct, ranks[feature] = np.unique(column, return_inverse=True)  # all NaNs count as one last value
        values.append(distinct[~np.isnan(distinct)])
    counts = np.array([len(distinct) for distinct in values], np.int64)
    return RankedColumns(
        ranks, counts, np.concatenate(values), np.cumsum(counts) - counts, np.array(categorical, np.bool_)
    )


@step
def sort_keys(
    keys: NDArray[np.int64], spare: NDArray[np.int64], counters: NDArray[np.int64], lowest: int, highest: int
) -> None:
    """Sort, in place, keys whose ranks run from `lowest` to `highest`. `spare` is as long as `keys`."""
    if len(keys) <= FEW_KEYS:
        passes = 1
        _sort_by_comparing(keys, spare)
    else:  # as few passes as possible, with not many more counters than keys
        bits, widest = _bit_length(highest - lowest), min(_bit_length(len(keys)) + 1, MAX_DIGIT_BITS)
        passes = (bits + widest - 1) // widest
        width = (bits + passes - 1) // passes
        for digit in range(passes):
            source, out = (spare, keys) if digit % 2 else (keys, spare)
            _sort_by_digit(source, out, counters[: 1 << width], lowest << RANK_SHIFT, RANK_SHIFT + digit * width)
    if passes % 2:
        for place in range(len(keys)):
            keys[place] = spare[place]


@step
def _sort_by_digit(
    keys: NDArray[np.int64], out: NDArray[np.int64], counters: NDArray[np.int64], origin: int, shift: int
) -> None:
    mask = len(counters) - 1
    for digit in range(len(counters)):
        counters[digit] = 0
    for key in keys:
        counters[((key - origin) >> shift) & mask] += 1
    start = 0
    for digit in range(len(counters)):
        counters[digit], start = start, start + counters[digit]
    for key in keys:
        digit = ((key - origin) >> shift) & mask
        out[counters[digit]] = key
        counters[digit] += 1


@step
def _sort_by_comparing(keys: NDArray[np.int64], out: NDArray[np.int64]) -> None:
    """Keys are distinct, so each belongs after those smaller than it. Unlike an insertion sort, this never branches."""
    for key in keys:
        smaller = 0
        for other in range(len(keys)):
            smaller += keys[other] < key
        out[smaller] = key


@step
def _bit_length(number: int) -> int:
    bits = 0
    while number >> bits:
        bits += 1
    return bits
