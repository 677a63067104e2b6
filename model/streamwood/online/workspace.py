"""What the learning loop is handed besides the model: the records, and space to work in."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.boosted.boosting import Labelled
from streamwood.members.voting import Ballot, new_ballot
from streamwood.online.growth import TRACKED
from streamwood.threads import apart


class Examples(NamedTuple):
    matrix: NDArray[np.float64]  # [rows, features]
    targets: NDArray[np.float64]  # [rows]; the number, or the class's index
    weights: NDArray[np.float64]  # [rows]
    categorical: NDArray[np.bool_]  # [features]
    asked: NDArray[np.float64]  # [asked rows, features]; requests that come while these are being learned
    first_asked: NDArray[np.intp]  # [rows + 1]; those from entry i to entry i + 1 are answered just before row i

    @classmethod
    def unasked(cls, given: Labelled, categorical: NDArray[np.bool_]) -> "Examples":
        return cls(*given, categorical, given.matrix[:0], np.zeros(len(given.targets) + 1, np.intp))

    def between(self, start: int, stop: int) -> "Examples":
        rows = slice(start, stop)
        matrix, targets, weights = self.matrix[rows], self.targets[rows], self.weights[rows]
        return Examples(matrix, targets, weights, self.categorical, self.asked, self.first_asked[start : stop + 1])


class Votes(NamedTuple):
    own: NDArray[np.float64]  # [rows, outputs + 1]; on each row, just before it was learned
    asked: NDArray[np.float64]  # [asked rows, outputs + 1]


class Scratch(NamedTuple):
    ballot: Ballot
    probabilities: NDArray[np.float32]  # [outputs]
    residuals: NDArray[np.float32]  # [outputs]
    slopes: NDArray[np.float32]  # [outputs]; residuals times weight
    curvatures: NDArray[np.float32]  # [outputs]
    entry: NDArray[np.float32]  # [lanes]
    sums: NDArray[np.float64]  # [3, lanes]


def new_scratch(trees: int, outputs: int) -> Scratch:
    probabilities, residuals, slopes, curvatures = apart(np.empty((4, outputs), np.float32))
    entry, sums = apart(np.empty(1 + TRACKED, np.float32)), apart(np.empty((3, 1 + TRACKED)))
    stops, total, forks = new_ballot(trees, outputs)
    return Scratch(Ballot(apart(stops), apart(total), forks), probabilities, residuals, slopes, curvatures, entry, sums)
