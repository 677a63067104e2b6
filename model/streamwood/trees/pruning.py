"""Cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984), for exact and Hoeffding trees alike.

A tree costs the impurity of its leaves plus `alpha` for each leaf. As alpha rises, splits stop paying for themselves
one at a time, the weakest link first.
"""

import heapq
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import allocating_kernel
from streamwood.trees.collapse import collapse
from streamwood.trees.layout import LEAF
from streamwood.trees.sparse import AnyTree

CANDIDATES = 32  # alphas that validation tries


class PruningStep(NamedTuple):
    alpha: float  # from this price on, the tree is this small
    impurity: float  # of its leaves, averaged by weight
    leaves: int


class WeakestLinks:
    """The order in which a tree's splits give way. Finding it once makes each further pruning cheap."""

    def __init__(self, tree: AnyTree) -> None:
        self.tree = tree
        weights = tree.nodes["weight"]
        costs = tree.nodes["impurity"] * weights / (weights[0] or 1.0)
        left = np.where(tree.nodes["feature"] == LEAF, LEAF, tree.nodes["left"]).astype(np.int64)
        steps = np.array(_give_way(left, costs))
        self._nodes = steps[1:, 0].astype(np.intp)
        self.alphas, self._impurities, self._leaves = steps[:, 1], steps[:, 2], steps[:, 3].astype(np.int64)

    def path(self) -> list[PruningStep]:
        """From the whole tree, at alpha 0, to its root alone."""
        return list(map(PruningStep, self.alphas.tolist(), self._impurities.tolist(), self._leaves.tolist()))

    def pruned(self, alpha: float) -> AnyTree:
        if alpha == 0:
            return self.tree
        make_leaf = np.zeros(len(self.tree.nodes), np.bool_)
        make_leaf[self._nodes[self.alphas[1:] <= alpha]] = True
        return collapse(self.tree, make_leaf)


def prune(tree: AnyTree, alpha: float) -> AnyTree:
    return WeakestLinks(tree).pruned(alpha) if alpha else tree


def choose_alpha(trees: Sequence[AnyTree], loss: Callable[[list[AnyTree]], float]) -> float:
    """The alpha whose pruned trees have the least `loss` on held-out rows. In a tie the smaller trees win."""
    links = [WeakestLinks(tree) for tree in trees]
    steps = np.unique(np.concatenate([link.alphas for link in links]))[::-1]
    between = np.sqrt(steps[:-1]) * np.sqrt(steps[1:])  # well inside each step; the last is 0, which prunes nothing
    if not len(between):
        return 0.0
    # Each candidate leaves a constant factor more splits than the one before.
    candidates = between[np.unique(np.geomspace(1, len(between), CANDIDATES).round().astype(np.intp)) - 1]
    return min(candidates.tolist(), key=lambda alpha: loss([link.pruned(alpha) for link in links]))  # type: ignore[no-any-return]


def squared_errors(values: NDArray[np.float64], truth: NDArray[np.float64], classifies: bool) -> NDArray[np.float64]:
    """[rows]: the loss that validation minimises. For classes it is the Brier score, far less noisy than accuracy."""
    wanted = np.arange(values.shape[1]) == truth[:, np.newaxis] if classifies else truth[:, np.newaxis]
    return ((values - wanted) ** 2).sum(axis=1)  # type: ignore[no-any-return]


@allocating_kernel
def _give_way(left: NDArray[np.int64], costs: NDArray[np.float64]) -> list[tuple[float, float, float, float]]:
    """Steps of (node made a leaf, alpha, cost of all leaves, leaves). The first is the whole tree."""
    parent = np.full(len(left), -1)
    leaves = np.full(len(left), 1)
    below = costs.copy()  # the cost of the leaves under each node
    queue = [(0.0, 0) for _ in range(0)]  # (alpha, node); spelt so that numba can infer the type
    for node in range(len(left) - 1, -1, -1):
        if left[node] != LEAF:
            parent[left[node]] = parent[left[node] + 1] = node
            leaves[node] = leaves[left[node]] + leaves[left[node] + 1]
            below[node] = below[left[node]] + below[left[node] + 1]
            heapq.heappush(queue, ((costs[node] - below[node]) / (leaves[node] - 1), node))

    steps = [(-1.0, 0.0, below[0], float(leaves[0]))]
    while leaves[0] > 1:
        queued, node = heapq.heappop(queue)
        above = node
        while above >= 0 and leaves[above] > 1:
            above = parent[above]
        if above >= 0:
            continue  # it went with an ancestor
        alpha = (costs[node] - below[node]) / (leaves[node] - 1)
        if alpha > queued:  # losing a weaker link only ever strengthens a node, so the queue can be mended late
            heapq.heappush(queue, (alpha, node))
            continue
        added, removed = costs[node] - below[node], leaves[node] - 1
        above = node
        while above >= 0:
            below[above] += added
            leaves[above] -= removed
            above = parent[above]
        steps.append((float(node), max(alpha, steps[-1][1]), below[0], float(leaves[0])))
    return steps
