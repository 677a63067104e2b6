"""ADWIN's buckets against a window that keeps every outcome and tests every cut."""

import numba
import numpy as np
import pytest


from streamwood.online.adwin import DRIFT, IMPROVED, WINDOW, observe

LEVEL = 12.0


@numba.njit
def feed(windows, errors, block, signals):
    for index in range(len(errors)):
        signals[index] = observe(windows[0], errors[index], block, LEVEL - 5, LEVEL)


def run(errors, block=1):
    windows, signals = np.zeros(1, WINDOW), np.zeros(len(errors), np.int64)
    feed(windows, errors, block, signals)
    return windows[0], signals


def first_brute_force_alarm(errors):
    sums = np.cumsum(errors)
    for size in range(2, len(errors) + 1):
        old = np.arange(1, size)
        difference = np.abs(sums[: size - 1] / old - (sums[size - 1] - sums[: size - 1]) / (size - old))
        harmonic, variance = 1 / (1 / old + 1 / (size - old)), errors[:size].var()
        if (2 * np.exp(-harmonic * difference**2 / (2 * variance + 2 * difference / 3 + 1e-12)) < 2 * np.exp(-LEVEL)).any():
            return size - 1
    return None


def outcomes(seed, *rates):
    return np.random.default_rng(seed).random(1_500 * len(rates)) < np.repeat(rates, 1_500)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("before", "after", "signal"), [(0.1, 0.3, DRIFT), (0.02, 0.9, DRIFT), (0.4, 0.15, IMPROVED)])
def test_alarms_come_no_sooner_and_little_later_than_brute_force(seed, before, after, signal):
    errors = outcomes(seed, before, after)
    _, signals = run(errors)
    alarm, exact = np.flatnonzero(signals >= DRIFT)[0], first_brute_force_alarm(errors)
    assert signals[alarm] == signal
    assert 1_500 <= exact <= alarm <= exact + 0.75 * (exact - 1_500) + 5


@pytest.mark.parametrize("block", [1, 4, 32])
def test_buckets_hold_exactly_the_newest_outcomes(block):
    errors = outcomes(0, 0.1, 0.5, 0.5, 0.05)
    window, _ = run(errors, block)
    edges = len(errors) - np.cumsum(window["sizes"][::-1])[::-1]
    assert [errors[edge : edge + size].sum() for edge, size in zip(edges, window["sizes"], strict=True)] == list(window["errors"])
    assert 1_000 < window["sizes"].sum() < 2_000  # the last concept, and little else


def test_a_steady_rate_raises_no_alarm_in_a_window_of_bounded_size():
    window, signals = run(np.random.default_rng(0).random(400_000) < 0.2, block=4)
    assert not (signals >= DRIFT).any()
    assert window["sizes"].sum() > 100_000
