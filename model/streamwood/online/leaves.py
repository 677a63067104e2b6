"""Updating the values of leaves, and tuning how fast they forget."""

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import step, unsigned
from streamwood.members.chain import LOGITS, Chain
from streamwood.online.growth import CURVATURE, TREND, Growth
from streamwood.online.rules import LONGEST_MEMORY, HoeffdingRules

FIRST_FORGETTING = 1 / 40**2
_LEAST_FORGETTING = 1 / LONGEST_MEMORY**2
_TUNING_RATE = 0.01
_TREND_KEPT = np.float32(0.9)
_MAX_LOGIT_STEP = np.float32(1.0)


@step
def update_leaf(
    chain: Chain,
    growth: Growth,
    tree: int,
    leaf: int,
    slopes: NDArray[np.float32],
    curvatures: NDArray[np.float32],
    rules: HoeffdingRules,
    outputs: int,
) -> None:
    """One Newton step on the record's weighted loss. Old curvature fades as it does in a Kalman filter."""
    values, steps = chain.values[tree, unsigned(leaf)], growth.steps[tree, unsigned(leaf)]
    decay = np.float32(growth.pace[0]["forgetting"] / rules.typical_curvature)
    rate, damping = np.float32(rules.leaf_rate), np.float32(rules.damping)
    limit = _MAX_LOGIT_STEP if rules.link == LOGITS else np.float32(np.inf)
    for output in range(outputs):
        before = steps[CURVATURE, output]
        curvature = before / (np.float32(1) + decay * before) + curvatures[output]
        steps[CURVATURE, output] = curvature
        steps[TREND, output] = _TREND_KEPT * steps[TREND, output] + slopes[output]
        values[output] += min(max(rate * slopes[output] / (curvature + damping), -limit), limit)


@step
def tune_forgetting(pace: np.void, agreement: float, most: float) -> None:
    """Residuals that keep their sign within a leaf mean that it lags behind; ones that flip, that it chases noise."""
    half = min(max(_TUNING_RATE / 2 * agreement / (pace["recent_loss"] + 1e-300), -0.25), 0.25)
    pace["forgetting"] = min(max(pace["forgetting"] * (1 + half) / (1 - half), _LEAST_FORGETTING), most)


@step
def tune_sharpness(
    chain: Chain,
    pace: np.void,
    logits: NDArray[np.float64],
    stated: NDArray[np.float32],
    label: int,
    weight: float,
    outputs: int,
) -> None:
    """Temperature scaling, online: a Newton step on the log loss of the probabilities that were `stated`."""
    mean = square = 0.0
    for output in range(outputs):
        margin = logits[output] - logits[label]
        mean += stated[output] * margin
        square += stated[output] * margin**2
    pace["sharpness_curvature"] = 0.998 * pace["sharpness_curvature"] + weight * max(square - mean**2, 0.0)
    sharpness = chain.calibration[0]["sharpness"] - weight * mean / (pace["sharpness_curvature"] + 20)
    chain.calibration[0]["sharpness"] = min(max(sharpness, 0.1), 2.0)
