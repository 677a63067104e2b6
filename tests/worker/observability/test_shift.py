import numpy as np
import pytest
from scipy.stats import ks_2samp

from streamwood_worker.observability.inputs import InputWatch
from streamwood_worker.observability.shift import MEMORY_SECONDS, Shift
from tests.model.records.test_rules import read_batch
from tests.model.streams import settings_for, table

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


def highest_shift(values, rules=2):
    """Of a field that holds these values, as the monitor would report it."""
    watch, highest = InputWatch(settings_for()), 0.0
    watch.follow(["x"])
    for number, part in enumerate(np.array_split(values, 40)):
        watch.add_records(read_batch(table(x=part), settings_for(), rules), now=number)
        highest = max(highest, watch.fields["x"].shift() or 0.0)
    return highest


ROWS = np.arange(8_000)
LATER = ROWS >= 5_000
NOISE = np.random.default_rng(3).standard_normal(len(ROWS))
PARTS = np.random.default_rng(4).integers(0, 3, len(ROWS))


@pytest.mark.parametrize("rules", [1, 2])
@pytest.mark.parametrize(
    "values",
    [
        pytest.param(ROWS, id="row number"),
        pytest.param(1_767_225_600_000 + 7 * ROWS, id="ts_ms"),
        pytest.param(np.cumsum(np.abs(NOISE) * 900).astype(int), id="lsn"),
        pytest.param(10 * ROWS + 300 * NOISE, id="a clock out of order"),
        pytest.param(ROWS // 300, id="a coarse clock"),
        pytest.param(-ROWS, id="a countdown"),
        pytest.param(ROWS % 3_000, id="a counter that starts again"),
        pytest.param(ROWS + 10**6 * PARTS, id="offsets of three partitions"),
        pytest.param(np.array([0.1, 0.2, 0.3])[PARTS] + 1e-6 * LATER, id="three values move by 1e-6"),
        pytest.param(np.where(LATER, np.float32(0.1), 0.1), id="a constant is rounded"),
        pytest.param((PARTS == 0) * np.abs(NOISE) * 100 + 1e-9 * LATER, id="zeros become nearly zero"),
    ],
)
def test_counters_clocks_and_tiny_moves_are_no_shift(values, rules):
    assert highest_shift(values, rules) < ALERT_LEVEL / 2


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(NOISE + LATER, id="a step"),
        pytest.param(NOISE + ROWS / 2_000, id="a slow drift"),
        pytest.param(5.0 + LATER, id="a constant changes"),
        pytest.param(1e-6 * (PARTS + LATER), id="small values"),
        pytest.param(52.5 + 0.01 * (NOISE + LATER), id="a narrow spread far from zero"),
        pytest.param(np.exp(2 * NOISE) * (1 + 99 * LATER), id="euros become cents"),
    ],
)
def test_a_real_shift_is_still_found(values):
    assert highest_shift(values) > ALERT_LEVEL
