"""The weights under which some voters would have done best on recent records. None is negative.

For numbers they add up to one, and minimise the squared error. For classes they minimise the log loss, and their sum is
free, which makes the blend as sure of itself as it has a right to be.
"""

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import exponential
from streamwood.compiled import allocating_kernel, step

_NEWTON_STEPS, _LONGEST_STEP, _SETTLED = 8, 0.35, 0.02
_SWEEPS = 50
_NEGLIGIBLE = 1e-4  # a probability


@allocating_kernel
def weigh_numbers(
    errors: NDArray[np.float32], counts: NDArray[np.float64], prior: NDArray[np.float64], pull: float
) -> NDArray[np.float64]:
    """`errors` is [records, voters, 1]. `counts` says how much each record counts, and `pull` the same of the prior."""
    voters = len(prior)
    curvature, slope, weights, total, loss = np.zeros((voters, voters)), np.zeros(voters), prior.copy(), 0.0, 0.0
    for row in range(len(errors)):
        total += counts[row]
        for one in range(voters):
            for other in range(voters):
                curvature[one, other] += counts[row] * errors[row, one, 0] * errors[row, other, 0]
    for one in range(voters):
        for other in range(voters):
            loss += prior[one] * curvature[one, other] * prior[other]
    if not loss > 0:
        return weights
    for one in range(voters):
        for other in range(voters):
            curvature[one, other] *= total / loss
            slope[one] += curvature[one, other] * prior[other]
        curvature[one, one] += pull
    for _ in range(_SWEEPS):  # weight moves between two voters at a time
        for one in range(voters):
            for other in range(one):
                bend = curvature[one, one] + curvature[other, other] - 2 * curvature[one, other]
                move = min(max((slope[other] - slope[one]) / bend, -weights[one]), weights[other])
                _shift(weights, slope, curvature, one, move)
                _shift(weights, slope, curvature, other, -move)
    return weights


@allocating_kernel
def weigh_classes(
    margins: NDArray[np.float32], counts: NDArray[np.float64], prior: NDArray[np.float64], pull: float, floor: float
) -> NDArray[np.float64]:
    """`margins` is [records, voters, classes]. A record counts for less once its true class is under `floor`."""
    voters, weights = len(prior), prior.copy()
    chances, means = np.empty(margins.shape[2], np.float32), np.empty(voters)
    for _ in range(_NEWTON_STEPS):
        slope, curvature = pull * (weights - prior), pull * np.eye(voters)
        for row in range(len(margins)):
            _add_record(margins[row], counts[row], weights, floor, chances, means, slope, curvature)
        goal, longest = weights.copy(), 0.0
        for _ in range(_SWEEPS):
            for one in range(voters):
                _shift(goal, slope, curvature, one, max(-slope[one] / curvature[one, one], -goal[one]))
        for one in range(voters):
            longest = max(longest, abs(goal[one] - weights[one]))
        for one in range(voters):
            weights[one] += (goal[one] - weights[one]) * _LONGEST_STEP / max(longest, _LONGEST_STEP)
        if longest < _SETTLED:
            break
    return np.maximum(weights, 0.0)


@step
def _shift(
    weights: NDArray[np.float64], slope: NDArray[np.float64], curvature: NDArray[np.float64], voter: int, move: float
) -> None:
    weights[voter] += move
    for other in range(len(slope)):
        slope[other] += move * curvature[other, voter]


@step
def _add_record(
    margins: NDArray[np.float32],
    count: float,
    weights: NDArray[np.float64],
    floor: float,
    chances: NDArray[np.float32],
    means: NDArray[np.float64],
    slope: NDArray[np.float64],
    curvature: NDArray[np.float64],
) -> None:
    voters, classes = margins.shape
    for output in range(classes):
        chances[output] = 0
    for voter in range(voters):
        means[voter] = 0.0
        for output in range(classes):
            chances[output] += np.float32(weights[voter]) * margins[voter, output]
    largest, total = np.float32(0), 0.0  # the true class's margin is zero
    for output in range(classes):
        largest = max(largest, chances[output])
    for output in range(classes):
        chances[output] = exponential(chances[output] - largest)
    for output in range(classes):
        total += np.float64(chances[output])
    if floor:
        right = np.float64(exponential(-largest)) / total
        count *= right / (right + floor)
    for output in range(classes):
        chance = chances[output] / total
        if chance > _NEGLIGIBLE:
            for one in range(voters):
                means[one] += chance * margins[one, output]
                for other in range(voters):
                    curvature[one, other] += count * chance * margins[one, output] * margins[other, output]
    for one in range(voters):
        slope[one] += count * means[one]
        for other in range(voters):
            curvature[one, other] -= count * means[one] * means[other]
