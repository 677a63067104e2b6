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
