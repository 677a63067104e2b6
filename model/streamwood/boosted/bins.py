"""Each value becomes one byte, so that a split is found from a short histogram and not from sorted rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel, unsigned

MAX_BINS = 255  # of a feature, besides the one for missing values
_FEWEST_BINS, _ROWS_PER_BIN = 32, 32  # few rows gain nothing from many bins, and scanning them is most of the work
_RAREST_CATEGORY = 3  # rows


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
    """The rows at the places `again` count once more each, so that bins are finer where they lie."""
    most = min(max(len(rows) // _ROWS_PER_BIN, _FEWEST_BINS), MAX_BINS)
    columns, counts, edges, binned = [], [], [], []
    for column in range(matrix.shape[1]):
        values = matrix[rows, column]
        counted = values if categorical[column] else np.concatenate([values, values[again]])
        ordered = np.sort(counted[~np.isnan(counted)])
        if len(ordered) < _RAREST_CATEGORY or (len(ordered) == len(counted) and ordered[0] == ordered[-1]):
            continue
        own = _categories(ordered) if categorical[column] else _upper_ends(ordered, most)
        if len(own):
            columns.append(column)
            counts.append(len(own))
            edges.append(np.concatenate([own, np.full(MAX_BINS + 1 - len(own), np.inf)]))
            binned.append(np.empty(len(rows), np.uint8))
            _find_bins(values, edges[-1], len(own), bool(categorical[column]), binned[-1])
    by_feature = np.array(binned, np.uint8).reshape(len(columns), len(rows))
    return Binned(
        np.ascontiguousarray(by_feature.T),
        by_feature,
        np.array(counts, np.int64),
        np.array(edges).reshape(len(columns), MAX_BINS + 1),
        categorical[columns],
        np.array(columns, np.int64),
    )


def _categories(ordered: NDArray[np.float64]) -> NDArray[np.float64]:
    codes, counts = np.unique(ordered, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MAX_BINS]
    return np.sort(codes[commonest[counts[commonest] >= _RAREST_CATEGORY]])


def _upper_ends(ordered: NDArray[np.float64], most: int) -> NDArray[np.float64]:
    """Half-way between neighbouring values: all of them if they are few, and otherwise those at even quantiles."""
    lasts = (ordered[1:] != ordered[:-1]).nonzero()[0]
    if len(lasts) >= most:
        quantiles = np.arange(1, most) * len(ordered) // most
        lasts = lasts[np.unique(np.searchsorted(lasts[:-1], quantiles))]
    below, above = ordered[lasts], ordered[lasts + 1]
    middles = below / 2 + above / 2
    return np.append(np.where(middles < above, middles, below), np.inf)


@kernel
def _find_bins(
    values: NDArray[np.float64], edges: NDArray[np.float64], count: int, categorical: bool, bins: NDArray[np.uint8]
) -> None:
    for row in range(len(values)):
        value, position = values[row], 0
        for stride in (128, 64, 32, 16, 8, 4, 2, 1):  # a binary search that never branches
            position += stride * (edges[unsigned(position + stride - 1)] < value)
        known = edges[unsigned(position)] == value if categorical else not np.isnan(value)
        bins[row] = position if known else count
