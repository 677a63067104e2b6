"""An exact classification tree that keeps only the classes which its leaves hold.

An entry is one class's weight in one leaf. Entries lie leaf after leaf from left to right, so those below any node are
one stretch, and a node's shares are that stretch added up by class, over the node's weight.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel
from streamwood.trees.layout import Tree


class SparseTree(NamedTuple):
    nodes: NDArray[np.void]  # [nodes] of NODE
    spans: NDArray[np.int32]  # [nodes, 2]; where the entries below each node start and end
    classes: NDArray[np.int16]  # [entries]
    weights: NDArray[np.float64]  # [entries]; not shares, so that whole counts add up without rounding
    outputs: int  # classes in the model

    @property
    def size_bytes(self) -> int:
        return self.nodes.nbytes + self.spans.nbytes + self.classes.nbytes + self.weights.nbytes


AnyTree = Tree | SparseTree


def compacted(tree: SparseTree) -> SparseTree:
    """A copy with one entry for each class of a leaf, and none for the class -1."""
    starts_leaf = np.zeros(len(tree.classes) + 1, np.bool_)
    starts_leaf[tree.spans[:, 0]] = True
    classes, weights, moved = tree.classes.copy(), tree.weights.copy(), np.empty(len(starts_leaf), np.int32)
    _merge_entries(classes, weights, starts_leaf, np.full(tree.outputs, -1), moved)
    used = moved[-1]
    return SparseTree(tree.nodes, moved[tree.spans], classes[:used].copy(), weights[:used].copy(), tree.outputs)


def values_at(tree: AnyTree, nodes: slice) -> NDArray[np.float64]:
    """[nodes, outputs]"""
    if isinstance(tree, Tree):
        return tree.values[nodes]
    spans = tree.spans[nodes]
    sums = np.zeros((len(spans), tree.outputs))
    _add_up(tree, spans, sums)
    sums /= tree.nodes["weight"][nodes, np.newaxis]
    return sums


def dense(tree: AnyTree) -> Tree:
    """With a value for every node and output, which can take far more memory."""
    return Tree(tree.nodes, values_at(tree, slice(None)))


@kernel
def _merge_entries(
    classes: NDArray[np.int16],
    weights: NDArray[np.float64],
    starts_leaf: NDArray[np.bool_],
    last_place: NDArray[np.int64],
    moved: NDArray[np.int32],
) -> None:
    """In place. `moved` gets the new place of each border between leaves."""
    used = leaf_start = 0
    for entry in range(len(classes)):
        moved[entry], label = used, classes[entry]
        if starts_leaf[entry]:
            leaf_start = used
        if label < 0:
            continue
        if last_place[label] >= leaf_start:
            weights[last_place[label]] += weights[entry]
        else:
            classes[used], weights[used], last_place[label] = label, weights[entry], used
            used += 1
    moved[len(classes)] = used


@kernel
def _add_up(tree: SparseTree, spans: NDArray[np.int32], sums: NDArray[np.float64]) -> None:
    for place in range(len(spans)):
        for entry in range(spans[place, 0], spans[place, 1]):
            sums[place, tree.classes[entry]] += tree.weights[entry]
