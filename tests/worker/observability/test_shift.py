import numpy as np
import pytest
from scipy.stats import ks_2samp

from streamwood_worker.observability.shift import MEMORY_SECONDS, Shift

ALERT_LEVEL = 0.25


def fed(shift, draw, batches, start=0.0, gap=1.0, size=200):
    """The distance after each batch."""
    distances = []
    for number in range(batches):
        shift.add(draw(size).astype(float), start + number * gap)
        distances.append(shift.distance())
    return distances


@pytest.fixture
def random():
    return np.random.default_rng(7)


def test_numbers_are_compared_by_the_kolmogorov_smirnov_statistic(random):
    past, recent = random.poisson(5, 1000).astype(float), random.poisson(6, 700).astype(float)
    shift = Shift(categorical=False)
    shift.add(np.concatenate((past, recent)), 0.0)
    assert shift.distance() == pytest.approx(ks_2samp(past, recent).statistic)


def test_too_few_values_give_no_figure(random):
    assert fed(Shift(categorical=False), random.random, 6) == [None] * 6


@pytest.mark.parametrize(
    ("categorical", "kinds"), [(False, 10**9), (False, 1), (True, 1), (True, 3), (True, 50), (True, 300), (True, 10**9)]
)
def test_a_steady_stream_stays_far_below_the_alert(random, categorical, kinds):
    distances = fed(Shift(categorical), lambda size: random.integers(kinds, size=size), 200)
    assert max(distances[6:]) < ALERT_LEVEL / 2


@pytest.mark.parametrize("scale", [1e-3, 1, 1e300])
def test_a_step_of_one_deviation_shows_at_any_scale(random, scale):
    shift = Shift(categorical=False)
    fed(shift, lambda size: random.normal(0, 1, size) * scale, 100)
    assert fed(shift, lambda size: random.normal(1, 1, size) * scale, 5, start=100)[-1] == pytest.approx(0.38, abs=0.06)


@pytest.mark.parametrize(("kinds", "new_kinds", "expected"), [(4, 2, 0.5), (50, 50, 1.0)])
def test_new_categories_show_as_their_share(random, kinds, new_kinds, expected):
    shift = Shift(categorical=True)
    fed(shift, lambda size: random.integers(kinds, size=size), 100)
    distances = fed(shift, lambda size: random.integers(kinds, size=size) + new_kinds, 5, start=100)
    assert distances[-1] == pytest.approx(expected, abs=0.06)


def test_on_a_fast_stream_a_shift_stays_in_view_and_becomes_normal_within_a_day(random):
    shift = Shift(categorical=False)
    fed(shift, random.random, 100, gap=MEMORY_SECONDS / 100, size=5000)

    def moved(size):
        return random.random(size) + 1

    assert fed(shift, moved, 300, start=MEMORY_SECONDS, size=5000)[-1] > 0.9
    assert fed(shift, moved, 144, start=MEMORY_SECONDS + 600, gap=600, size=5000)[-1] < 0.1


def test_on_a_slow_stream_a_shift_outlasts_the_window(random):
    shift = Shift(categorical=False)
    fed(shift, random.random, 100, gap=86_400)
    assert fed(shift, lambda size: random.random(size) + 1, 10, start=100 * 86_400, gap=86_400)[-1] > 0.9
