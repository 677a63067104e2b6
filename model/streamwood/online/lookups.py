"""Lookup trees: a ready-made leaf for nearly every value of a feature with hundreds of categories.

Such a feature can matter greatly while no single split on it gains enough to be noticed. A lookup tree halves the range
of the categories' hashes again and again. It is an ordinary tree, so it learns, grows and is pruned like the others.
"""

import numpy as np

from streamwood.records.values import CODE_RANGE
from streamwood.trees.layout import LEAF, MISSING_BOTH, NO_SLOT, NODE, Tree

_MAX_DEPTH = 10
_UNSEEN_WEIGHT = 1e-3  # of a leaf that no record has reached


def lookup_tree(column: int, replaced: Tree, max_nodes: int, max_depth: int) -> Tree:
    """Every leaf starts at the mean value of the tree that it replaces, which must be summarised."""
    depth = min(_MAX_DEPTH, max_depth, max_nodes.bit_length() - 2)
    index, first_leaf = np.arange(2 ** (depth + 1) - 1), 2**depth - 1
    levels = np.repeat(np.arange(depth + 1), 2 ** np.arange(depth + 1))
    nodes = np.zeros(len(index), NODE)
    nodes["depth"], nodes["weight"] = levels, _UNSEEN_WEIGHT * 2 ** (depth - levels)
    nodes["feature"], nodes["slot"], nodes["impurity"] = LEAF, NO_SLOT, replaced.nodes["impurity"][0]
    splits, index, levels = nodes[:first_leaf], index[:first_leaf], levels[:first_leaf]
    splits["feature"], splits["left"], splits["missing"] = column, 2 * index + 1, MISSING_BOTH
    splits["threshold"] = CODE_RANGE * (index + 1.5 - 2**levels) / 2**levels
    return Tree(nodes, np.tile(replaced.values[0], (len(nodes), 1)))


def lookups_to_plant(trees: list[Tree], columns: tuple[int, ...]) -> list[tuple[int, int]]:
    """(tree, column) for each of the columns that has no lookup tree yet, as far as half of the trees will go."""
    places = range(len(trees) - len(trees) // 2, len(trees))
    roots = {place: trees[place].nodes[0] for place in places}
    held = {place: int(root["feature"]) for place, root in roots.items() if root["threshold"] == CODE_RANGE / 2}
    free = [place for place in reversed(places) if held.get(place) not in columns]
    return list(zip(free, (column for column in columns if column not in held.values()), strict=False))
