"""Where many rows end in each of a hundred small trees: as `deciding_node` says, but ten times faster.

A walk waits on every branch that the processor guesses wrong. Here each value becomes a byte, as in the fit, and each
split then passes on all the rows of a block at once.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.boosted.bins import MAX_BINS, find_bins, pass_on
from streamwood.compiled import as_int, step
from streamwood.members.chain import Chain
from streamwood.trees.layout import LEAF, MISSING_BOTH
from streamwood.trees.walk import deciding_node

BLOCK = 1_024  # rows
_WORTH_GATES = 16  # rows
_AT_ONCE = 128  # rows. The compiled loops take any that are left over one by one
_STAGGER = 64  # or the same row of each tree would fall in one set of the cache

_GATE = np.dtype(
    [("tree", "u4"), ("feature", "u4"), *((name, "u1") for name in ["node", "left", "low", "high", "missing"])]
)


class Gates(NamedTuple):
    """A chain's splits in terms of bins. With none, each row takes the ordinary walk."""

    splits: NDArray[np.void]  # of _GATE; parents come before their children
    columns: NDArray[np.int64]  # [features that are split on]
    categorical: NDArray[np.bool_]
    counts: NDArray[np.int64]  # of their thresholds
    edges: NDArray[np.float64]  # [features, MAX_BINS + 1]


class Block(NamedTuple):
    values: NDArray[np.float64]  # [rows]; of one feature
    bins: NDArray[np.uint8]  # [features, rows]


class _Nodes:
    """A key that compares by identity: nothing changes the nodes of fitted trees."""

    def __init__(self, chain: Chain) -> None:
        self.nodes, self.sizes = chain.nodes, chain.sizes

    def __hash__(self) -> int:
        return id(self.nodes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Nodes) and self.nodes is other.nodes


_NO_GATES = Gates(
    np.empty(0, _GATE), np.empty(0, np.int64), np.empty(0, np.bool_), np.empty(0, np.int64), np.empty((0, MAX_BINS + 1))
)


def gates_for(chain: Chain, rows: int) -> Gates:
    return _gates_of(_Nodes(chain)) if rows >= _WORTH_GATES else _NO_GATES


@lru_cache(maxsize=4)
def _gates_of(chain: _Nodes) -> Gates:
    in_use = np.arange(chain.nodes.shape[1]) < chain.sizes[:, np.newaxis]
    trees, places = (in_use & (chain.nodes["feature"] != LEAF)).nonzero()
    feature, threshold, left, missing, categorical = (
        chain.nodes[name][trees, places] for name in ("feature", "threshold", "left", "missing", "categorical")
    )
    kinds, features = np.unique(2 * feature.astype(np.int64) + (categorical != 0), return_inverse=True)
    thresholds, ranks = np.unique(threshold, return_inverse=True)
    pairs, of_split = np.unique(features * len(thresholds) + ranks, return_inverse=True)
    owners = pairs // max(len(thresholds), 1)
    counts, bins = np.bincount(owners), np.arange(len(pairs)) - owners.searchsorted(owners)
    if not len(trees) or counts.max() >= MAX_BINS or chain.nodes.shape[1] > 256:  # bins and nodes must fit in bytes
        return _NO_GATES
    edges, splits = np.full((len(kinds), MAX_BINS + 1), np.inf), np.empty(len(trees), _GATE)
    edges[owners, bins] = thresholds[pairs % len(thresholds)]
    splits["tree"], splits["feature"], splits["node"], splits["left"] = trees, features, places, left
    splits["low"], splits["high"] = np.where(categorical, bins[of_split], 0), bins[of_split]
    splits["missing"] = np.where(missing == MISSING_BOTH, places, left + missing)
    return Gates(splits, kinds // 2, kinds % 2 == 1, counts, edges)


def new_block(gates: Gates, rows: int) -> Block:
    return Block(np.empty(min(rows, BLOCK)), np.empty((len(gates.columns), _width(gates, rows)), np.uint8))


def new_stops(chain: Chain, gates: Gates, rows: int) -> NDArray[np.uint8]:
    """[trees, rows of a block]"""
    return np.empty((len(chain.sizes), _width(gates, rows)), np.uint8)


def _width(gates: Gates, rows: int) -> int:
    return min(rows + -rows % _AT_ONCE, BLOCK) + _STAGGER if len(gates.splits) else 0


@step
def pass_block(gates: Gates, matrix: NDArray[np.float64], block: Block, stops: NDArray[np.uint8]) -> None:
    rows = len(matrix)
    for feature in range(len(gates.columns)):
        for row in range(rows):
            block.values[row] = matrix[row, gates.columns[feature]]
        categorical, count = gates.categorical[feature], gates.counts[feature]
        find_bins(block.values[:rows], gates.edges[feature], count, categorical, as_int(MAX_BINS), block.bins[feature])
    padded = rows + -rows % _AT_ONCE
    for tree in range(len(stops)):
        for row in range(padded):
            stops[tree, row] = 0
    for index in range(len(gates.splits)):
        gate = gates.splits[index]
        own, bins = stops[gate["tree"], :padded], block.bins[gate["feature"]]
        pass_on(own, bins, gate["node"], gate["left"], gate["low"], gate["high"], np.uint8(MAX_BINS), gate["missing"])


@step
def walk_row(chain: Chain, row: NDArray[np.float64], stops: NDArray[np.int64]) -> None:
    for tree in range(len(stops)):
        stops[tree] = deciding_node(chain.nodes[tree], row, 0.0)
