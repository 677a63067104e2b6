"""Explain many rows by fitted trees: find where each ends, and then add up the known route to that leaf.

The sums are those of `members/explaining.py`, in the same order, and so to the last bit.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streamwood.boosted.stops import BLOCK, Block, Gates, gates_for, new_block, new_stops, pass_block
from streamwood.compiled import kernel, unsigned
from streamwood.members.chain import Chain
from streamwood.trees.layout import LEAF


class Routes:
    def __init__(self, chain: Chain) -> None:
        self.chain = chain

    def add_changes(self, matrix: NDArray[np.float64], factor: float, changes: NDArray[np.float64]) -> NDArray[np.intp]:
        """Returns the rows that it has left out: those that go down both sides of a split."""
        gates, left_out = gates_for(self.chain, len(matrix)), np.ones(len(matrix), np.bool_)
        if len(gates.splits):
            block, stops = new_block(gates, len(matrix)), new_stops(self.chain, gates, len(matrix))
            _add_changes(self.chain, self._routes, gates, block, stops, matrix, factor, changes, left_out)
        return left_out.nonzero()[0]

    @cached_property
    def _routes(self) -> NDArray[np.uint8]:
        """[trees, nodes, steps]: the nodes on the way to each, without the root."""
        nodes, count = self.chain.nodes, len(self.chain.sizes)
        routes, trees, level = np.zeros((*nodes.shape, 0), np.uint8), np.arange(count), np.zeros(count, np.intp)
        while (splits := nodes["feature"][trees, level] != LEAF).any():
            routes = np.pad(routes, ((0, 0), (0, 0), (0, 1)))
            trees, parents = trees[splits].repeat(2), level[splits].repeat(2)
            level = nodes["left"][trees, parents] + np.arange(len(trees)) % 2
            routes[trees, level] = routes[trees, parents]
            routes[trees, level, -1] = level
        return routes


@kernel
def _add_changes(
    chain: Chain,
    routes: NDArray[np.uint8],
    gates: Gates,
    block: Block,
    stops: NDArray[np.uint8],
    matrix: NDArray[np.float64],
    factor: float,
    changes: NDArray[np.float64],
    left_out: NDArray[np.bool_],
) -> None:
    for row in range(len(matrix)):
        place, forks = row % BLOCK, False
        if place == 0:
            pass_block(gates, matrix[row : row + BLOCK], block, stops)
        for tree in range(len(stops)):
            forks |= chain.nodes[tree, stops[tree, place]]["feature"] != LEAF
        left_out[row] = forks
        if forks:
            continue
        for tree in range(len(stops)):
            node, stop, depth = unsigned(0), stops[tree, place], 0
            while node != stop:
                child, feature = unsigned(routes[tree, stop, depth]), unsigned(chain.nodes[tree, node]["feature"])
                for output in range(changes.shape[2]):
                    change = chain.values[tree, child, output] - chain.values[tree, node, output]
                    changes[row, feature, output] += factor * change
                node, depth = child, depth + 1
