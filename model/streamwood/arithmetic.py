"""Random draws and exponentials from plain arithmetic, so that a replay on any machine gives the same bits."""

import math

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import allocating_kernel, as_int, kernel, step

_POISSON_LIMITS = tuple(
    round(2**53 * sum(1 / math.factorial(k) for k in range(count + 1)) / math.e) for count in range(7)
)
_TAYLOR = tuple(np.float32(1 / math.factorial(order)) for order in range(4, -1, -1))


@step
def mixed(key: int, counter: int) -> int:
    """53 random bits that depend on the two numbers alone: the output function of SplitMix64."""
    bits = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return as_int((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))


@allocating_kernel
def uniforms(key: int, count: int) -> NDArray[np.float64]:
    """Draws from 0 to 1. numpy's own may change from one of its releases to the next."""
    draws = np.empty(count)
    for index in range(count):
        draws[index] = mixed(key, index) / 2**53
    return draws


def total_of(numbers: NDArray[np.floating]) -> float:
    """Summed in order, so that every machine gives the same bits."""
    return _total(numbers.ravel())


@kernel
def _total(numbers: NDArray[np.floating]) -> float:
    total = 0.0
    for index in range(len(numbers)):
        total += numbers[index]
    return total


@step
def poisson(bits: int) -> int:
    """How often a bootstrap sample holds a record: Poisson with mean 1, cut off at 7."""
    count = 0
    for limit in _POISSON_LIMITS:
        count += bits >= limit
    return count


@step
def exponential(exponent: np.float32) -> np.float32:
    """To about four digits where it matters; the exponent is cut off at ±25."""
    small = min(max(exponent, np.float32(-25)), np.float32(25)) * np.float32(1 / 64)
    power = np.float32(0)
    for coefficient in _TAYLOR:
        power = power * small + coefficient
    for _ in range(6):  # exp(x) is exp(x / 64) squared six times
        power *= power
    return power


@step
def softmax(logits: NDArray[np.float64], factor: float, outputs: int, probabilities: NDArray[np.float32]) -> None:
    """The probabilities of `factor * logits`."""
    largest = logits[0]
    for output in range(1, outputs):
        largest = max(largest, logits[output])
    for output in range(outputs):
        probabilities[output] = exponential(np.float32(factor * (logits[output] - largest)))
    total = np.float32(0)
    for output in range(outputs):
        total += probabilities[output]
    for output in range(outputs):
        probabilities[output] /= total
