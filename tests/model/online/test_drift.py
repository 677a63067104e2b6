import numpy as np
import pytest

from tests.model.streams import KINDS, arrays, forest, hits, table, threshold_stream


@pytest.mark.parametrize("ensemble", ["boosting", "bagging"])
@pytest.mark.parametrize("signal", ["prequential", "out_of_bag"])
def test_a_flip_is_one_incident_and_accuracy_is_back_within_2000_records(ensemble, signal):
    model = forest(ensemble=ensemble, drift_signal=signal)
    a, b, c = np.random.default_rng(0).random((3, 12_000))
    lesson = model.learn(table(a=a, b=b, c=c, y=(a + b > 1) ^ (np.arange(12_000) >= 5_000)))
    right = hits(lesson)
    assert right[6_500:7_000].mean() >= right[4_000:5_000].mean() - 0.02
    assert 1 <= len(lesson.drift_rows) <= model.settings.members
    assert all(5_000 <= row < 5_500 for row in lesson.drift_rows)


@pytest.mark.long
def test_a_long_held_concept_with_noise_is_relearned_within_2000_records():
    random = np.random.default_rng(0)
    a, b, c, d = random.random((4, 104_000))
    truth = (a + b > 1) ^ (np.arange(104_000) >= 100_000)
    lesson = forest().learn(table(a=a, b=b, c=c, d=d, y=truth ^ (random.random(104_000) < 0.05)))
    predictions = lesson.outcomes.predictions
    right = (predictions.values.argmax(axis=1) == predictions.classes.index("true")) == truth
    assert right[102_000:103_000].mean() >= right[95_000:100_000].mean() - 0.02


def test_drift_signal_off_watches_nothing():
    model = forest(drift_signal="off")
    model.learn(threshold_stream(4_000, flip_at=2_000))
    assert (model.warnings, model.drifts) == (0, 0)


def test_falling_error_raises_no_alarm():
    model = forest()
    model.learn(threshold_stream(4_000, noise=0.4) + threshold_stream(6_000, seed=1, noise=0.02))
    assert model.drifts == 0


@pytest.mark.long
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_stationary_stream_of_a_million_records_replaces_under_one_member_in_ten(task):
    random, model = np.random.default_rng(1), forest(task)
    for _ in range(20):
        a, b, c = random.random((3, 50_000))
        score = a + b**2 + random.normal(0, 0.2, 50_000)
        model.learn(arrays(model, a=a, b=b, c=c, y=score if task == "regression" else score > 0.9))
    assert model.replacements < model.settings.members / 10
    assert model.drifts <= 1


def test_the_same_step_in_error_gives_the_same_alarms_at_any_scale():
    random = np.random.default_rng(2)
    a = random.random(8_000)
    y = a + random.normal(0, np.where(np.arange(8_000) < 5_000, 0.05, 0.2))
    alarms = [forest("regression").learn(table(a=a, y=y * scale)).drift_rows for scale in (0.001, 1, 1000)]
    assert alarms[0] == alarms[1] == alarms[2]
    assert alarms[0] and all(5_000 <= row < 5_300 for row in alarms[0])


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_losing_a_rare_class_is_detected(seed):
    random, rows = np.random.default_rng(seed), 120_000
    y = random.random(rows) < 0.002
    telling = y & (random.random(rows) < 0.9) & (np.arange(rows) < 80_000)
    model = forest(trees=10)
    lesson = model.learn(arrays(model, a=random.random(rows) + 2 * telling, b=random.random(rows), y=y))
    assert hits(lesson)[40_000:80_000][y[40_000:80_000]].mean() > 0.75
    assert lesson.drift_rows and min(lesson.drift_rows) > 80_000


@pytest.mark.long
def test_a_new_pattern_in_a_rare_class_does_not_cost_the_old_one():
    random, rows = np.random.default_rng(0), 120_000
    old = random.random(rows) < 0.002
    unforeseeable = (random.random(rows) < 0.004) & (np.arange(rows) > 80_000)
    model = forest()
    a, b = random.random(rows) + 2 * old, random.random(rows)
    lesson = model.learn(arrays(model, a=a, b=b, y=old | unforeseeable))
    assert model.drifts and not model.replacements
    assert hits(lesson)[80_000:][old[80_000:]].mean() > 0.95


@pytest.mark.parametrize(("task", "ensemble"), KINDS)
def test_importances_follow_the_concept(task, ensemble):
    a, b, c = np.random.default_rng(3).random((3, 12_000))
    records = table(a=a, b=b, c=c, y=np.where(np.arange(12_000) < 6_000, a, b) > 0.5)
    model = forest(task, ensemble=ensemble)
    model.learn(records[:6_000])
    assert model.importances()["a"] > 0.8
    model.learn(records[6_000:])
    assert model.importances()["b"] > 0.8
    assert sum(model.importances().values()) == pytest.approx(1)


@pytest.mark.parametrize("ensemble", ["boosting", "bagging"])
def test_trees_recover_from_vanished_fields_and_use_new_ones(ensemble):
    a, b, c, d = np.random.default_rng(4).random((4, 4_000))
    model = forest(ensemble=ensemble)
    model.learn(table(a=a, b=b, c=c, y=b + c > 1))
    assert hits(model.learn(table(a=a, y=a > 0.5)))[-1_000:].mean() > 0.95
    assert hits(model.learn(table(a=a, d=d, y=d > 0.5)))[-1_000:].mean() > 0.95
    assert next(iter(model.importances())) == "d"
