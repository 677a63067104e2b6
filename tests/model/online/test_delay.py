"""`label_delay` is measured where it is not given, and a forest can take up another at any record."""

import numpy as np
import pytest

from streamwood.ensemble import Ensemble
from streamwood.ensemble.stacked_forest import StackedForest
from streamwood.events.replay import Replay, Taught
from streamwood.online.delay_meter import DelayMeter
from streamwood.online.lateness import judged_before, judged_rows
from streamwood.records.keys import read_keys
from tests.model.events.joins import event, label, settings_with
from tests.model.streams import TASKS, forest, learn_in_batches, untidy_stream


def metered(delays, labelled=1.0, restart_at=None):
    """Request n's label comes just before request n + delays[n]. Returns the meter, and each label's true delay."""
    size, random = len(delays), np.random.default_rng(0)
    keys, due = (
        read_keys(list(range(size)), ()),
        np.where(random.random(size) < labelled, np.arange(size) + delays, size),
    )
    order, meter = np.argsort(due, kind="stable"), DelayMeter()
    learned_by = due[order].searchsorted(np.arange(size) // 50 * 50)
    for start in range(0, size - 50, 50):
        meter.answered(keys[start : start + 50].tolist(), int(learned_by[start]))
        meter.learned(keys[order[learned_by[start] : learned_by[start + 50]]], int(learned_by[start]))
        if start == restart_at:
            meter = DelayMeter.restored(*meter.stored())
    return meter, (np.arange(size) - learned_by[order])[: learned_by[-1]]


@pytest.mark.parametrize(("delay", "labelled"), [(300, 1.0), (40_000, 1.0), (40_000, 0.1)])
def test_the_meter_finds_a_steady_delay_in_bounded_memory(delay, labelled):
    meter, true = metered(np.full(120_000, delay), labelled, restart_at=20_000)
    assert meter.estimate() == pytest.approx(true[-100:].mean(), rel=0.1)
    assert len(meter.stored()[1]) < 24 * 8_000


def test_thinning_the_old_requests_does_not_shorten_a_delay_that_varies():
    meter, true = metered(np.random.default_rng(1).exponential(8_000, 150_000).astype(int))
    assert 0.5 < meter.estimate() / np.quantile(true[-50_000:], 0.9) < 2  # the rounding is as coarse


def test_ids_that_never_come_back_give_no_delay():
    meter = DelayMeter()
    meter.answered(read_keys([f"asked {n}" for n in range(500)] + [None], ()).tolist(), 0)
    meter.learned(read_keys([f"taught {n}" for n in range(500)] + [None] * 50, ()), 1_000)
    assert meter.estimate() is None


@pytest.mark.parametrize("delay", [0, 16, 400, 4_096])
def test_the_count_of_judged_records(delay):
    for records in (0, 1, 50, 96, 97, 1_000, 16_383, 20_000, 77_777):
        assert judged_before(records, delay) == len(judged_rows(1, max(records - 1, 0), delay))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("given", [{}, {"refit": False}, {"ensemble": "bagging"}])
def test_records_that_tell_of_a_delay_change_it_at_their_place_however_they_are_batched(task, given):
    told = {100: 40, 101: "soon", 300: 45, 350: -1, 500: 300.0, 700: 1e300, 900: 2}
    records = [
        own | {"__delay": told[row]} if row in told else own for row, own in enumerate(untidy_stream(1_100, task))
    ]
    whole, in_parts, delays = forest(task, trees=10, **given), forest(task, trees=10, **given), []
    whole.learn(records)
    for start in range(0, len(records), 200):
        learn_in_batches(in_parts, records[start : start + 200], 37)
        in_parts = Ensemble.from_bytes(in_parts.to_bytes())
        delays.append(in_parts.state.delay)
    assert delays == [32, 32, 256, 256, 0, 0]
    assert whole.to_bytes() == in_parts.to_bytes() and "__delay" not in whole.vocabulary.fields


def test_the_setting_overrules_what_is_measured():
    at_once, late = forest(label_delay=1), forest(label_delay=900)
    at_once.follow_delay(5_000), late.follow_delay(5_000)
    assert (at_once.state.delay, late.state.delay) == (0, 1_024)


def test_shards_that_take_up_a_delay_at_different_records_are_judged_together_again():
    records, shards = untidy_stream(6_000, "regression"), forest("regression", trees=10).split(2)
    for shard, moment in zip(shards, (700, 1_500), strict=True):
        shard.learn(records[:moment])
        shard.follow_delay(200)
        shard.learn(records[moment:])
    first, second = (shard.state.members[0].track for shard in shards)
    assert first.count == second.count and np.array_equal(first.last[:, -1], second.last[:, -1])
    assert len(set(StackedForest(Ensemble.merge(shards).state).present().members)) == 2  # the quick, and the slow


@pytest.mark.parametrize(("given", "delay"), [({"default_label": False}, 512), ({}, 64)])
def test_the_join_tells_the_forest_its_delay(given, delay):
    """Five events a second wait for 100 s; without a default, only for the labels that every other one gets."""
    events = [event(number, number / 5, a=number % 7) for number in range(3_000)]
    labels = [label(number, number / 5 + 25, number % 7 > 3) for number in range(0, 3_000, 2)]
    model = Ensemble(settings_with(trees=5, let_through=1, **given))
    told = np.concatenate([own.batch.delays for own in Replay(model).run([events], [labels]) if type(own) is Taught])
    assert told[np.isfinite(told)] == pytest.approx(500 if given else 62.5, rel=0.15)
    assert model.state.delay == delay
