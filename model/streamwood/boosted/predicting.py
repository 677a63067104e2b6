"""The votes of fitted trees, and how their leaves go on learning until the next fit.

Each new record moves its leaves a little, as it would have if it had been in the fit: the fewer rows a leaf had, the
further. That keeps the trees nearly as good as new ones, for little more than the cost of asking them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import softmax
from streamwood.boosted.boosting import Labelled
from streamwood.boosted.stops import BLOCK, Block, Gates, gates_for, new_block, new_stops, pass_block, walk_row
from streamwood.compiled import as_int, kernel, step, unsigned
from streamwood.members.chain import LOGITS, Chain
from streamwood.members.voting import Ballot, count_vote, new_ballot
from streamwood.trees.layout import LEAF

_PRIOR_ROWS = 8.0  # that every leaf counts as having had besides its own
_FLATTEST = 0.1  # curvature of a logit. Where it is less, a Newton step would overshoot
_SETTLED = 0.998  # a record whose class gets this probability teaches too little to be worth the time


class AskedRows(NamedTuple):
    matrix: NDArray[np.float64]
    moments: NDArray[np.intp]  # ascending: how many records are learned before each is answered


class _Space(NamedTuple):
    gates: Gates
    block: Block
    stops: tuple[NDArray[np.uint8], NDArray[np.uint8]]  # of the records and of the requests
    ballot: Ballot
    variances: NDArray[np.float64]  # [trees]
    probabilities: NDArray[np.float32]  # [outputs]
    moves: NDArray[np.float64]  # [outputs]


def boosted_votes(chain: Chain, link: int, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """[rows, outputs]"""
    nothing, asked = Labelled(matrix[:0], np.empty(0), np.empty(0)), AskedRows(matrix, np.zeros(len(matrix), np.intp))
    return follow(chain, link, nothing, asked, 0.0)[1]


def follow(
    chain: Chain, link: int, given: Labelled, asked: AskedRows, looseness: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Vote on each record, then move the leaves in place. Returns those votes, and the ones on the requests.

    `looseness` is a leaf's variance times its rows, where a record of weight one has a variance of one.
    """
    (trees, _, outputs), rows = chain.values.shape, (len(given.matrix), len(asked.matrix))
    gates = gates_for(chain, max(rows))
    space = _Space(
        gates,
        new_block(gates, max(rows)),
        (new_stops(chain, gates, rows[0]), new_stops(chain, gates, rows[1])),
        new_ballot(trees, outputs),
        np.empty(trees),
        np.empty(outputs, np.float32),
        np.empty(outputs),
    )
    votes, answers = np.empty((rows[0], outputs + 1)), np.empty((rows[1], outputs + 1))
    _follow(chain, link, given, asked, looseness, space, votes, answers)
    return votes[:, :-1], answers[:, :-1]


@kernel
def _follow(
    chain: Chain,
    link: int,
    given: Labelled,
    asked: AskedRows,
    looseness: float,
    space: _Space,
    votes: NDArray[np.float64],
    answers: NDArray[np.float64],
) -> None:
    learned, answered, stops, outputs = 0, 0, space.ballot.stops, len(space.moves)
    while learned < len(votes) or answered < len(answers):
        is_request = answered < len(answers) and asked.moments[answered] <= learned
        matrix, row, own = (asked.matrix, answered, answers) if is_request else (given.matrix, learned, votes)
        if len(space.gates.splits):
            passed = space.stops[as_int(is_request)]
            if row % BLOCK == 0:
                pass_block(space.gates, matrix[row : row + BLOCK], space.block, passed)
            for tree in range(len(stops)):
                stops[tree] = passed[tree, unsigned(row % BLOCK)]
        else:
            walk_row(chain, matrix[row], stops)
        target, weight = (0.0, 0.0) if is_request else (given.targets[row], given.weights[row])
        # With the usual counts of outputs as constants, LLVM removes the loops over them.
        if outputs == 1:
            _take(chain, link, matrix[row], target, weight, stops, looseness, space, own[row], as_int(1))
        elif outputs == 2:
            _take(chain, link, matrix[row], target, weight, stops, looseness, space, own[row], as_int(2))
        else:
            _take(chain, link, matrix[row], target, weight, stops, looseness, space, own[row], outputs)
        learned, answered = learned + 1 - is_request, answered + is_request


@step
def _take(
    chain: Chain,
    link: int,
    row: NDArray[np.float64],
    target: float,
    weight: float,
    stops: NDArray[np.int64],
    looseness: float,
    space: _Space,
    vote: NDArray[np.float64],
    outputs: int,
) -> None:
    """A step of a Kalman filter whose leaves are independent. The first tree, which is the base, stays as it is."""
    count_vote(chain, link, row, stops, space.ballot, vote, outputs)
    if not (weight and looseness):
        return
    if link == LOGITS:
        softmax(space.ballot.total, 1.0, outputs, space.probabilities)
        if space.probabilities[int(target)] > _SETTLED:
            return
    variance, noise = 0.0, 1 / weight
    for tree in range(1, len(stops)):
        node = chain.nodes[tree, unsigned(stops[tree])]
        space.variances[tree] = (node["feature"] == LEAF) * looseness / (node["weight"] + _PRIOR_ROWS)
        variance += space.variances[tree]
    if link == LOGITS:
        for output in range(outputs):
            chance = np.float64(space.probabilities[output])
            space.moves[output] = ((output == target) - chance) / (
                noise + variance * max(chance - chance**2, _FLATTEST)
            )
    else:
        within = min(max(target, chain.calibration[0]["low"]), chain.calibration[0]["high"])
        space.moves[0] = (within - space.ballot.total[0]) / (noise + variance)
    for tree in range(1, len(stops)):
        values, share = chain.values[tree, unsigned(stops[tree])], space.variances[tree]
        for output in range(outputs):
            values[output] += share * space.moves[output]
