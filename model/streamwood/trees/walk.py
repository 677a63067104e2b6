"""From a record to a tree's value. This is the one predictor, for exact and Hoeffding trees alike."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_int, kernel, step, subroutine, unsigned
from streamwood.trees.layout import LEAF, MISSING_BOTH, Tree
from streamwood.trees.sparse import AnyTree, SparseTree

NO_ROUTE = -1
FORKS = 64
_SMALLEST_FORK = 1 / 64  # a branch with less of the answer follows one child, which bounds the work
_GOLDEN_RATIO = 0.6180339887498949


class Forks(NamedTuple):
    """Working space for a walk that goes down both sides of splits whose value is missing."""

    nodes: NDArray[np.int64]  # [FORKS]; branches still to follow
    shares: NDArray[np.float64]  # [FORKS]; each one's part of the answer
    mean: NDArray[np.float64]  # [outputs]; of the leaves reached
    variance: NDArray[np.float64]  # [1]; their mean impurity


def new_forks(outputs: int) -> Forks:
    return Forks(np.empty(FORKS, np.int64), np.empty(FORKS), np.empty(outputs), np.empty(1))


@step
def child_taken(split: np.void, row: NDArray[np.float64]) -> int:
    """The index of the child that the row goes to, or NO_ROUTE."""
    # Plain branches measure faster than arithmetic here: the processor guesses most of them and runs ahead.
    value, left = row[unsigned(split["feature"])], as_int(split["left"])
    if value > split["threshold"]:
        return left + 1
    if value < split["threshold"]:
        return left + as_int(split["categorical"] != 0)
    if value == split["threshold"]:
        return left
    return NO_ROUTE if split["missing"] == MISSING_BOTH else left + as_int(split["missing"])


@step
def deciding_node(nodes: NDArray[np.void], row: NDArray[np.float64], weight: float) -> int:
    """Walk down to a leaf, or to a split that has no route for the row, adding `weight` to the nodes on the way."""
    index = 0
    while True:
        node = nodes[unsigned(index)]
        if weight:
            node["weight"] += weight
        if node["feature"] == LEAF:
            return index
        child = child_taken(node, row)
        if child == NO_ROUTE:
            return index
        index = child


@step
def right_share(nodes: NDArray[np.void], index: int, row: NDArray[np.float64], share: float, pending: int) -> float:
    """How much of a branch goes right at a split: all, none, or what training sent there."""
    child, left = child_taken(nodes[index], row), nodes[index]["left"]
    if child != NO_ROUTE:
        return float(child - left)
    right: float = nodes[left + 1]["weight"] / (nodes[left]["weight"] + nodes[left + 1]["weight"])
    if share >= _SMALLEST_FORK and pending < FORKS - 1:
        return right
    # Evenly spread stand-ins for random draws keep the blend unbiased and repeatable.
    return 1.0 if (index * _GOLDEN_RATIO) % 1.0 < right else 0.0


@step
def push_children(forks: Forks, pending: int, left: int, share: float, right: float) -> int:
    for side in range(2):
        part = right if side else 1.0 - right
        if part > 0:
            forks.nodes[pending], forks.shares[pending] = left + side, share * part
            pending += 1
    return pending


@subroutine
def blend(tree: Tree, start: int, row: NDArray[np.float64], forks: Forks) -> float:
    """Average into `forks.mean` the leaves that the row could reach from a node. Returns their standard deviation."""
    outputs = len(forks.mean)
    for output in range(outputs):
        forks.mean[output] = 0.0
    squares = forks.variance[0] = 0.0
    forks.nodes[0], forks.shares[0], pending = start, 1.0, 1
    while pending:
        pending -= 1
        index, share = forks.nodes[pending], forks.shares[pending]
        if tree.nodes[index]["feature"] == LEAF:
            forks.variance[0] += share * tree.nodes[index]["impurity"]
            for output in range(outputs):
                forks.mean[output] += share * tree.values[index, output]
                squares += share * tree.values[index, output] ** 2
        else:
            right = right_share(tree.nodes, index, row, share, pending)
            pending = push_children(forks, pending, tree.nodes[index]["left"], share, right)
    for output in range(outputs):
        squares -= forks.mean[output] ** 2
    deviation: float = np.sqrt(max(squares, 0.0))
    return deviation


def add_values(tree: AnyTree, matrix: NDArray[np.float64], rows: NDArray[np.intp], total: NDArray[np.float64]) -> None:
    """Add one tree's answers to these rows of `total`, which has a column for each output and may have more."""
    if isinstance(tree, SparseTree):
        _add_shares(tree, matrix, rows, new_forks(tree.outputs), total)
    else:
        _add_values(tree, matrix, rows, new_forks(tree.values.shape[1]), total)


@kernel
def _add_values(
    tree: Tree, matrix: NDArray[np.float64], rows: NDArray[np.intp], forks: Forks, total: NDArray[np.float64]
) -> None:
    for row in rows:
        blend(tree, deciding_node(tree.nodes, matrix[row], 0.0), matrix[row], forks)
        for output in range(len(forks.mean)):
            total[row, output] += forks.mean[output]


@kernel
def _add_shares(
    tree: SparseTree, matrix: NDArray[np.float64], rows: NDArray[np.intp], forks: Forks, total: NDArray[np.float64]
) -> None:
    for row in rows:
        stop = deciding_node(tree.nodes, matrix[row], 0.0)
        if tree.nodes[stop]["feature"] == LEAF:
            _add_leaf(tree, stop, 1.0, total[row])
        else:
            _blend_shares(tree, stop, matrix[row], forks)
            for output in range(tree.outputs):
                total[row, output] += forks.mean[output]


@subroutine
def _blend_shares(tree: SparseTree, start: int, row: NDArray[np.float64], forks: Forks) -> None:
    """`blend`, for a sparse tree."""
    for output in range(tree.outputs):
        forks.mean[output] = 0.0
    forks.nodes[0], forks.shares[0], pending = start, 1.0, 1
    while pending:
        pending -= 1
        index, share = forks.nodes[pending], forks.shares[pending]
        if tree.nodes[index]["feature"] == LEAF:
            _add_leaf(tree, index, share, forks.mean)
        else:
            right = right_share(tree.nodes, index, row, share, pending)
            pending = push_children(forks, pending, tree.nodes[index]["left"], share, right)


@step
def _add_leaf(tree: SparseTree, leaf: int, share: float, total: NDArray[np.float64]) -> None:
    for entry in range(tree.spans[leaf, 0], tree.spans[leaf, 1]):
        total[tree.classes[entry]] += share * (tree.weights[entry] / tree.nodes[leaf]["weight"])
