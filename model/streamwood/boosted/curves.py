"""The additive model that boosting starts from: a smooth curve for each feature, fitted as in ridge regression.

Trees take one feature at a time, so they are poor at adding up many weak ones that say much the same. Each curve ends
as a small tree on its one feature, and is then stored, asked and explained like any other.
"""

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import total_of
from streamwood.boosted.bins import MAX_BINS, Binned
from streamwood.boosted.caution import chance_gain, curvatures
from streamwood.boosted.growing import Recipe, Rows, find_residuals, grow_tree, new_work
from streamwood.boosted.histograms import Floats, Offered
from streamwood.boosted.smoothing import Smoother, Table, by_feature
from streamwood.compiled import kernel
from streamwood.trees.layout import NODE, Tree

_RIDGE = 30.0  # rows of evidence for a flat curve, times the number of features
_ITERATIONS = 16
_LONGEST_STEP = 4.0  # of any row's logit, in one iteration
_TAKEN = 0.6  # of each curve. The trees, which see features together, make up the rest
_MOST_CURVES, _LEAVES, _LIGHTEST = 128, 16, 5.0
MOST_CURVE_NODES = _MOST_CURVES * (2 * _LEAVES - 1)
_NEGLIGIBLE = 0.03  # of what a split gains by chance: a curve or a step that matters less is left out


def fit_curves(binned: Binned, rows: Rows, classifies: bool, max_nodes: int) -> list[Tree]:
    """For a single output. The trees are added to the rows' scores."""
    start, weights = rows.scores.copy(), _by_bin(binned, rows.weights)
    curves = _TAKEN * _solved(binned, rows, classifies, Smoother(binned, weights))
    noise = chance_gain(rows, classifies) * len(rows.weights) / (total_of(curvatures(rows, classifies)) + 1e-30)
    strengths, steps, trees = by_feature(weights * curves * curves)[:, 0], np.zeros_like(curves), []
    for feature in np.argsort(-strengths, kind="stable")[:_MOST_CURVES]:
        if strengths[feature] <= _NEGLIGIBLE * noise or max_nodes < 2 * _LEAVES - 1:
            break
        tree, steps[feature] = _as_tree(binned, feature, curves[feature], weights[feature], _NEGLIGIBLE * noise)
        trees.append(tree)
        max_nodes -= len(tree.nodes)
    rows.scores[:] = start + _by_row(binned, steps)
    for _ in range(4 if trees and classifies else 0):  # logits that are spread out need another mean
        find_residuals(rows, classifies)
        shift = _mean_step(rows, curvatures(rows, classifies))
        rows.scores[:] += shift
        trees[0].values[:] += shift
    return trees


def _solved(binned: Binned, rows: Rows, classifies: bool, smoother: Smoother) -> Table:
    """By conjugate gradients (Polak and Ribière), with the prior as the preconditioner. It moves the rows' scores."""
    find_residuals(rows, classifies)
    slopes = _by_bin(binned, rows.weights * rows.residuals[:, 0])
    # Each feature has room by what it tells alone, so useless ones take little from the others.
    told = np.maximum(by_feature(slopes * smoother.smoothed(slopes)), 0.0)
    row_curvature = total_of(curvatures(rows, classifies)) / len(rows.weights)
    room = told / (total_of(told) * _RIDGE * row_curvature + 1e-30)
    # `pull` is the penalty's slope at `curves`, and `its_pull` that at `direction`.
    curves, pull, direction, its_pull, last_slopes = np.zeros((5, *slopes.shape))
    last_size = np.inf
    for _ in range(_ITERATIONS):
        smoothed = room * smoother.smoothed(slopes)
        if not (size := total_of(slopes * smoothed)) > 1e-3:
            break
        kept = max(size - total_of(last_slopes * smoothed), 0.0) / last_size
        direction, its_pull = smoothed + kept * direction, slopes + kept * its_pull
        change, own = _by_row(binned, direction), curvatures(rows, classifies)
        change -= np.float32(total_of(own * change) / (total_of(own) + 1e-30))
        length = total_of(slopes * direction) / (total_of(own * change * change) + total_of(direction * its_pull))
        if classifies:
            length /= max(abs(length) * float(np.abs(change).max()) / _LONGEST_STEP, 1.0)
        curves, pull = curves + length * direction, pull + length * its_pull
        rows.scores[:] += np.float32(length) * change + _mean_step(rows, own)
        find_residuals(rows, classifies)
        last_size, last_slopes, slopes = size, slopes, _by_bin(binned, rows.weights * rows.residuals[:, 0]) - pull
    return np.asarray(curves)


def _mean_step(rows: Rows, own_curvatures: Floats) -> np.float32:
    newton = total_of(rows.weights * rows.residuals[:, 0]) / (total_of(own_curvatures) + 1e-30)
    return np.float32(min(max(newton, -1.0), 1.0))


def _as_tree(binned: Binned, feature: int, curve: Table, weights: Table, least_gain: float) -> tuple[Tree, Table]:
    """A tree that is grown with the bins as its rows, and its value in each bin."""
    bins, own = weights.nonzero()[0].astype(np.uint8), slice(feature, feature + 1)
    alone = Binned(bins[:, np.newaxis], bins[np.newaxis], *(array[own] for array in binned[2:]))  # type: ignore[arg-type]
    scores, residuals = np.zeros((2, len(bins), 1), np.float32)
    rows = Rows(curve[bins].astype(np.float32), weights[bins].astype(np.float32), scores, residuals)
    offered = Offered(np.zeros(1, np.int64), np.array([0, binned.counts[feature] + 1]))
    exactly = Recipe(False, 1.0, 1e-9, _LIGHTEST, cuts=MAX_BINS + 1, least_gain=least_gain, sampled=1e9)
    tree = Tree(np.zeros(2 * _LEAVES - 1, NODE), np.zeros((2 * _LEAVES - 1, 1), np.float32))
    size, steps = (
        grow_tree(alone, offered, rows, exactly, 0, new_work(alone, 1, _LEAVES, 1), tree),
        np.zeros_like(curve),
    )
    steps[bins] = scores[:, 0]
    return Tree(tree.nodes[:size], tree.values[:size]), steps


def _by_bin(binned: Binned, values: Floats) -> Table:
    table = np.zeros((len(binned.counts), binned.counts.max() + 1))
    _add_to_bins(binned.by_row, values, table)
    return table


def _by_row(binned: Binned, table: Table) -> Floats:
    """[rows, 1]"""
    totals = np.zeros(len(binned.by_row), np.float32)
    _add_to_rows(binned.by_feature, table.astype(np.float32), totals)
    return totals[:, np.newaxis]


@kernel
def _add_to_bins(by_row: NDArray[np.uint8], values: Floats, table: Table) -> None:
    for row in range(len(by_row)):
        value = values[row]
        for feature in range(len(table)):
            table[feature, by_row[row, feature]] += value


@kernel
def _add_to_rows(bins: NDArray[np.uint8], table: Floats, totals: Floats) -> None:
    for feature in range(len(table)):
        for row in range(len(totals)):
            totals[row] += table[feature, bins[feature, row]]
