"""How carefully the next trees are grown. The less the rows have told so far, the more of any split is noise.

That is measured as the rows times their ratio of signal to noise, for each feature. So few rows, many columns and a
weak signal all call for care, and no rows need be held out to find out how much.
"""

import numpy as np

from streamwood.arithmetic import total_of
from streamwood.boosted.growing import Recipe, Rows, find_residuals
from streamwood.boosted.histograms import Floats

_HALF_TOLD = 150.0  # where the recipe is half-way between the boldest and the most careful

# The most careful recipe.
_SLOWEST = 0.45  # of the boldest rate
_DAMPING, _LIGHTEST = 100.0, 15.0  # more than the boldest, in rows of average curvature
_FEWEST_CUTS = 3
_LEAST_GAIN = 10.0  # times what a split gains by chance


class Caution:
    """It follows the rows' scores as they change, and brings their residuals up to date when it is asked."""

    def __init__(self, rows: Rows, boldest: Recipe, features: int) -> None:
        self._rows, self._boldest, self._first_error = rows, boldest, _squared_error(rows, boldest.classifies)
        self._row_curvature = total_of(curvatures(rows, boldest.classifies)) / rows.residuals.size
        self._rows_per_feature = len(rows.targets) / features

    def care(self) -> float:
        """From 0 for the boldest recipe to 1 for the most careful."""
        error = _squared_error(self._rows, self._boldest.classifies)
        told = self._rows_per_feature * max(self._first_error - error, 0.0) / error
        return 1 / (1 + told / _HALF_TOLD)

    def recipe(self) -> Recipe:
        boldest, care = self._boldest, self.care()
        return boldest._replace(
            rate=boldest.rate * (1 - care + care * _SLOWEST),
            damping=boldest.damping + care * _DAMPING * self._row_curvature,
            lightest=boldest.lightest + care * _LIGHTEST * self._row_curvature,
            cuts=round(1 / ((1 - care) / boldest.cuts + care / _FEWEST_CUTS)),
            least_gain=care * _LEAST_GAIN * chance_gain(self._rows, boldest.classifies),
        )


def curvatures(rows: Rows, classifies: bool) -> Floats:
    """[rows, outputs]: of the loss."""
    sizes = np.abs(rows.residuals)
    weighted: Floats = rows.weights[:, np.newaxis] * (sizes * (1 - sizes) if classifies else np.ones_like(sizes))
    return weighted


def chance_gain(rows: Rows, classifies: bool) -> float:
    """What a split gains on average if it has nothing to do with the targets."""
    slopes = rows.weights[:, np.newaxis] * rows.residuals
    return total_of(slopes * slopes) / (total_of(curvatures(rows, classifies)) + 1e-30)


def _squared_error(rows: Rows, classifies: bool) -> float:
    find_residuals(rows, classifies)
    return total_of(rows.weights[:, np.newaxis] * rows.residuals * rows.residuals) + 1e-30
