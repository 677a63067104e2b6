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


def changed(errors, cuts):
    """Bernstein's test, from the raw outcomes, with each of `cuts` outcomes on the older side."""
    size, sums = len(errors), np.cumsum(errors)
    difference = np.abs(sums[cuts - 1] / cuts - (sums[-1] - sums[cuts - 1]) / (size - cuts))
    harmonic = 1 / (1 / cuts + 1 / (size - cuts))
    return (harmonic * difference**2 > LEVEL * (2 * errors.var() + 2 * difference / 3)).any()


def boundaries(size):
    """Where the buckets end: of every four equal ones, the older two merge."""
    buckets = []
    for _ in range(size):
        buckets.append(1)
        for width in (2**power for power in range(12)):
            if buckets.count(width) == 4:
                oldest = buckets.index(width)
                buckets[oldest : oldest + 2] = [2 * width]
        yield np.cumsum(buckets[:-1], dtype=int)


def outcomes(seed, *rates):
    return np.random.default_rng(seed).random(1_500 * len(rates)) < np.repeat(rates, 1_500)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("before", "after", "signal"), [(0.1, 0.3, DRIFT), (0.02, 0.9, DRIFT), (0.4, 0.15, IMPROVED)])
def test_the_alarm_is_that_of_a_brute_force_window(seed, before, after, signal):
    errors = outcomes(seed, before, after)
    _, signals = run(errors)
    alarm = np.flatnonzero(signals >= DRIFT)[0]
    at_boundaries = next(row for row, cuts in enumerate(boundaries(len(errors))) if changed(errors[: row + 1], cuts))
    at_any_cut = next(row for row in range(len(errors)) if changed(errors[: row + 1], np.arange(1, row + 1)))
    assert signals[alarm] == signal
    assert 1_500 <= at_any_cut <= at_boundaries == alarm < 1_750


@pytest.mark.parametrize("block", [1, 4, 32])
def test_buckets_hold_exactly_the_newest_outcomes(block):
    errors = outcomes(0, 0.1, 0.5, 0.5, 0.05)
    window, _ = run(errors, block)
    edges = len(errors) - np.cumsum(window["sizes"][::-1])[::-1]
    assert [errors[edge : edge + size].sum() for edge, size in zip(edges, window["sizes"], strict=True)] == list(
        window["errors"]
    )
    assert 1_000 < window["sizes"].sum() < 2_000  # the last concept, and little else


def test_a_steady_rate_raises_no_alarm_in_a_window_of_bounded_size():
    window, signals = run(np.random.default_rng(0).random(400_000) < 0.2, block=4)
    assert not (signals >= DRIFT).any()
    assert window["sizes"].sum() > 100_000
