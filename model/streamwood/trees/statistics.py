"""The statistics of inner nodes, and what each split is worth."""

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel
from streamwood.trees.layout import LEAF, Tree


def split_gains(tree: Tree) -> NDArray[np.float64]:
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


@kernel
def _summarise(tree: Tree) -> None:
    for index in range(len(tree.nodes) - 1, -1, -1):
        node = tree.nodes[index]
        if node["feature"] == LEAF:
            continue
        left, right = node["left"], node["left"] + 1
        share = tree.nodes[right]["weight"] / (tree.nodes[left]["weight"] + tree.nodes[right]["weight"])
        node["impurity"] = (1 - share) * tree.nodes[left]["impurity"] + share * tree.nodes[right]["impurity"]
        for output in range(tree.values.shape[1]):
            difference = tree.values[right, output] - tree.values[left, output]
            tree.values[index, output] = tree.values[left, output] + share * difference
            node["impurity"] += share * (1 - share) * difference**2
