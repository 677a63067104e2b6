"""The one scorer, for files and for topics alike."""

import threading

import numpy as np
from numpy.typing import NDArray

from streamwood.results import Outcomes
from streamwood.scoring.baselines import Guesses
from streamwood.scoring.classification import ClassMarker, ClassTally
from streamwood.scoring.rare import RareWindow
from streamwood.scoring.regression import NumberMarker
from streamwood.scoring.scores import Scores, ThresholdScores
from streamwood.settings import ModelSettings


class Scorer:
    """Scores a stream of outcomes in bounded memory. One thread may add while others read.

    Each record is reduced to a *mark*. Cumulative scores come from running sums of marks; recent scores from the
    same sums, taken on demand over the last `window` marks. Neither depends on how the stream is cut into batches.
    With `positives`, the recent scores of classes reach as far back as it takes to hold that many of the rarer one.
    """

    def __init__(self, settings: ModelSettings, window: int = 1000, positives: int = 0) -> None:
        classifies = settings.task == "classification"
        self.headline = "accuracy" if classifies else "rmse"  # the score that baselines are given in
        self.window = window
        self.not_ready = 0  # records that came before the model could answer; they are in no score
        self._marker = ClassMarker(settings) if classifies else NumberMarker()
        self._rare: RareWindow | None = None
        if positives and isinstance(self._marker, ClassMarker):
            self._rare = RareWindow(self._marker, window, positives)
        self._total = self._marker.new_tally()
        self._ring: NDArray[np.void] | None = None  # mark number i lies at i % window
        self._marked = 0
        self._lock = threading.Lock()

    @property
    def threshold(self) -> float | None:
        """The setting, once there is a class for it to be about."""
        return self._marker.threshold if isinstance(self._marker, ClassMarker) else None

    def add(self, outcomes: Outcomes, guesses: Guesses | None = None) -> None:
        """Score these. The baselines get the labels at once, unless `guesses` says what they made of each row."""
        if not len(outcomes.truth):
            return
        with self._lock:
            marks = self._marker.mark(outcomes, guesses)
            if not outcomes.predictions.ready.all():
                marks = marks[outcomes.predictions.ready]
                self.not_ready += len(outcomes.truth) - len(marks)
            if len(marks):
                self._total.add(marks)
                (self._remember if self._rare is None else self._rare.add)(marks)

    def reveal(self, outcomes: Outcomes) -> Guesses:
        """Give the baselines labels that were held back. Returns their guesses before each, and after the last."""
        with self._lock:
            return self._marker.reveal(outcomes)

    def cumulative(self) -> Scores:
        with self._lock:
            return self._total.scores()

    def thresholds(self) -> list[ThresholdScores]:
        """What a few thresholds, and `threshold`, would have done to all records. Empty with no positive class."""
        with self._lock:
            return self._total.thresholds() if isinstance(self._total, ClassTally) else []

    def recent(self) -> Scores:
        with self._lock:
            if self._rare is not None:
                return self._rare.tally().scores()
            tally = self._marker.new_tally()
            if self._ring is not None:
                tally.add(self._ring[: self._marked])
            return tally.scores()

    def _remember(self, marks: NDArray[np.void]) -> None:
        if self._ring is None:
            self._ring = np.empty(self.window, marks.dtype)
        self._marked += len(marks)
        latest = marks[-self.window :]
        self._ring[np.arange(self._marked - len(latest), self._marked) % self.window] = latest
