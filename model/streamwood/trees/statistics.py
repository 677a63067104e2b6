"""The statistics of inner nodes, and what each split is worth."""

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import allocating_kernel, as_int, kernel, step
from streamwood.trees.layout import LEAF, Tree
from streamwood.trees.sparse import AnyTree, SparseTree


def split_gains(tree: AnyTree) -> NDArray[np.float64]:
    """[nodes]: the weighted impurity that each split removes; 0 at leaves."""
    weight, impurity = tree.nodes["weight"], tree.nodes["impurity"]
    splits = (tree.nodes["feature"] != LEAF).nonzero()[0]
    gains = np.zeros(len(tree.nodes))
    for side in range(2):
        children = tree.nodes["left"][splits] + side
        gains[splits] += weight[children] * (impurity[splits] - impurity[children])
    return np.maximum(gains, 0.0)


def summarised(tree: Tree) -> Tree:
    """A copy whose inner nodes hold the mean and variance of the leaves below them.

    Learning updates only a leaf's value, which is what makes it fast; the rest follows when it is needed.
    """
    copy = Tree(tree.nodes.copy(), tree.values.copy())
    _summarise(copy)
    return copy


def summarised_in_part(tree: SparseTree, wanted: NDArray[np.bool_]) -> tuple[NDArray[np.void], NDArray[np.float64]]:
    """The nodes that `summarised` would give for the dense tree, and the values of the wanted ones only."""
    copy, values = tree._replace(nodes=tree.nodes.copy()), np.empty((wanted.sum(), tree.outputs))
    _summarise_depth_first(copy, np.where(wanted, np.cumsum(wanted) - 1, -1), values)
    return copy.nodes, values


@kernel
def _summarise(tree: Tree) -> None:
    for index in range(len(tree.nodes) - 1, -1, -1):
        if tree.nodes[index]["feature"] != LEAF:
            left = tree.nodes[index]["left"]
            _join(tree.nodes, index, tree.values[left], tree.values[left + 1], tree.values[index])


@allocating_kernel
def _summarise_depth_first(tree: SparseTree, places: NDArray[np.int64], values: NDArray[np.float64]) -> None:
    """In this order, only one node's values for each level have to wait for their sibling's."""
    pending = [(0, False)]  # (node, whether its children are done)
    waiting = [np.zeros(0) for _ in range(0)]  # spelt so that numba can infer the type
    while pending:
        index, children_done = pending.pop()
        node = tree.nodes[index]
        if node["feature"] == LEAF:
            waiting.append(np.zeros(tree.outputs))
            for entry in range(tree.spans[index, 0], tree.spans[index, 1]):
                waiting[-1][tree.classes[entry]] += tree.weights[entry] / node["weight"]
        elif children_done:
            right_values = waiting.pop()
            _join(tree.nodes, index, waiting[-1], right_values, waiting[-1])
        else:
            left = as_int(node["left"])
            pending.extend([(index, True), (left + 1, False), (left, False)])
            continue
        if places[index] >= 0:
            for output in range(tree.outputs):
                values[places[index], output] = waiting[-1][output]


@step
def _join(
    nodes: NDArray[np.void],
    index: int,
    left_values: NDArray[np.float64],
    right_values: NDArray[np.float64],
    values: NDArray[np.float64],
) -> None:
    """Work out a split's impurity and `values` from its children's."""
    left, right = nodes[nodes[index]["left"]], nodes[nodes[index]["left"] + 1]
    share = right["weight"] / (left["weight"] + right["weight"])
    impurity = (1 - share) * left["impurity"] + share * right["impurity"]
    for output in range(len(values)):
        difference = right_values[output] - left_values[output]
        values[output] = left_values[output] + share * difference
        impurity += share * (1 - share) * difference**2
    nodes[index]["impurity"] = impurity
