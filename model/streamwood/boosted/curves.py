"""The additive model that boosting starts from: a smooth curve for each feature, fitted as in ridge regression.

Trees take one feature at a time, so they are poor at adding up many weak ones that say much the same. Each curve ends
as a small tree on its one feature, and is then stored, asked and explained like any other.
"""

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import total_of
from streamwood.boosted.bins import MAX_BINS, Binned
from streamwood.boosted.growing import HistogramGrower
from streamwood.boosted.one_output import OneOutput
from streamwood.boosted.smoothing import Smoother, Table, by_feature
from streamwood.boosted.work import Floats, Recipe
from streamwood.compiled import kernel
from streamwood.trees.layout import NODE, Tree

_RIDGE = 30.0  # rows of evidence for a flat curve, times the number of features
_ITERATIONS = 8
_LONGEST_STEP = 4.0  # of any row's logit, in one iteration
_TAKEN = 0.6  # of each curve. The trees, which see features together, make up the rest
_MOST_CURVES, _LEAVES, _LIGHTEST = 128, 16, 5.0
MOST_CURVE_NODES = _MOST_CURVES * (2 * _LEAVES - 1)
_NEGLIGIBLE = 0.03  # of what a split gains by chance: a curve or a step that matters less is left out


def fit_curves(binned: Binned, loss: OneOutput, max_nodes: int) -> list[Tree]:
    """The trees are added to the rows' scores."""
    rows = loss.rows
    start, weights = rows.scores.copy(), _by_bin(binned, rows.weights)
    curves = _TAKEN * _solved(binned, loss, Smoother(binned, weights))
    noise = (moments := loss.moments()).chance_gain * len(rows.weights) / (moments.curvature + 1e-30)
    strengths, steps, trees = by_feature(weights * curves * curves)[:, 0], np.zeros_like(curves), []
    for feature in np.argsort(-strengths, kind="stable")[:_MOST_CURVES]:
        if strengths[feature] <= _NEGLIGIBLE * noise or max_nodes < 2 * _LEAVES - 1:
            break
        tree, steps[feature] = _as_tree(binned, feature, curves[feature], weights[feature], _NEGLIGIBLE * noise)
        trees.append(tree)
        max_nodes -= len(tree.nodes)
    rows.scores[:] = start
    loss.move(_by_row(binned, steps))
    for _ in range(4 if trees and rows.classifies else 0):  # logits that are spread out need another mean
        loss.move(shift := _mean_step(rows.slopes, total_of(rows.curvatures)))
        trees[0].values[:] += shift
    return trees


def _solved(binned: Binned, loss: OneOutput, smoother: Smoother) -> Table:
    """By conjugate gradients (Polak and Ribière), with the prior as the preconditioner. It moves the rows' scores."""
    rows = loss.rows
    slopes = _by_bin(binned, rows.slopes)
    # Each feature has room by what it tells alone, so useless ones take little from the others.
    told = np.maximum(by_feature(slopes * smoother.smoothed(slopes)), 0.0)
    row_curvature = total_of(rows.curvatures) / len(rows.weights)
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
        change, own, curvature = _by_row(binned, direction), rows.curvatures, total_of(rows.curvatures) + 1e-30
        change -= np.float32(total_of(own * change) / curvature)
        length = total_of(slopes * direction) / (total_of(own * change * change) + total_of(direction * its_pull))
        if rows.classifies:
            length /= max(abs(length) * float(np.abs(change).max()) / _LONGEST_STEP, 1.0)
        curves, pull = curves + length * direction, pull + length * its_pull
        loss.move(np.float32(length) * change + np.float32(_mean_step(rows.slopes, curvature)))
        last_size, last_slopes, slopes = size, slopes, _by_bin(binned, rows.slopes) - pull
    return np.asarray(curves)


def _mean_step(slopes: Floats, curvature: float) -> float:
    return min(max(total_of(slopes) / (curvature + 1e-30), -1.0), 1.0)


def _as_tree(binned: Binned, feature: int, curve: Table, weights: Table, least_gain: float) -> tuple[Tree, Table]:
    """A tree that is grown with the bins as its rows, and its value in each bin."""
    bins, own = weights.nonzero()[0].astype(np.uint8), slice(feature, feature + 1)
    alone = Binned(bins[:, np.newaxis], bins[np.newaxis], *(array[own] for array in binned[2:]))  # type: ignore[arg-type]
    loss = OneOutput(False, curve[bins].astype(np.float32), weights[bins].astype(np.float32), 0.0)
    exactly = Recipe(1.0, 1e-9, _LIGHTEST, bins=MAX_BINS, cuts=MAX_BINS, least_gain=least_gain, sampled=1e9)
    nodes, values = np.zeros(2 * _LEAVES - 1, NODE), np.zeros((2 * _LEAVES - 1, 1), np.float32)
    size = HistogramGrower(alone, loss, 1, _LEAVES, exactly).grow(np.zeros(1, np.int64), exactly, 0, nodes, values)
    steps = np.zeros_like(curve)
    steps[bins] = loss.rows.scores
    return Tree(nodes[:size], values[:size].astype(np.float64)), steps


def _by_bin(binned: Binned, values: Floats) -> Table:
    table = np.zeros((len(binned.counts), binned.counts.max() + 1))
    _add_to_bins(binned.by_row, values, table)
    return table


def _by_row(binned: Binned, table: Table) -> Floats:
    totals = np.zeros(len(binned.by_row), np.float32)
    _add_to_rows(binned.by_feature, table.astype(np.float32), totals)
    return totals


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
