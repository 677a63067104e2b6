"""How carefully the next trees are grown. The less the rows have told so far, the more of any split is noise.

That is measured as the rows times their ratio of signal to noise, for each feature. So few rows, many columns and a
weak signal all call for care, and no rows need be held out to find out how much.
"""

from streamwood.boosted.growing import Loss
from streamwood.boosted.work import Moments, Recipe

_HALF_TOLD = 150.0  # where the recipe is half-way between the boldest and the most careful

# The most careful recipe.
_SLOWEST = 0.45  # of the boldest rate
_DAMPING, _LIGHTEST = 100.0, 15.0  # more than the boldest, in rows of average curvature
_FEWEST_CUTS = 3
_LEAST_GAIN = 10.0  # times what a split gains by chance


class Caution:
    """It follows the loss as the rows' scores change."""

    def __init__(self, loss: Loss, boldest: Recipe, features: int) -> None:
        self._loss, self._boldest, first, rows = loss, boldest, loss.moments(), len(loss.rows.weights)
        self._first_error, self._row_curvature = first.error, first.curvature / (rows * loss.outputs)
        self._rows_per_feature = rows / features

    def care(self) -> float:
        """From 0 for the boldest recipe to 1 for the most careful."""
        return self._care(self._loss.moments())

    def recipe(self) -> Recipe:
        boldest, care = self._boldest, self._care(moments := self._loss.moments())
        return boldest._replace(
            rate=boldest.rate * (1 - care + care * _SLOWEST),
            damping=boldest.damping + care * _DAMPING * self._row_curvature,
            lightest=boldest.lightest + care * _LIGHTEST * self._row_curvature,
            cuts=round(1 / ((1 - care) / boldest.cuts + care / _FEWEST_CUTS)),
            least_gain=care * _LEAST_GAIN * moments.chance_gain,
        )

    def _care(self, moments: Moments) -> float:
        told = self._rows_per_feature * max(self._first_error - moments.error, 0.0) / (moments.error + 1e-30)
        return 1 / (1 + told / _HALF_TOLD)
