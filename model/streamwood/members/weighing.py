"""The weights under which some voters would have done best on recent records. None is negative.

For numbers they add up to one, and minimise the squared error. For classes they minimise the log loss, and their sum is
free, which makes the blend as sure of itself as it has a right to be.
"""

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import exponential
from streamwood.compiled import allocating_kernel, step, unsigned
from streamwood.vectors import Vector, four, lane, load, spread, store

MOST_VOTERS = 4
_STAGGER = 16  # or the same record of each class would fall in one set of the cache
_NEWTON_STEPS, _LONGEST_STEP, _SETTLED = 8, 0.35, 0.02
_SWEEPS = 50
_NEGLIGIBLE = 1e-4  # a probability

_Matrix = tuple[Vector, Vector, Vector, Vector]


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
    (records, voters, classes), weights = margins.shape, prior.copy()
    stride = records | _STAGGER
    planes, chances = np.empty((voters, classes, stride), np.float32), np.empty((classes, stride), np.float32)
    largest, totals, own_counts = np.empty(records, np.float32), np.empty(records), np.empty(records)
    for row in range(records):
        for voter in range(voters):
            for output in range(classes):
                planes[voter, output, row] = margins[row, voter, output]
    likely = np.empty(classes + 1, np.uint32)
    for _ in range(_NEWTON_STEPS):
        slope, curvature = np.zeros(MOST_VOTERS), np.zeros((MOST_VOTERS, MOST_VOTERS))
        for one in range(voters):
            slope[one], curvature[one, one] = pull * (weights[one] - prior[one]), pull
        _find_chances(planes, weights, chances, largest, totals)
        for row in range(records):
            right = np.float64(exponential(-largest[row])) / totals[row]
            own_counts[row] = counts[row] * (right / (right + floor)) if floor else counts[row]
        _add_records(margins, chances, totals, own_counts, likely, slope, curvature)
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
    for one in range(voters):
        weights[one] = max(weights[one], 0.0)
    return weights


@step
def _shift(
    weights: NDArray[np.float64], slope: NDArray[np.float64], curvature: NDArray[np.float64], voter: int, move: float
) -> None:
    weights[voter] += move
    for other in range(len(slope)):
        slope[other] += move * curvature[other, voter]


@step
def _find_chances(
    planes: NDArray[np.float32],
    weights: NDArray[np.float64],
    chances: NDArray[np.float32],
    largest: NDArray[np.float32],
    totals: NDArray[np.float64],
) -> None:
    """They are yet to be divided by `totals`. Each loop runs along the records, which it takes several at a time."""
    for row in range(len(totals)):
        largest[row] = totals[row] = 0  # the true class's margin is zero
    for output in range(len(chances)):
        own = chances[output]
        for row in range(len(totals)):
            own[row] = 0
        for voter in range(len(planes)):
            weight, margins = np.float32(weights[voter]), planes[voter, output]
            for row in range(len(totals)):
                own[row] += weight * margins[row]
        for row in range(len(totals)):
            largest[row] = own[row] if own[row] > largest[row] else largest[row]
    for output in range(len(chances)):
        own = chances[output]
        for row in range(len(totals)):
            own[row] = exponential(own[row] - largest[row])
            totals[row] += np.float64(own[row])


@step
def _add_records(
    margins: NDArray[np.float32],
    chances: NDArray[np.float32],
    totals: NDArray[np.float64],
    counts: NDArray[np.float64],
    likely: NDArray[np.uint32],
    slope: NDArray[np.float64],
    curvature: NDArray[np.float64],
) -> None:
    """A vector has a lane for each voter. Stored models' answers depend on the order of these sums."""
    slopes, last = load(slope, 0), margins.shape[1] - 1
    bends = load(curvature, 0), load(curvature, 4), load(curvature, 8), load(curvature, 12)
    for row in range(len(totals)):
        means, count, found, least = spread(0.0), counts[row], 0, 0.99 * _NEGLIGIBLE * totals[row]
        for output in range(len(chances)):  # with no branch to guess wrong
            likely[unsigned(found)] = output
            found += chances[output, row] > least
        for place in range(found):
            own, chance = margins[row, :, likely[place]], chances[likely[place], row] / totals[row]
            if chance > _NEGLIGIBLE:  # lanes beyond the last voter's are never read
                lanes = four(own[0], own[min(1, last)], own[min(2, last)], own[last])
                means = means + spread(chance) * lanes
                bends = _plus_outer(bends, spread(count * chance) * lanes, lanes)
        slopes = slopes + spread(count) * means
        bends = _plus_outer(bends, spread(-count) * means, means)
    store(slope, 0, slopes)
    for one in range(MOST_VOTERS):
        store(curvature, one * MOST_VOTERS, bends[one])


@step
def _plus_outer(matrix: _Matrix, left: Vector, right: Vector) -> _Matrix:
    return (
        matrix[0] + spread(lane(left, 0)) * right,
        matrix[1] + spread(lane(left, 1)) * right,
        matrix[2] + spread(lane(left, 2)) * right,
        matrix[3] + spread(lane(left, 3)) * right,
    )


@allocating_kernel
def rough_losses(errors: NDArray[np.float32], classifies: bool) -> NDArray[np.float64]:
    """[voters, records]: the squared error; or a rough log loss, less the true class's own term."""
    losses = np.empty((errors.shape[1], errors.shape[0]))
    for row in range(len(errors)):
        for voter in range(errors.shape[1]):
            loss = -4.0 if classifies else 0.0
            for output in range(errors.shape[2]):
                loss += (max(errors[row, voter, output] + 2.0, 0.0) if classifies else errors[row, voter, output]) ** 2
            losses[voter, row] = loss
    return losses
