"""The naive predictors that a model has to beat. Like the model, each knows only the labels revealed so far."""

import numpy as np
from numpy.typing import NDArray

NO_CLASS = -1

Guesses = NDArray[np.float64]  # [moments, 2]: the majority or the mean, and the last label


class MajorityAndLast:
    """Guesses the most frequent class so far (of equals, the first to get there), and the latest."""

    def __init__(self, max_classes: int) -> None:
        self._counts = np.zeros(max_classes, np.int64)
        self.majority = self.last = NO_CLASS

    def reveal(self, classes: NDArray[np.int16]) -> Guesses:
        """Learn these labels. Returns the guesses as they stood before each, and after the last."""
        lead = self._counts.max()
        counts = self._counts[classes] + _occurrence_numbers(classes)
        takes_lead = counts > np.maximum.accumulate(np.concatenate(([lead], counts)))[:-1]
        candidates = np.concatenate(([self.majority], classes[takes_lead]), dtype=np.int16)
        majority = candidates[np.concatenate(([0], takes_lead.cumsum()))]
        last = np.concatenate(([self.last], classes), dtype=np.int16)
        np.add.at(self._counts, classes, 1)
        self.majority, self.last = int(majority[-1]), int(last[-1])
        return np.column_stack([majority, last]).astype(np.float64)


class MeanAndLast:
    """Guesses the mean of the targets so far, and the latest. Both are NaN before the first."""

    def __init__(self) -> None:
        self._count, self._total = 0, 0.0
        self.mean = self.last = np.nan

    def reveal(self, targets: NDArray[np.float64]) -> Guesses:
        """Learn these targets. Returns the guesses as they stood before each, and after the last."""
        totals = self._total + np.append(0.0, targets).cumsum()
        mean = np.concatenate(([self.mean], totals[1:] / (self._count + 1 + np.arange(len(targets)))))
        last = np.concatenate(([self.last], targets))
        self._count += len(targets)
        self._total, self.mean, self.last = float(totals[-1]), float(mean[-1]), float(last[-1])
        return np.column_stack([mean, last])


def _occurrence_numbers(classes: NDArray[np.int16]) -> NDArray[np.intp]:
    """For a, b, a, a: 1, 1, 2, 3."""
    order = np.argsort(classes, kind="stable")
    totals = np.bincount(classes)
    numbers = np.empty(len(classes), np.intp)
    numbers[order] = np.arange(1, len(classes) + 1) - np.repeat(totals.cumsum() - totals, totals)
    return numbers
