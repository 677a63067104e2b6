"""A tree is two flat arrays. The root is node 0, and children always lie after their parent.

That order is what lets a single backward loop visit children before parents, with no recursion and no stack.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LEAF = -1  # in `feature`: the node has no split
NO_SLOT = -1  # in `slot`: the node gathers no statistics for a split

# In `missing`: where a record goes that lacks the split's value.
MISSING_LEFT = 0
MISSING_RIGHT = 1
MISSING_BOTH = 2  # training saw too few such records to say: blend the children by their weights

ONLY_MISSING = -np.inf  # in `threshold`, with MISSING_LEFT: the split asks only whether the value is there

# Sizes and byte order are spelt out because these bytes are stored.
NODE = np.dtype(
    [
        ("threshold", "<f8"),  # numeric: values up to it go left. Categorical: this category's hash goes left
        ("feature", "<i4"),  # a column of the forest's vocabulary, or LEAF
        ("left", "<i4"),  # the right child is left + 1
        ("weight", "<f8"),  # of the records that reached the node
        ("impurity", "<f8"),  # per unit of weight: variance, Gini, or an exact tree's own criterion
        ("slot", "<i4"),  # a growing leaf's split statistics, or NO_SLOT
        ("categorical", "u1"),
        ("missing", "u1"),
        ("depth", "<u2"),
    ]
)


class Tree(NamedTuple):
    nodes: NDArray[np.void]  # [nodes] of NODE
    values: NDArray[np.float64]  # [nodes, outputs]: each node's class shares or mean; a correction in later stages


def empty_tree(outputs: int) -> Tree:
    nodes = np.zeros(1, NODE)
    nodes["feature"], nodes["slot"] = LEAF, NO_SLOT
    return Tree(nodes, np.zeros((1, outputs)))
