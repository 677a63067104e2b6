"""The loss of a fit to numbers or to two classes. A row has one score: the number, or the second class's log-odds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import exponential
from streamwood.boosted.work import Draw, Floats, Moments, Recipe, draw_rows, stands_for, weigh_splits
from streamwood.compiled import kernel, step, unsigned

_MAX_LOGIT_STEP = 1.0
_BANKS = 4  # of sums. Neighbouring rows often share a leaf, and would wait for each other at a single one


class OutputRows(NamedTuple):
    classifies: bool
    targets: Floats
    weights: Floats
    scores: Floats  # the sum of the trees so far
    slopes: Floats  # weighted residuals
    curvatures: Floats  # weighted too


class OneOutput:
    outputs = 1

    def __init__(self, classifies: bool, targets: Floats, weights: Floats, start: float) -> None:
        scores, slopes, curvatures = np.full((3, len(targets)), start, np.float32)
        self.rows = OutputRows(classifies, targets, weights, scores, slopes, curvatures)
        self.move(0.0)

    def move(self, change: Floats | float) -> None:
        self.rows.scores[:] += change
        _find_slopes(self.rows)

    def moments(self) -> Moments:
        return Moments(*_moments(self.rows))

    def draw(self, draw: Draw, share: float, key: int) -> int:
        return _draw(self.rows, draw, share, key)

    def settle(self, recipe: Recipe, leaves: NDArray[np.uint8], nodes: NDArray[np.void], values: Floats) -> None:
        """Give each leaf its Newton step, and add that to its rows' scores."""
        _settle(self.rows, recipe.rate, recipe.damping, leaves, np.zeros((len(nodes), _BANKS, 4)), nodes, values)


@kernel
def _find_slopes(rows: OutputRows) -> None:
    one = np.float32(1)
    if rows.classifies:
        for row in range(len(rows.scores)):
            chance = one / (one + exponential(-rows.scores[row]))
            rows.slopes[row] = rows.weights[row] * (rows.targets[row] - chance)
            rows.curvatures[row] = rows.weights[row] * chance * (one - chance)
    else:
        for row in range(len(rows.scores)):
            rows.slopes[row] = rows.weights[row] * (rows.targets[row] - rows.scores[row])
            rows.curvatures[row] = rows.weights[row]


@kernel
def _moments(rows: OutputRows) -> tuple[float, float, float]:
    error = squared_slopes = curvature = 0.0
    for row in range(len(rows.slopes)):
        squared = rows.slopes[row] * rows.slopes[row]
        error += squared / (rows.weights[row] + np.float32(1e-30))
        squared_slopes += squared
        curvature += rows.curvatures[row]
    return error, squared_slopes, curvature


@kernel
def _draw(rows: OutputRows, draw: Draw, share: float, key: int) -> int:
    for row in range(len(rows.slopes)):
        draw.needs[row], draw.curvatures[row] = abs(rows.slopes[row]), rows.curvatures[row]
    drawn = draw_rows(draw, share, key)
    for place in range(drawn):
        row = unsigned(draw.rows[place])
        times = stands_for(draw, row)
        draw.entries[place, 0], draw.entries[place, 1] = times * rows.curvatures[row], times * rows.slopes[row]
    return drawn


@kernel
def _settle(
    rows: OutputRows,
    rate: float,
    damping: float,
    leaves: NDArray[np.uint8],
    sums: NDArray[np.float64],
    nodes: NDArray[np.void],
    values: Floats,
) -> None:
    for row in range(len(leaves)):
        _add(sums[leaves[row], unsigned(row % _BANKS)], rows.slopes[row], rows.curvatures[row], rows.weights[row])
    limit = _MAX_LOGIT_STEP if rows.classifies else np.inf
    for index in range(len(nodes)):
        own = sums[index]
        for bank in range(1, _BANKS):
            _add(own[0], own[bank, 0], own[bank, 1], own[bank, 2])
        values[index, 0] = min(max(rate * own[0, 0] / (own[0, 1] + damping), -limit), limit)
        nodes[index]["weight"] = own[0, 2] + 1e-9
    weigh_splits(nodes)
    for row in range(len(leaves)):
        rows.scores[row] += values[leaves[row], 0]
    _find_slopes(rows)


@step
def _add(sums: NDArray[np.float64], slope: float, curvature: float, weight: float) -> None:
    sums[0] += slope
    sums[1] += curvature
    sums[2] += weight
