"""The loss of a fit to three classes or more. They share each tree, whose leaves hold a value for every class.

Splits are chosen on seven random sums of the classes' slopes, as in SketchBoost. The rows keep their probabilities and
not their logits, so a tree multiplies them, and no row needs an exponential.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import exponential, mixed
from streamwood.boosted.work import Draw, Floats, Moments, Recipe, draw_rows, stands_for, weigh_splits
from streamwood.compiled import as_int, kernel, step, unsigned
from streamwood.vectors import LANES, Vector, aligned, load, spread, store, summed

_MAX_LOGIT_STEP = 1.0
_LEAST_CHANCE = np.float32(1e-12)  # its square is still a normal number, which is many times quicker to work with
_SLOPES, _CURVATURES, _FACTORS = range(3)  # of a leaf


class ClassRows(NamedTuple):
    classes: int
    labels: NDArray[np.int32]
    weights: Floats
    chances: Floats  # [rows, width]: the classes, filled up to whole vectors
    truths: Floats  # [2 * width]: zeros with a one in the middle, so that some stretch of it is each label's truth
    sketch: Floats  # [width, LANES]: the lane that each class's slope is added to, and with which sign


class ManyClasses:
    def __init__(self, labels: NDArray[np.intp], weights: Floats, shares: NDArray[np.float64]) -> None:
        self.outputs, width = len(shares), len(shares) + -len(shares) % LANES
        chances, truths = aligned(len(labels), width), aligned(2 * width)
        chances[:, : self.outputs], truths[width] = shares, 1
        self.rows = ClassRows(self.outputs, labels.astype(np.int32), weights, chances, truths, aligned(width, LANES))
        self._by_leaf = aligned(0)

    def moments(self) -> Moments:
        return Moments(*_moments(self.rows))

    def draw(self, draw: Draw, share: float, key: int) -> int:
        return _draw(self.rows, draw, share, key)

    def settle(self, recipe: Recipe, leaves: NDArray[np.uint8], nodes: NDArray[np.void], values: Floats) -> None:
        """Give each leaf its Newton step, and move its rows' probabilities by that."""
        if len(self._by_leaf) < len(nodes):
            self._by_leaf = aligned(len(nodes), 3, self.rows.chances.shape[1])
        self._by_leaf.fill(0)
        _settle(self.rows, recipe.rate, recipe.damping, leaves, self._by_leaf, nodes, values)


@step
def _residuals(rows: ClassRows, row: int, start: int) -> Vector:
    width = rows.chances.shape[1]
    return load(rows.truths, width - rows.labels[row] + start) - load(rows.chances, row * width + start)


@step
def _curvatures(rows: ClassRows, row: int, start: int) -> Vector:
    chances = load(rows.chances, row * rows.chances.shape[1] + start)
    return chances - chances * chances


@kernel
def _moments(rows: ClassRows) -> tuple[float, float, float]:
    error = squared_slopes = curvature = 0.0
    for row in range(len(rows.labels)):
        squares = curvatures = spread(np.float32(0))
        for start in range(0, rows.chances.shape[1], LANES):
            residuals = _residuals(rows, row, start)
            squares, curvatures = squares + residuals * residuals, curvatures + _curvatures(rows, row, start)
        weight = rows.weights[row]
        error += weight * summed(squares)
        squared_slopes += weight * weight * summed(squares)
        curvature += weight * summed(curvatures)
    return error, squared_slopes, curvature


@kernel
def _draw(rows: ClassRows, draw: Draw, share: float, key: int) -> int:
    for row in range(len(rows.labels)):
        right = rows.chances[row, unsigned(rows.labels[row])]
        draw.needs[row] = rows.weights[row] * (np.float32(1) - right)
        draw.curvatures[row] = draw.needs[row] * right
    drawn, sketched = draw_rows(draw, share, key), np.float32(min(rows.classes, LANES - 1))
    _shuffle_sketch(rows, key)
    for place in range(drawn):
        row = as_int(draw.rows[place])
        slopes, curvatures = load(rows.sketch, rows.labels[row] * LANES), spread(np.float32(0))
        for start in range(0, rows.chances.shape[1], LANES):
            curvatures, part = curvatures + _curvatures(rows, row, start), spread(np.float32(0))
            for offset in range(LANES):
                output = unsigned(start + offset)
                part = part + spread(rows.chances[unsigned(row), output]) * load(rows.sketch, output * LANES)
            slopes = slopes - part
        weight = rows.weights[row] * stands_for(draw, row)
        store(draw.entries, place * LANES, spread(weight) * slopes)
        draw.entries[place, 0] = weight * summed(curvatures) / sketched
    return drawn


@step
def _shuffle_sketch(rows: ClassRows, key: int) -> None:
    """Deal the classes evenly to the lanes, by the shuffle of Fisher and Yates."""
    for output in range(rows.classes):
        bits = mixed(key, -2 - output)
        other = (bits >> 1) % (output + 1)
        store(rows.sketch, output * LANES, load(rows.sketch, other * LANES))
        store(rows.sketch, other * LANES, spread(np.float32(0)))
        rows.sketch[other, 1 + output % (LANES - 1)] = 2 * (bits & 1) - 1


@kernel
def _settle(
    rows: ClassRows,
    rate: float,
    damping: float,
    leaves: NDArray[np.uint8],
    by_leaf: Floats,
    nodes: NDArray[np.void],
    values: Floats,
) -> None:
    width = rows.chances.shape[1]
    for index in range(len(nodes)):
        nodes[index]["weight"] = 1e-9
    for row in range(len(leaves)):
        nodes[leaves[row]]["weight"] += rows.weights[row]
        weight = spread(rows.weights[row])
        for start in range(0, width, LANES):
            slopes = (3 * leaves[row] + _SLOPES) * width + start
            curvatures = (3 * leaves[row] + _CURVATURES) * width + start
            store(by_leaf, slopes, load(by_leaf, slopes) + weight * _residuals(rows, row, start))
            store(by_leaf, curvatures, load(by_leaf, curvatures) + weight * _curvatures(rows, row, start))
    weigh_splits(nodes)
    for index in range(len(nodes)):
        for output in range(rows.classes):
            newton = rate * by_leaf[index, _SLOPES, output] / (by_leaf[index, _CURVATURES, output] + damping)
            values[index, output] = min(max(newton, -_MAX_LOGIT_STEP), _MAX_LOGIT_STEP)
            by_leaf[index, _FACTORS, output] = exponential(values[index, output])
    for row in range(len(leaves)):
        first, factors, sums = row * width, (3 * leaves[row] + _FACTORS) * width, spread(np.float32(0))
        for start in range(0, width, LANES):
            sums = sums + load(rows.chances, first + start) * load(by_leaf, factors + start)
        scale = spread(np.float32(1) / summed(sums))
        for start in range(0, width, LANES):
            moved = load(rows.chances, first + start) * load(by_leaf, factors + start)
            store(rows.chances, first + start, moved * scale + spread(_LEAST_CHANCE))
