"""ROC AUC and PR AUC in fixed memory, from histograms of the scores of positives and negatives."""

import numpy as np
from numpy.typing import NDArray

# Bins are even in log-odds, not in probability, so that scores crowded near 0 or 1 are still told apart.
BINS = 16_384
MAX_LOG_ODDS = 25.0


def score_bins(probabilities: NDArray[np.float64]) -> NDArray[np.intp]:
    """Each probability's bin. That of 1 - p mirrors that of p."""
    inside = np.clip(probabilities, 1e-15, 1 - 1e-15)
    position = (np.log(inside / (1 - inside)) + MAX_LOG_ODDS) * (BINS / (2 * MAX_LOG_ODDS))
    return np.clip(position, 0, BINS - 1).astype(np.intp)


def areas(positives: NDArray[np.int64], negatives: NDArray[np.int64]) -> dict[str, float]:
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
