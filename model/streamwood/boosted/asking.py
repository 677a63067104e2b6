"""The votes of a hundred small trees on many rows: those of `mean_votes`, but several times faster.

A walk waits on every branch that the processor guesses wrong. Here a block of rows goes down one tree in step, with no
branch at all. A row that comes to a split with no route for it takes the ordinary walk instead.
"""

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_int, kernel, step, unsigned
from streamwood.members.chain import LOGITS, Chain
from streamwood.members.voting import mean_votes
from streamwood.trees.layout import LEAF, MISSING_BOTH, MISSING_RIGHT

_BLOCK, _WORTH_A_BLOCK = 256, 16  # rows

# A value from `low` to `high` goes to `left`, and any other to the node after it. A leaf leads to itself.
_GATE = np.dtype([("low", "f8"), ("high", "f8"), ("feature", "u4"), ("left", "u4"), ("missing", "u8")])


def boosted_votes(chain: Chain, link: int, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """[rows, outputs]"""
    if len(matrix) < _WORTH_A_BLOCK or not matrix.shape[1]:
        return mean_votes([chain], link, matrix)[:, :-1]
    votes, lacking = np.zeros((len(matrix), chain.values.shape[2])), np.zeros(len(matrix), np.bool_)
    _add_leaves(chain, matrix, np.empty(chain.nodes.shape, _GATE), np.empty(_BLOCK, np.uint32), votes, lacking)
    if link != LOGITS:
        np.clip(votes, chain.calibration["low"], chain.calibration["high"], out=votes)
    if lacking.any():
        votes[lacking] = mean_votes([chain], link, matrix[lacking])[:, :-1]
    return votes


@kernel
def _add_leaves(
    chain: Chain,
    matrix: NDArray[np.float64],
    gates: NDArray[np.void],
    at: NDArray[np.uint32],
    votes: NDArray[np.float64],
    lacking: NDArray[np.bool_],
) -> None:
    _make_gates(chain, gates)
    for start in range(0, len(matrix), _BLOCK):
        block, sums = matrix[start : start + _BLOCK], votes[start : start + _BLOCK]
        unrouted, complete = lacking[start : start + _BLOCK], _is_complete(block)
        for tree in range(len(chain.sizes)):
            own = gates[tree]
            for row in range(len(block)):
                at[row] = 0
            for _ in range(_depth(chain, tree)):
                if complete:
                    _descend(own, block, at)
                else:
                    _descend_with_gaps(own, block, at, unrouted)
            for row in range(len(block)):
                for output in range(sums.shape[1]):
                    sums[row, output] += chain.values[tree, at[row], output]


@step
def _descend(gates: NDArray[np.void], block: NDArray[np.float64], at: NDArray[np.uint32]) -> None:
    for row in range(len(block)):
        gate = gates[at[row]]
        value = block[row, gate["feature"]]
        at[row] = gate["left"] + unsigned((value < gate["low"]) | (value > gate["high"]))


@step
def _descend_with_gaps(
    gates: NDArray[np.void], block: NDArray[np.float64], at: NDArray[np.uint32], unrouted: NDArray[np.bool_]
) -> None:
    for row in range(len(block)):
        gate = gates[at[row]]
        value = block[row, gate["feature"]]
        route = as_int(gate["missing"]) * np.isnan(value)
        unrouted[row] |= route == MISSING_BOTH
        at[row] = gate["left"] + unsigned((value < gate["low"]) | (value > gate["high"]) | (route == MISSING_RIGHT))


@step
def _is_complete(block: NDArray[np.float64]) -> bool:
    gaps = 0
    for row in range(len(block)):
        for column in range(block.shape[1]):
            gaps += np.isnan(block[row, column])
    return gaps == 0


@step
def _make_gates(chain: Chain, gates: NDArray[np.void]) -> None:
    for tree in range(len(chain.sizes)):
        for index in range(chain.sizes[tree]):
            node, gate = chain.nodes[tree, index], gates[tree, index]
            gate["low"], gate["high"], gate["feature"], gate["left"] = -np.inf, np.inf, 0, index
            gate["missing"] = 0
            if node["feature"] != LEAF:
                gate["high"], gate["feature"], gate["left"] = node["threshold"], node["feature"], node["left"]
                gate["missing"] = node["missing"]
                if node["categorical"]:
                    gate["low"] = node["threshold"]


@step
def _depth(chain: Chain, tree: int) -> int:
    depth = 0
    for index in range(chain.sizes[tree]):
        depth = max(depth, as_int(chain.nodes[tree, index]["depth"]))
    return depth
