"""A threshold that keeps a share of the predictions flagged, however the model and the traffic change.

It is a quantile of the recent probabilities. It leans against whatever has been flagged too much or too little so far,
so the share holds over any long stretch. Labels play no part: they come too late.
"""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamwood.records.threshold import evident_positive
from streamwood.results import THRESHOLD, Predictions
from streamwood.settings import ModelSettings

_EDGES = 1 / (1 + np.exp(-np.linspace(-20, 20, 2_047)))  # even in log-odds
_BINS = len(_EDGES) + 1
# These are counted in flags, so that they suit any share.
_BLOCK = 0.5  # between two moves of the threshold
_MEMORY = 25.0  # of the quantile
_PAYBACK = 25.0  # over which a surplus is made up for
_LEAST_BLOCK = 16  # predictions
_LEAST_PACE, _MOST_PACE = 0.1, 3.0  # times the share, while it makes up


@dataclass
class ReviewBudget:
    """Its state depends only on the sequence of probabilities and flags, however those are batched."""

    recent: NDArray[np.float64] = field(default_factory=lambda: np.zeros(_BINS))  # decayed counts
    block: NDArray[np.int64] = field(default_factory=lambda: np.zeros(_BINS, np.int64))  # since the last move
    flagged: int = 0  # in that block
    surplus: float = 0.0
    threshold: float = 1.0

    def decide(self, predictions: Predictions, settings: ModelSettings) -> Predictions:
        """With the threshold for each. Those that have one keep it. All count against the budget."""
        classes, share = predictions.classes, settings.budget
        if share is None or len(classes) < 2 or (positive := evident_positive(settings, classes)) not in classes:
            return predictions
        stakes, rows = predictions.own_stakes(), predictions.ready.nonzero()[0]
        chances, size = predictions.values[:, classes.index(positive)], max(round(_BLOCK / share), _LEAST_BLOCK)
        while len(rows):
            room = max(size - int(self.block.sum()), 1)
            own, rows = rows[:room], rows[room:]
            stakes[own, THRESHOLD] = thresholds = np.nan_to_num(stakes[own, THRESHOLD], nan=self.threshold)
            self.flagged += int(np.count_nonzero(chances[own] >= thresholds))
            np.add.at(self.block, _EDGES.searchsorted(chances[own], side="right"), 1)
            if len(own) == room:
                self._move(share)
        return replace(predictions, stakes=stakes)

    def copy(self) -> Self:
        return deepcopy(self)

    def _move(self, share: float) -> None:
        due = share * int(self.block.sum())
        self.recent = self.recent * (1 - due / _MEMORY) + self.block
        # Flags that could not be spent, as while all probabilities are equal, are not saved up for long.
        self.surplus = max(self.surplus + self.flagged - due, (1 - _MOST_PACE) * _PAYBACK)
        self.block, self.flagged = np.zeros_like(self.block), 0
        from_the_top = self.recent[::-1].cumsum()
        wanted = share * max(1 - self.surplus / _PAYBACK, _LEAST_PACE) * from_the_top[-1]
        bins = min(int(from_the_top.searchsorted(wanted, side="right")), len(_EDGES))
        self.threshold = float(_EDGES[-bins]) if bins else 1.0

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"recent": self.recent.astype("<f8").tobytes(), "block": self.block.astype("<i8").tobytes()}

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        recent, block = np.frombuffer(stored["recent"], "<f8"), np.frombuffer(stored["block"], "<i8")
        numbers = int(stored["flagged"]), float(stored["surplus"]), float(stored["threshold"])
        return cls(recent.reshape(_BINS).copy(), block.reshape(_BINS).copy(), *numbers)
