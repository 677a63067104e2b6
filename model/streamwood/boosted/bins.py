"""Each value becomes one byte, so that a split is found from a short histogram and not from sorted rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_int, kernel, step, unsigned

MAX_BINS = 255  # of a feature, besides the one for missing values
_FEWEST_BINS, _ROWS_PER_BIN = 32, 32  # few rows gain nothing from many bins, and scanning them is most of the work
_RAREST_CATEGORY = 3  # rows
_AT_ONCE = 8  # columns: those that share a line of the cache


class Binned(NamedTuple):
    """The columns that can be split on. A feature's last bin holds its missing values and its rarest categories."""

    by_row: NDArray[np.uint8]  # [rows, features]
    by_feature: NDArray[np.uint8]  # [features, rows]
    counts: NDArray[np.int64]  # [features]; bins before the last
    edges: NDArray[np.float64]  # [features, MAX_BINS + 1]; each bin's upper end or category, then infinity
    categorical: NDArray[np.bool_]  # [features]
    columns: NDArray[np.int64]  # [features]; where each stands in the matrix


def bin_rows(
    matrix: NDArray[np.float64], rows: NDArray[np.intp], categorical: NDArray[np.bool_], again: NDArray[np.intp]
) -> Binned:
    """`rows` ascend. Those at the places `again` count once more each, so that bins are finer where they lie."""
    most = min(max(len(rows) // _ROWS_PER_BIN, _FEWEST_BINS), MAX_BINS)
    by_feature, edges = (
        np.empty((matrix.shape[1], len(rows)), np.uint8),
        np.full((matrix.shape[1], MAX_BINS + 1), np.inf),
    )
    columns, counts = list[int](), list[int]()
    taken = slice(None) if len(rows) == len(matrix) else rows
    for start in range(0, matrix.shape[1], _AT_ONCE):
        for column, values in enumerate(matrix[taken, start : start + _AT_ONCE].T.copy(), start):
            is_category, own = bool(categorical[column]), edges[len(columns)]
            ordered = np.sort(values if is_category or not len(again) else np.concatenate([values, values[again]]))
            known = ordered[: ordered.searchsorted(np.nan)]
            if len(known) < _RAREST_CATEGORY or ordered[0] == ordered[-1]:
                continue
            if count := _categories(known, own) if is_category else _upper_ends(known, most, own):
                find_bins(values, own, count, is_category, count, by_feature[len(columns)])
                columns.append(column)
                counts.append(count)
    by_feature = by_feature[: len(columns)]
    return Binned(
        np.ascontiguousarray(by_feature.T),
        by_feature,
        np.array(counts, np.int64),
        edges[: len(columns)],
        categorical[columns],
        np.array(columns, np.int64),
    )


def _categories(ordered: NDArray[np.float64], edges: NDArray[np.float64]) -> int:
    """Write the commonest to `edges`, and return their number."""
    codes, counts = np.unique(ordered, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MAX_BINS]
    kept = np.sort(codes[commonest[counts[commonest] >= _RAREST_CATEGORY]])
    edges[: len(kept)] = kept
    return len(kept)


@kernel
def _upper_ends(ordered: NDArray[np.float64], most: int, edges: NDArray[np.float64]) -> int:
    """Half-way between neighbouring values: all of them if they are few, and otherwise those at even quantiles."""
    gaps = count = 0
    for place in range(1, len(ordered)):
        gaps += ordered[unsigned(place)] != ordered[unsigned(place - 1)]
    quantile, place, last = 1, 0, len(ordered) - 1
    while last and ordered[last - 1] == ordered[last]:  # so that the last gap is taken for a quantile beyond it
        last -= 1
    while place < last and quantile < most:
        if gaps >= most:
            place, quantile = max(place, min(quantile * len(ordered) // most, last - 1)), quantile + 1
        while ordered[place] == ordered[place + 1]:
            place += 1
        middle = ordered[place] / 2 + ordered[place + 1] / 2
        end = middle if middle < ordered[place + 1] else ordered[place]
        if not count or end > edges[count - 1]:
            edges[count], count = end, count + 1
        place += gaps < most
    return count + 1


@kernel
def find_bins(
    values: NDArray[np.float64],
    edges: NDArray[np.float64],
    count: int,
    categorical: bool,
    missing: int,
    bins: NDArray[np.uint8],
) -> None:
    """A binary search that never branches. All the rows take each step together, so none waits for its last."""
    level = 0
    while 2 << level <= count:
        level += 1
    for row in range(len(values)):
        bins[row] = 0
    while level >= 0:
        middles = edges[(1 << level) - 1 :]
        for row in range(len(values)):
            bins[row] |= as_int(middles[bins[row]] < values[row]) << level
        level -= 1
    for row in range(len(values) if categorical else 0):
        bins[row] = bins[row] if edges[bins[row]] == values[row] else count
    for row in range(len(values)):
        bins[row] = missing if np.isnan(values[row]) else bins[row]


@step
def pass_on(
    nodes: NDArray[np.uint8],
    bins: NDArray[np.uint8],
    parent: np.uint8,
    left: np.uint8,
    low: np.uint8,
    high: np.uint8,
    missing: np.uint8,
    when_missing: np.uint8,
) -> None:
    """Move the rows that are in `parent` to its children: left if their bin is from `low` to `high`.

    It looks at all the rows, but in bytes and with no branch, so that one instruction takes 32 of them.
    """
    right = np.uint8(left + 1)
    for row in range(len(nodes)):
        own, node = bins[row], nodes[row]
        child = left if (own >= low) & (own <= high) else right
        child = when_missing if own == missing else child
        nodes[row] = child if node == parent else node
