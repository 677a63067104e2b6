"""How wrong each answer was."""

import numpy as np
from numpy.typing import NDArray

from streamwood.records.threshold import answered_classes
from streamwood.results import Outcomes
from streamwood.scoring.classification import LEAST_PROBABILITY
from streamwood.settings import ModelSettings

MISS, LOG_LOSS = 0, 1  # columns. A miss is 1 for a wrong class, and the size of the error for a number


def losses_of(outcomes: Outcomes, settings: ModelSettings) -> NDArray[np.float64]:
    """[records, 2]; NaN where no answer was given, and for the log loss of a number."""
    predictions, losses = outcomes.predictions, np.full((len(outcomes.truth), 2), np.nan)
    if settings.task == "regression":
        losses[:, MISS] = np.abs(predictions.values[:, 0] - outcomes.truth)
    else:
        truth = outcomes.truth.astype(np.intp)
        losses[:, MISS] = answered_classes(predictions, settings) != truth
        losses[:, LOG_LOSS] = -np.log(np.maximum(predictions.values[np.arange(len(truth)), truth], LEAST_PROBABILITY))
    losses[~predictions.ready] = np.nan
    return losses


def ranking_losses(log_losses: NDArray[np.float64], is_positive: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For two classes, with some positives. Their mean is 1 less the PR AUC, and they vary as that does.

    Each is the mean less the record's influence on the area, so two models can be compared as by any other loss.
    """
    losses = log_losses.clip(min=LEAST_PROBABILITY)
    odds = (losses + np.log(-np.expm1(-losses))) * np.where(is_positive, -1, 1)
    _, levels = np.unique(-odds.round(3), return_inverse=True)  # highest first. Ties stay ties, though stored roughly
    hits, flagged = np.bincount(levels, is_positive), np.bincount(levels).cumsum()
    precision = hits.cumsum() / flagged
    area = hits @ precision / hits.sum()
    # A record changes the precision at each positive that is ranked no higher.
    gain, harm = ((hits * own / flagged)[::-1].cumsum()[::-1] for own in (1 - precision, precision))
    influence = np.where(is_positive, (precision - area + gain)[levels], -harm[levels])
    ranked: NDArray[np.float64] = 1 - area - influence * len(odds) / hits.sum()
    return ranked
