"""Scores for predicted numbers."""

import math

import numpy as np
from numpy.typing import NDArray

from streamwood.results import Outcomes
from streamwood.scoring.baselines import Guesses, MeanAndLast
from streamwood.scoring.scores import Scores

# All that the scores need to know of one record. NaN where there was no interval, or a baseline knew no label yet.
MARK = np.dtype([(name, np.float64) for name in ("truth", "error", "half_width", "mean", "last_label")])
BASELINES = ("mean", "last_label")  # these columns hold the baselines' errors


class NumberMarker:
    """Marks each prediction against the truth."""

    def __init__(self) -> None:
        self._naive = MeanAndLast()

    def reveal(self, outcomes: Outcomes) -> Guesses:
        return self._naive.reveal(outcomes.truth)

    def mark(self, outcomes: Outcomes, guesses: Guesses | None) -> NDArray[np.void]:
        truth, predictions = outcomes.truth, outcomes.predictions
        mean, last = (self._naive.reveal(truth)[:-1] if guesses is None else guesses).T
        marks = np.empty(len(truth), MARK)
        marks["truth"], marks["error"] = truth, np.abs(predictions.values[:, 0] - truth)
        marks["half_width"] = np.nan if predictions.half_widths is None else predictions.half_widths
        marks["mean"], marks["last_label"] = mean - truth, last - truth
        return marks

    def new_tally(self) -> "NumberTally":
        return NumberTally()


class NumberTally:
    """Sums of marks."""

    def __init__(self) -> None:
        self._records = self._intervals = self._covered = self._guesses = 0
        self._absolute_error = self._squared_error = 0.0
        self._mean = self._scatter = 0.0  # of the targets; scatter is the sum of squared deviations
        self._baseline_squared_errors = dict.fromkeys(BASELINES, 0.0)

    def add(self, marks: NDArray[np.void]) -> None:
        errors, half_widths = marks["error"], marks["half_width"]
        self._add_targets(marks["truth"])
        self._absolute_error += float(errors.sum())
        self._squared_error += float(np.square(errors).sum())
        self._intervals += int(np.count_nonzero(~np.isnan(half_widths)))
        self._covered += int(np.count_nonzero(errors <= half_widths))
        guessed = ~np.isnan(marks["mean"])
        self._guesses += int(np.count_nonzero(guessed))
        for name in BASELINES:
            self._baseline_squared_errors[name] += float(np.square(marks[name][guessed]).sum())

    def scores(self) -> Scores:
        if not self._records:
            return Scores(0)
        values = {"rmse": math.sqrt(self._squared_error / self._records), "mae": self._absolute_error / self._records}
        if self._scatter > 0:
            values["r2"] = 1 - self._squared_error / self._scatter
        if self._intervals:
            values["interval_coverage"] = self._covered / self._intervals
        squared_errors = self._baseline_squared_errors if self._guesses else {}
        baselines = {name: math.sqrt(total / self._guesses) for name, total in squared_errors.items()}
        return Scores(self._records, values, baselines)

    def _add_targets(self, targets: NDArray[np.float64]) -> None:
        """Chan's update: a plain sum of squares loses the variance of targets that lie far from zero."""
        before, added = self._records, len(targets)
        mean = float(targets[0] + (targets - targets[0]).mean())  # exact for a constant target, which has no R²
        shift = mean - self._mean
        self._records += added
        self._mean += shift * (added / self._records)
        self._scatter += float(np.square(targets - mean).sum()) + shift * shift * (before * added / self._records)
