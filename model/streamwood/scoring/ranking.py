"""How one class's probabilities rank the records, in fixed memory: both AUCs, and what thresholds would do."""

import numpy as np
from numpy.typing import NDArray

from streamwood.scoring.scores import ThresholdScores, share

# Bins are even in log-odds, not in probability, so that scores crowded near 0 or 1 are still told apart.
BINS = 16_384
MAX_LOG_ODDS = 25.0
LEVELS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)  # the thresholds that are always counted


class Ranking:
    """Histograms of the probabilities that negatives and positives were given."""

    def __init__(self, levels: NDArray[np.float64], earlier: int) -> None:
        """`earlier` records came before the class did, so they were negatives with a probability of 0."""
        self._levels = levels
        self._by_bin = np.zeros((2, BINS), np.int64)
        self._by_level = np.zeros((2, len(levels) + 1), np.int64)  # apart from the bins, so as to be exact
        self._by_bin[0, 0] = self._by_level[0, 0] = earlier

    def add(self, is_positive: NDArray[np.bool_], bins: NDArray[np.int16], levels_reached: NDArray[np.int8]) -> None:
        for counts, columns in ((self._by_bin, bins), (self._by_level, levels_reached)):
            np.add.at(counts.reshape(-1), is_positive * counts.shape[1] + columns, 1)

    def absorb(self, other: "Ranking") -> None:
        self._by_bin += other._by_bin
        self._by_level += other._by_level

    def areas(self) -> dict[str, float]:
        return _areas(positives=self._by_bin[1], negatives=self._by_bin[0])

    def thresholds(self) -> list[ThresholdScores]:
        (_, *false_alarms), (positives, *caught) = self._by_level[:, ::-1].cumsum(axis=1)[:, ::-1].tolist()
        return [
            ThresholdScores(level, hits, positives - hits, wrong, share(hits, hits + wrong), share(hits, positives))
            for level, hits, wrong in zip(self._levels.tolist(), caught, false_alarms, strict=True)
        ]


def levels_beside(threshold: float | None) -> NDArray[np.float64]:
    return np.unique(LEVELS if threshold is None else (*LEVELS, threshold))


def score_bins(probabilities: NDArray[np.float64]) -> NDArray[np.intp]:
    """Each probability's bin."""
    inside = np.clip(probabilities, 1e-15, 1 - 1e-15)
    position = (np.log(inside / (1 - inside)) + MAX_LOG_ODDS) * (BINS / (2 * MAX_LOG_ODDS))
    return np.clip(position, 0, BINS - 1).astype(np.intp)


def _areas(positives: NDArray[np.int64], negatives: NDArray[np.int64]) -> dict[str, float]:
    """Both AUCs from counts per bin. Records that share a bin are ties. Empty unless both kinds have occurred."""
    if not positives.any() or not negatives.any():
        return {}
    used = np.flatnonzero(positives + negatives)[::-1]  # highest score first
    hits, false_alarms = positives[used].astype(np.float64), negatives[used].astype(np.float64)
    hits_so_far, false_alarms_so_far = hits.cumsum(), false_alarms.cumsum()
    pairs_in_order = false_alarms @ (hits_so_far - hits / 2)
    precision = hits_so_far / (hits_so_far + false_alarms_so_far)
    return {
        "roc_auc": float(pairs_in_order / (hits_so_far[-1] * false_alarms_so_far[-1])),
        "pr_auc": float(hits @ precision / hits_so_far[-1]),  # average precision
    }
