"""A member's vote on a record. Scoring before learning and answering a request both come through here.

A vote has one number per output, and one more: in regression the likely size of the error, and in classification
the factor that the summed values were multiplied by.
"""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel, step, unsigned
from streamwood.members.chain import LOGITS, MEAN, SHARES, SUM, AnyChain, Chain, SparseChain
from streamwood.trees.layout import LEAF, Tree
from streamwood.trees.walk import Forks, add_values, blend, deciding_node, new_forks

_NOTHING = 1e-300


class Ballot(NamedTuple):
    """Working space for one vote."""

    stops: NDArray[np.int64]  # [trees]; the node that decides in each
    total: NDArray[np.float64]  # [outputs]; the sum of the trees' values
    forks: Forks


def new_ballot(trees: int, outputs: int) -> Ballot:
    return Ballot(np.empty(trees, np.int64), np.empty(outputs), new_forks(outputs))


def mean_votes(chains: Sequence[AnyChain], link: int, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """[rows, outputs + 1]"""
    total = np.zeros((len(matrix), len(chains[0].class_counts) + 1))
    _add_each(chains, link, matrix, repeat(total))
    return total / len(chains)


def votes_apart(chains: Sequence[AnyChain], link: int, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """[chains, rows, outputs + 1]"""
    votes = np.zeros((len(chains), len(matrix), len(chains[0].class_counts) + 1))
    _add_each(chains, link, matrix, votes)
    return votes


def _add_each(
    chains: Sequence[AnyChain], link: int, matrix: NDArray[np.float64], totals: Iterable[NDArray[np.float64]]
) -> None:
    outputs = len(chains[0].class_counts)
    ballot, vote = new_ballot(max(len(chain.sizes) for chain in chains), outputs), np.empty(outputs + 1)
    for chain, total in zip(chains, totals, strict=False):
        if isinstance(chain, SparseChain):
            add_values(chain.tree, matrix, np.arange(len(matrix)), total)
            total[:, outputs] += 1.0
        else:
            _add_votes(chain, link, matrix, ballot, vote, total)


def combine(votes: NDArray[np.float64], link: int) -> NDArray[np.float64]:
    """From the members' mean vote, without its last number, to predictions or probabilities."""
    combined = np.array(votes, order="C")
    if link in (SHARES, LOGITS) and combined.size:
        _normalise(combined.reshape(-1, combined.shape[-1]), link == LOGITS)
    return combined


@kernel
def _normalise(votes: NDArray[np.float64], logits: bool) -> None:
    for row in range(len(votes)):
        normalise(votes[row], logits)


@step
def normalise(vote: NDArray[np.float64], logits: bool) -> None:
    largest, total = -np.inf, _NOTHING
    for output in range(len(vote)):
        largest = max(largest, vote[output])
    for output in range(len(vote)):
        vote[output] = np.exp(vote[output] - largest) if logits else max(vote[output], 0.0)
        total += vote[output]
    for output in range(len(vote)):
        # Shares are all zero where a leaf's own classes have been forgotten.
        vote[output] = vote[output] / total if total > _NOTHING else 1 / len(vote)


@kernel
def _add_votes(
    chain: Chain,
    link: int,
    matrix: NDArray[np.float64],
    ballot: Ballot,
    vote: NDArray[np.float64],
    total: NDArray[np.float64],
) -> None:
    for row in range(len(matrix)):
        cast_vote(chain, link, matrix[row], 0.0, ballot, vote, len(ballot.total))
        for column in range(len(vote)):
            total[row, column] += vote[column]


@step
def cast_vote(
    chain: Chain,
    link: int,
    row: NDArray[np.float64],
    weight: float,
    ballot: Ballot,
    vote: NDArray[np.float64],
    outputs: int,
) -> None:
    """Fill in `ballot` and `vote`, adding `weight` to the nodes that the row passes."""
    for tree in range(len(chain.sizes)):
        ballot.stops[tree] = deciding_node(chain.nodes[tree], row, weight)
    count_vote(chain, link, row, ballot.stops, ballot, vote, outputs)


@step
def count_vote(
    chain: Chain,
    link: int,
    row: NDArray[np.float64],
    stops: NDArray[np.int64],
    ballot: Ballot,
    vote: NDArray[np.float64],
    outputs: int,
) -> None:
    """From the node that decides in each tree."""
    trees = len(chain.sizes)
    for output in range(outputs):
        ballot.total[output] = 0.0
    variance = doubt = 0.0  # doubt: how much the values that the row lacks could have changed the total
    for tree in range(trees):
        stop = unsigned(stops[tree])
        if chain.nodes[tree, stop]["feature"] == LEAF:
            variance += chain.nodes[tree, stop]["impurity"]
            for output in range(outputs):
                ballot.total[output] += chain.values[tree, stop, output]
        else:
            doubt += blend(Tree(chain.nodes[tree], chain.values[tree]), stops[tree], row, ballot.forks)
            variance += ballot.forks.variance[0]
            for output in range(outputs):
                ballot.total[output] += ballot.forks.mean[output]

    calibration = chain.calibration[0]
    if link in (MEAN, SUM):
        vote[0] = min(max(ballot.total[0], calibration["low"]), calibration["high"])
        # An exact tree's leaf has seen too few rows to know its own error, so bagged members all claim the same.
        vote[1] = np.sqrt(variance / trees + doubt**2) if link == SUM else 1.0
    elif link == LOGITS and doubt > 0 and _lacks_everything(row):
        vote[outputs] = 0.0
        for output in range(outputs):
            vote[output] = np.log(chain.class_counts[output] + 0.5)
    else:
        factor = 1.0 if link == SHARES else calibration["sharpness"]
        if link == LOGITS and doubt > 0:
            # The mean of logits overstates the mean of probabilities: the probit approximation corrects it.
            factor /= np.sqrt(1 + np.pi / 4 * (factor * doubt) ** 2 / max(outputs - 1, 1))
        vote[outputs] = factor
        for output in range(outputs):
            vote[output] = factor * ballot.total[output]


@step
def _lacks_everything(row: NDArray[np.float64]) -> bool:
    known = 0
    for column in range(len(row)):
        known += not np.isnan(row[column])
    return known == 0
