"""What a chain got wrong about one record, and how much that record counts."""

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import softmax
from streamwood.compiled import step
from streamwood.members.chain import LOGITS, SHARES, Chain
from streamwood.online.leaves import tune_sharpness
from streamwood.online.rules import HoeffdingRules
from streamwood.online.workspace import Scratch

_OUTLIER = 30  # times the usual error; a residual beyond it is cut down to it
_HEAVIEST = 2_000  # times the mean weight


@step
def relative_weight(pace: np.void, weight: float) -> float:
    """Against the recent mean, so that the scale does not matter; and capped, so that one wild weight does not."""
    if pace["records"] > 1:
        weight = min(weight, _HEAVIEST * pace["mean_weight"])
    pace["mean_weight"] += (weight - pace["mean_weight"]) / min(pace["records"], _HEAVIEST)
    relative: float = weight / pace["mean_weight"]
    return max(relative, 1e-6)


@step
def number_residual(chain: Chain, pace: np.void, target: float, scratch: Scratch) -> float:
    calibration = chain.calibration[0]
    calibration["low"], calibration["high"] = min(calibration["low"], target), max(calibration["high"], target)
    residual = target - scratch.ballot.total[0]
    if pace["usual_loss"] > 0 and residual**2 > _OUTLIER**2 * pace["usual_loss"]:
        residual = np.copysign(_OUTLIER * np.sqrt(pace["usual_loss"]), residual)
    scratch.residuals[0], scratch.curvatures[0] = residual, 1.0
    return residual**2  # type: ignore[no-any-return]


@step
def class_residuals(
    chain: Chain,
    pace: np.void,
    label: int,
    weight: float,
    rules: HoeffdingRules,
    vote: NDArray[np.float64],
    scratch: Scratch,
    outputs: int,
) -> tuple[float, int, float]:
    """Returns the squared error, the likeliest wrong class, and the sum of the class counts."""
    total, probabilities = scratch.ballot.total, scratch.probabilities
    if rules.link == LOGITS:
        if vote[outputs] == chain.calibration[0]["sharpness"]:  # not so when missing values had a say
            softmax(total, vote[outputs], outputs, probabilities)
            tune_sharpness(chain, pace, total, probabilities, label, weight, outputs)
        softmax(total, 1.0, outputs, probabilities)
    for output in range(outputs):
        probability = np.float32(total[output]) if rules.link == SHARES else probabilities[output]
        scratch.residuals[output] = -probability
        scratch.curvatures[output] = np.float32(1) if rules.link == SHARES else probability - probability * probability
    scratch.residuals[label] += 1
    chain.class_counts[label] += 1
    loss, rival, lowest, all_counts = 0.0, label, np.inf, 0.0
    for output in range(outputs):
        loss += scratch.residuals[output] ** 2
        all_counts += chain.class_counts[output]
        if output != label and scratch.residuals[output] < lowest:
            rival, lowest = output, scratch.residuals[output]
    return loss, rival, all_counts
