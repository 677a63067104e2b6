"""A fit of boosted trees, which can be grown a few trees at a time. It depends on its rows and seed alone."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import total_of, uniforms
from streamwood.boosted.bins import bin_rows
from streamwood.boosted.caution import Caution
from streamwood.boosted.curves import MOST_CURVE_NODES, fit_curves
from streamwood.boosted.growing import HistogramGrower, Loss
from streamwood.boosted.many_classes import ManyClasses
from streamwood.boosted.one_output import OneOutput
from streamwood.boosted.strays import within_reach
from streamwood.boosted.work import Recipe
from streamwood.members.chain import Chain, neutral_calibration
from streamwood.trees.layout import LEAF, NO_SLOT, NODE, Tree

TREES, LEAVES = 110, 40
MOST_NODES = 1 + TREES * (2 * LEAVES - 1) + MOST_CURVE_NODES
_NUMBERS = Recipe(rate=0.14, damping=5.0, lightest=5.0)
_TWO_CLASSES = Recipe(rate=0.12, damping=2.0, lightest=1.0)
_NUMBERS_LOOSENESS, _LOGITS_LOOSENESS, _LEAST_CURVATURE = 0.3, 0.16, 0.02
_OFFERED_SHARE = 0.75  # of the features, to each tree
_MOST_OFFERED, _MOST_WITH_MANY_CLASSES = 64, 32
_ROUND = 10  # trees that share a recipe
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
        self._seed, self._classifies = seed, classifies
        leaves = min(max((max_nodes // TREES + 1) // 2, 4), LEAVES)
        self.wanted, self.grown = min(TREES, (max_nodes - 1) // (2 * leaves - 1)), 0
        rows = _of_common_classes(given.targets) if classifies else within_reach(given.targets)
        targets, (weights, self._usual_weight) = given.targets[rows], _relative(given.weights[rows])
        self._range, self._scale = (targets.min(), targets.max()), 1.0
        self._loss, boldest = (self._class_loss if classifies else self._number_loss)(targets, weights)
        binned = bin_rows(given.matrix, rows, categorical, _of_rare_classes(targets) if classifies else rows[:0])
        if not len(binned.columns) or self._range[0] == self._range[1]:
            self.wanted = 0
        most = _MOST_OFFERED if self._loss.outputs == 1 else _MOST_WITH_MANY_CLASSES
        self._offered = min(math.ceil(_OFFERED_SHARE * len(binned.columns)), most)
        self._grower = HistogramGrower(binned, self._loss, self._offered, leaves, boldest)
        self._caution = Caution(self._loss, boldest, len(binned.columns) or 1)
        curves: list[Tree] = []
        if self.wanted and isinstance(self._loss, OneOutput):
            curves = fit_curves(binned, self._loss, max_nodes - 1 - self.wanted * (2 * leaves - 1))
        # The base comes first, then the curves.
        self._first, self._capacity = 1 + len(curves), 2 * leaves - 1
        shape = self._first + self.wanted, max([self._capacity, *(len(curve.nodes) for curve in curves)])
        self._nodes, self._values = np.zeros(shape, NODE), np.zeros((*shape, self._loss.outputs), np.float32)
        self._sizes, root = np.ones(shape[0], np.int64), self._nodes[0, 0]
        root["feature"], root["slot"], root["weight"] = LEAF, NO_SLOT, len(rows)
        for tree, (nodes, values) in enumerate(curves, start=1):
            self._sizes[tree] = size = len(nodes)
            self._nodes[tree, :size], self._values[tree, :size] = nodes, values

    def _class_loss(self, targets: NDArray[np.float64], weights: NDArray[np.float64]) -> tuple[Loss, Recipe]:
        self._classes, labels = np.unique(targets.astype(np.intp), return_inverse=True)
        self._class_counts = np.bincount(labels, weights)
        counts = self._class_counts + 0.5
        logits = np.array([round(math.log(count), 6) for count in counts.tolist()])  # libraries' last digits differ
        self._base = logits - math.fsum(logits) / len(logits)
        if len(logits) > 2:
            return ManyClasses(labels, weights.astype(np.float32), counts / total_of(counts)), _many_classes(
                len(logits)
            )
        return OneOutput(
            True, labels.astype(np.float32), weights.astype(np.float32), logits[-1] - logits[0]
        ), _TWO_CLASSES

    def _number_loss(self, targets: NDArray[np.float64], weights: NDArray[np.float64]) -> tuple[Loss, Recipe]:
        self._base = np.array([total_of(weights * targets) / total_of(weights)])
        self._scale = math.sqrt(total_of((targets - self._base) ** 2) / len(targets)) or 1.0
        standard = (targets - self._base) / self._scale
        return OneOutput(False, standard.astype(np.float32), weights.astype(np.float32), 0.0), _NUMBERS

    @property
    def care(self) -> float:
        return self._caution.care()

    @property
    def looseness(self) -> float:
        """For `follow`. Rows that are fitted with confidence have little curvature, and hold their leaves loosely."""
        looseness = _NUMBERS_LOOSENESS
        if self._classifies:
            curvature = self._loss.moments().curvature / len(self._loss.rows.weights)
            looseness = _LOGITS_LOOSENESS / (_LEAST_CURVATURE + (2 if self._loss.outputs == 1 else 1) * curvature)
        return looseness / max(self._usual_weight, 1e-100)

    def grow(self, share: float = 1.0) -> None:
        """In whole rounds, until that share of the trees is grown."""
        while self.grown < share * self.wanted:
            recipe, offers = self._caution.recipe(), self._offers()
            for features in offers[: self.wanted - self.grown]:
                tree, key = self._first + self.grown, (self._seed + self.grown) % 2**63 ^ 2**62
                nodes = self._nodes[tree, : self._capacity]
                self._sizes[tree] = self._grower.grow(features, recipe, key, nodes, self._values[tree])
                self.grown += 1

    def finished(self, outputs: int) -> Chain:
        """Only leaves have values. The first tree is a bare root: the answer that ignores the features."""
        self.grow()
        fitted = self._values.astype(np.float64) * self._scale
        chain = Chain(self._nodes, fitted, self._sizes, np.zeros(outputs), neutral_calibration())
        if not self._classifies:
            chain.values[0, 0] = self._base
            chain.calibration["low"], chain.calibration["high"] = self._range
            return chain
        values = np.zeros((*self._nodes.shape, outputs))
        values[:, :, self._classes] = fitted * [-0.5, 0.5] if len(self._classes) == 2 else fitted
        values[0, 0] = -_UNFITTED_CLASS
        values[0, 0, self._classes], chain.class_counts[self._classes] = self._base, self._class_counts
        return chain._replace(values=values)

    def _offers(self) -> NDArray[np.int64]:
        """[trees of a round, offered]. Where a tree sees few of the features, those that gained most are drawn most."""
        gains = self._grower.work.gains
        draws = uniforms((self._seed + self.grown) % 2**63, _ROUND * len(gains)).reshape(_ROUND, len(gains))
        if self._offered >= _MOST_WITH_MANY_CLASSES and (total := total_of(gains)):
            draws /= gains + total / len(gains)
        return np.sort(np.argsort(draws, kind="stable")[:, : self._offered])


def _many_classes(count: int) -> Recipe:
    """The more classes share a tree's splits, the less it does for each, so the longer its steps."""
    rate = min(0.15 * math.sqrt(max(count / 10, 1)), 0.25)
    return Recipe(rate=rate, damping=0.3, lightest=0.1, bins=32)


def _of_common_classes(targets: NDArray[np.float64]) -> NDArray[np.intp]:
    """A class that has come once may be junk, and would cost as much time as any other."""
    classes = targets.astype(np.intp)
    counts = np.bincount(classes)
    return (counts[classes] >= min(_RAREST_CLASS, counts.max())).nonzero()[0]


def _of_rare_classes(targets: NDArray[np.float64]) -> NDArray[np.intp]:
    """Their rows, each so often that the class has about a quarter of an even share. Else one bin may hold it."""
    classes = targets.astype(np.intp)
    counts = np.bincount(classes)
    return np.repeat(
        np.arange(len(classes)), (len(classes) // (4 * np.count_nonzero(counts)) // counts.clip(1))[classes]
    )


def _relative(weights: NDArray[np.float64]) -> tuple[NDArray[np.float64], float]:
    """With a mean of one; and the weight that is then one."""
    capped = np.minimum(weights, _HEAVIEST * (usual := np.median(weights))) / usual
    mean = total_of(capped) / len(capped)
    return capped / mean, float(usual * mean)
