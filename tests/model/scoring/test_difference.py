"""200 seeded runs of each case, looked at after every 100 of 10,000 records."""

import numpy as np
import pytest

from streamwood.scoring.difference import difference_of


def verdicts(misses_of):
    """For each run, all that were given on the way."""
    for seed in range(200):
        ours, its = misses_of(np.random.default_rng(seed))
        gaps = its.astype(float) - ours
        yield {difference_of(gaps[:count], 1.0, its.mean(), 0.05).verdict(0.005) for count in range(100, 10_001, 100)}


def apart(ours, its):
    return lambda random: (random.random(10_000) < ours, random.random(10_000) < its)


def mostly_alike(ours, its):
    """As two forests are: most records are hard for both, or easy for both."""

    def misses_of(random):
        hardness = random.random(10_000)
        return [np.where(random.random(10_000) < 0.3, random.random(10_000), hardness) < own for own in (ours, its)]

    return misses_of


def in_runs(random):
    return [np.repeat(random.random(1_000) < 0.13, 10) for _ in "ab"]


@pytest.mark.parametrize("case", [apart(0.13, 0.13), apart(0.002, 0.002), mostly_alike(0.13, 0.13)])
def test_one_of_two_equal_models_is_called_better_in_at_most_one_run_in_twenty(case):
    assert sum(not given.isdisjoint({"this", "other"}) for given in verdicts(case)) <= 10


def test_that_holds_when_mistakes_come_in_runs():
    assert sum(not given.isdisjoint({"this", "other"}) for given in verdicts(in_runs)) <= 10


def test_it_holds_for_numbers_when_a_seed_leaves_a_lasting_lead():
    """As on a stream that drifts: a model's losses are off by about 2.5% for good, and by 15% in each short run."""
    wrong = 0
    for seed in range(200):
        random = np.random.default_rng(seed)
        levels = random.normal(1, 0.025, (2, 1)) + np.repeat(random.normal(0, 0.15, (2, 200)), 50, axis=1)
        ours, its = levels * random.exponential(size=10_000) * random.lognormal(0, 0.2, (2, 10_000))
        looks = (difference_of((its - ours)[:count], 1.0, its.mean(), 0.02) for count in range(1_000, 10_001, 100))
        wrong += any(look.verdict(0.0) in ("this", "other") for look in looks)
    assert wrong <= 10


def test_runs_that_only_a_finer_loss_shows_widen_the_interval():
    random = np.random.default_rng(0)
    ours, its = mostly_alike(0.13, 0.13)(random)
    steady, drifting = random.normal(size=10_000), np.repeat(random.normal(size=100), 100)
    lucks = [difference_of(its.astype(float) - ours, 1.0, 0.13, 0.05, finer).luck for finer in (steady, drifting)]
    assert lucks[0] < 0.1 * 0.13 < 0.12 * 0.13 < lucks[1]


def test_a_steady_lead_of_one_part_in_twenty_is_found_for_numbers():
    random = np.random.default_rng(0)
    ours, its = [[1.05], [1.0]] * random.exponential(size=10_000) * random.lognormal(0, 0.2, (2, 10_000))
    assert difference_of(its - ours, 1.0, its.mean(), 0.02).verdict(0.0) == "other"


@pytest.mark.parametrize(("case", "least"), [(mostly_alike(0.15, 0.13), 190), (apart(0.15, 0.13), 160)])
def test_two_points_are_found_within_ten_thousand_records(case, least):
    found = list(verdicts(case))
    assert sum("other" in given for given in found) >= least
    assert not any("this" in given for given in found)


def test_models_that_always_agree_are_called_alike_only_in_time():
    found = [difference_of(np.zeros(count), 1.0, 0.0, 0.05).verdict(0.002) for count in (0, 1_000, 5_000)]
    assert found == ["too_early", "too_early", "alike"]
