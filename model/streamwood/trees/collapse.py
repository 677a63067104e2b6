"""Turning splits back into leaves."""

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel
from streamwood.trees.layout import LEAF, NO_SLOT, Tree
from streamwood.trees.sparse import AnyTree, SparseTree, compacted
from streamwood.trees.statistics import split_gains, summarised_in_part


def collapse(tree: AnyTree, make_leaf: NDArray[np.bool_]) -> AnyTree:
    """A compact copy in which the marked nodes are leaves."""
    if isinstance(tree, Tree):
        return collapse_and_trace(tree, make_leaf)[0]
    nodes, kept = _collapse_nodes(tree, make_leaf)
    return compacted(tree._replace(nodes=nodes, spans=tree.spans[kept]))


def collapse_and_trace(tree: Tree, make_leaf: NDArray[np.bool_]) -> tuple[Tree, NDArray[np.bool_]]:
    """`collapse`, and which of the old nodes remain. They keep their order."""
    nodes, kept = _collapse_nodes(tree, make_leaf)
    return Tree(nodes, tree.values[kept]), kept


def strongest_part(tree: SparseTree, max_nodes: int) -> Tree:
    """The dense tree, summarised and without its `weakest_links`. It is never dense at its full size."""
    nodes, _ = summarised_in_part(tree, np.zeros(len(tree.nodes), np.bool_))
    tree = tree._replace(nodes=nodes)
    nodes, kept = _collapse_nodes(tree, weakest_links(tree, max_nodes))
    return Tree(nodes, summarised_in_part(tree, kept)[1])


def _collapse_nodes(tree: AnyTree, make_leaf: NDArray[np.bool_]) -> tuple[NDArray[np.void], NDArray[np.bool_]]:
    kept = np.zeros(len(tree.nodes), np.bool_)
    _mark_kept(tree.nodes, make_leaf, kept)
    nodes = tree.nodes[kept]
    cut = make_leaf[kept] & (nodes["feature"] != LEAF)
    for name, value in (("feature", LEAF), ("slot", NO_SLOT), ("threshold", 0), ("categorical", 0), ("missing", 0)):
        nodes[name][cut] = value
    splits = nodes["feature"] != LEAF
    nodes["left"][splits] = (np.cumsum(kept) - 1)[nodes["left"][splits]]
    nodes["left"][cut] = 0
    return nodes, kept


def weakest_links(tree: AnyTree, max_nodes: int) -> NDArray[np.bool_]:
    """The splits to collapse to leave at most `max_nodes`. A split is as strong as the best one at or below it."""
    strength = split_gains(tree)
    _raise_to_best_below(tree.nodes, strength)
    splits = (tree.nodes["feature"] != LEAF).nonzero()[0]
    strongest_first = splits[np.argsort(-strength[splits], kind="stable")]  # on a tie, parents come first
    weak = np.zeros(len(tree.nodes), np.bool_)
    weak[strongest_first[(max_nodes - 1) // 2 :]] = True
    return weak


@kernel
def _mark_kept(nodes: NDArray[np.void], make_leaf: NDArray[np.bool_], kept: NDArray[np.bool_]) -> None:
    kept[0] = True
    for index in range(len(nodes)):
        if kept[index] and nodes[index]["feature"] != LEAF and not make_leaf[index]:
            kept[nodes[index]["left"]] = kept[nodes[index]["left"] + 1] = True


@kernel
def _raise_to_best_below(nodes: NDArray[np.void], strength: NDArray[np.float64]) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        if nodes[index]["feature"] != LEAF:
            left = nodes[index]["left"]
            strength[index] = max(strength[index], strength[left], strength[left + 1])
