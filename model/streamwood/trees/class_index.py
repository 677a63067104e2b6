"""One class's share at any node of a sparse tree, without going through all the leaves below it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel, step
from streamwood.trees.sparse import SparseTree, values_at


class ClassIndex(NamedTuple):
    tree: SparseTree
    root: NDArray[np.float64]  # [outputs]; the shares of all the tree's rows
    first: NDArray[np.int64]  # [outputs + 1]; where each class starts in `entries`
    entries: NDArray[np.int32]  # [entries]; the tree's, by class and then in their own order
    # [2 * entries]; their weights are the second half, and place i is the sum of 2i and 2i + 1. Running totals would
    # be simpler, but the difference of two loses a light leaf among heavy ones.
    sums: NDArray[np.float64]


def class_index(tree: SparseTree) -> ClassIndex:
    entries = np.argsort(tree.classes, kind="stable").astype(np.int32)
    first = np.searchsorted(tree.classes[entries], np.arange(tree.outputs + 1))
    sums = np.concatenate([np.zeros(len(entries)), tree.weights[entries]])
    _add_pairs(sums)
    return ClassIndex(tree, values_at(tree, slice(1))[0], first, entries, sums)


@step
def class_share(index: ClassIndex, node: int, label: int) -> float:
    start = len(index.entries) + _first_from(index, label, index.tree.spans[node, 0])
    end = len(index.entries) + _first_from(index, label, index.tree.spans[node, 1])
    weight = 0.0
    while start < end:
        if start % 2:
            weight += index.sums[start]
        if end % 2:
            weight += index.sums[end - 1]
        start, end = (start + 1) // 2, end // 2
    share: float = weight / index.tree.nodes[node]["weight"]
    return share


@step
def _first_from(index: ClassIndex, label: int, entry: int) -> int:
    """The place of the class's first entry that is not before this one."""
    low: int = index.first[label]
    high: int = index.first[label + 1]
    while low < high:
        middle = (low + high) // 2
        if index.entries[middle] < entry:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _add_pairs(sums: NDArray[np.float64]) -> None:
    for place in range(len(sums) // 2 - 1, 0, -1):
        sums[place] = sums[2 * place] + sums[2 * place + 1]
