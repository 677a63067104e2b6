"""A fit of boosted trees, which can be grown a few trees at a time. It depends on its rows and seed alone."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import total_of, uniforms
from streamwood.boosted.bins import bin_rows
from streamwood.boosted.caution import Caution
from streamwood.boosted.curves import MOST_CURVE_NODES, fit_curves
from streamwood.boosted.growing import Recipe, Rows, grow_tree, new_work
from streamwood.boosted.histograms import WIDE, Offered
from streamwood.boosted.strays import within_reach
from streamwood.members.chain import Chain, chain_of
from streamwood.trees.layout import LEAF, NO_SLOT, NODE, Tree
from streamwood.trees.statistics import summarised

TREES, LEAVES = 110, 40
MOST_NODES = 1 + TREES * (2 * LEAVES - 1) + MOST_CURVE_NODES
_NUMBERS = Recipe(classifies=False, rate=0.14, damping=5.0, lightest=5.0)
_TWO_CLASSES = Recipe(classifies=True, rate=0.12, damping=2.0, lightest=1.0)
_OFFERED_SHARE = 0.75  # of the features, to each tree
_MOST_OFFERED, _MOST_WITH_MANY_CLASSES = 64, 32
_REVIEW_EVERY = 10  # trees
_RAREST_CLASS = 2  # rows
_HEAVIEST = 2_000  # times the median weight
_UNFITTED_CLASS = 3.0  # how far its logit lies below the others' mean


class Labelled(NamedTuple):
    matrix: NDArray[np.float64]  # [rows, features]
    targets: NDArray[np.float64]  # [rows]; the number, or the class's index
    weights: NDArray[np.float64]  # [rows]


class Boosting:
    def __init__(
        self, given: Labelled, categorical: NDArray[np.bool_], classifies: bool, max_nodes: int, seed: int
    ) -> None:
        """`max_nodes` is for all the trees together."""
        self._seed = seed
        self.leaves = min(max((max_nodes // TREES + 1) // 2, 4), LEAVES)
        self.wanted = min(TREES, (max_nodes - 1) // (2 * self.leaves - 1))
        rows = _of_common_classes(given.targets) if classifies else within_reach(given.targets)
        targets, weights = given.targets[rows], _relative(given.weights[rows])
        self._range, self._scale = (targets.min(), targets.max()), 1.0
        if classifies:
            self._classes, places = np.unique(targets.astype(np.intp), return_inverse=True)
            # Rounded, since libraries' last digits differ.
            logits = np.array([round(math.log(total + 0.5), 6) for total in np.bincount(places, weights).tolist()])
            self._base = logits - math.fsum(logits) / len(logits)
            self._boldest = _TWO_CLASSES if len(logits) == 2 else _many_classes(len(logits))
            start, targets = logits[1:] - logits[0] if len(logits) == 2 else self._base, places.astype(np.float64)
        else:
            self._base = np.array([total_of(weights * targets) / total_of(weights)])
            self._scale = math.sqrt(total_of((targets - self._base) ** 2) / len(targets)) or 1.0
            self._boldest, start, targets = _NUMBERS, np.zeros(1), (targets - self._base) / self._scale
        again = _of_rare_classes(targets) if classifies else rows[:0]
        self._binned = bin_rows(given.matrix, rows, categorical, again)
        if not len(self._binned.columns) or self._range[0] == self._range[1]:
            self.wanted = 0
        scores = np.tile(start.astype(np.float32), (len(rows), 1))
        self._rows = Rows(targets.astype(np.float32), weights.astype(np.float32), scores, np.empty_like(scores))
        most = _MOST_OFFERED if len(start) == 1 else _MOST_WITH_MANY_CLASSES
        self._offered = min(math.ceil(_OFFERED_SHARE * len(self._binned.columns)), most)
        self._work = new_work(self._binned, self._offered, self.leaves, len(start))
        self._trees: list[Tree] = []
        self._curves: list[Tree] = []
        self._caution, self._recipe = Caution(self._rows, self._boldest, len(self._binned.columns) or 1), self._boldest
        if self.wanted and len(start) == 1:
            spare = max_nodes - 1 - self.wanted * (2 * self.leaves - 1)
            self._curves = fit_curves(self._binned, self._rows, classifies, spare)

    @property
    def care(self) -> float:
        return self._caution.care()

    def grow(self, share: float = 1.0) -> None:
        """Until that share of the trees is grown."""
        outputs, capacity = self._rows.scores.shape[1], 2 * self.leaves - 1
        for number in range(len(self._trees), int(share * self.wanted)):
            if number % _REVIEW_EVERY == 0:
                self._recipe = self._caution.recipe()
            key = (self._seed + number) % 2**63
            draws = uniforms(key, len(self._binned.columns) + 2 * outputs)
            if outputs > 1:
                self._work.lanes[:] = 1 + np.argsort(draws[:outputs], kind="stable") % (WIDE - 1)
                self._work.signs[:] = np.where(draws[outputs : 2 * outputs] < 0.5, -1, 1)
            tree = Tree(np.zeros(capacity, NODE), np.zeros((capacity, outputs), np.float32))
            offered = self._offer(draws[2 * outputs :])
            size = grow_tree(self._binned, offered, self._rows, self._recipe, key ^ 2**62, self._work, tree)
            self._trees.append(Tree(tree.nodes[:size], tree.values[:size]))

    def finished(self, outputs: int) -> Chain:
        """All the trees, summarised. The first is a bare root: the answer that ignores the features."""
        self.grow()
        root = np.zeros(1, NODE)
        root["feature"], root["slot"], root["weight"] = LEAF, NO_SLOT, len(self._rows.targets)
        trees = [Tree(root, self._widened(self._base[np.newaxis], outputs, -_UNFITTED_CLASS))]
        for nodes, values in (*self._curves, *self._trees):
            if self._boldest is _TWO_CLASSES:
                values = values * [-0.5, 0.5]
            trees.append(summarised(Tree(nodes, self._widened(values.astype(np.float64) * self._scale, outputs, 0.0))))
        chain = chain_of(trees)
        if self._boldest.classifies:
            chain.class_counts[self._classes] = np.bincount(self._rows.targets.astype(np.intp), self._rows.weights)
        else:
            chain.calibration["low"], chain.calibration["high"] = self._range
        return chain

    def _widened(self, values: NDArray[np.float64], outputs: int, unfitted: float) -> NDArray[np.float64]:
        if not self._boldest.classifies:
            return values
        widened = np.full((len(values), outputs), unfitted)
        widened[:, self._classes] = values
        return widened

    def _offer(self, draws: NDArray[np.float64]) -> Offered:
        """Where features are so many that a tree sees few of them, those that have gained most are drawn most."""
        gains = self._work.gains
        if self._offered >= _MOST_WITH_MANY_CLASSES and (total := total_of(gains)):
            draws = draws / (gains + total / len(gains))
        features = np.sort(np.argsort(draws, kind="stable")[: self._offered])
        starts = np.zeros(self._offered + 1, np.int64)
        np.cumsum(self._binned.counts[features] + 1, out=starts[1:])
        return Offered(features, starts)


def _many_classes(count: int) -> Recipe:
    """The more classes share a tree's splits, the less it does for each, so the longer its steps."""
    rate = min(0.15 * math.sqrt(max(count / 10, 1)), 0.25)
    return Recipe(classifies=True, rate=rate, damping=0.3, lightest=0.1)


def _of_common_classes(targets: NDArray[np.float64]) -> NDArray[np.intp]:
    """A class that has come once may be junk, and would cost as much time as any other."""
    classes = targets.astype(np.intp)
    counts = np.bincount(classes)
    return (counts[classes] >= min(_RAREST_CLASS, counts.max())).nonzero()[0]


def _of_rare_classes(targets: NDArray[np.float64]) -> NDArray[np.intp]:
    """Their rows, each so often that the class has about a quarter of an even share. Else one bin may hold it."""
    classes = targets.astype(np.intp)
    counts = np.bincount(classes)
    return np.repeat(np.arange(len(classes)), (len(classes) // (4 * len(counts)) // counts)[classes])


def _relative(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    capped = np.minimum(weights, _HEAVIEST * (usual := np.median(weights))) / usual
    return capped * (len(capped) / total_of(capped))
