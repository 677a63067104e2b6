"""Endless and awkward streams: the model stays bounded, finite and able to learn."""

import tracemalloc

import numpy as np
import pytest

from streamwood.ensemble import Ensemble
from streamwood.errors import SettingsError
from streamwood.online.rules import DEFAULT_DEPTH
from tests.model.streams import KINDS, TASKS, arrays, forest, hits, table, threshold_stream


def noise(task, rows, random):
    y = random.random(rows)
    words = [f"w{code}" for code in random.integers(3_000, size=rows) ** 2 // 3_000]
    return table(
        a=random.random(rows), b=random.random(rows), word=words, y=y if task == "regression" else (y * 4) // 1
    )


@pytest.mark.parametrize(("task", "ensemble"), KINDS)
@pytest.mark.many_cases
def test_size_levels_off_under_the_limit_on_noise(task, ensemble):
    random, sizes = np.random.default_rng(0), []
    model = forest(task, ensemble=ensemble, model_memory_mb=1, split_confidence=0.5)
    for _ in range(10):
        model.learn(noise(task, 5_000, random))
        sizes.append(model.size_bytes)
        assert len(model.to_bytes()) <= 2**20
    assert 2**19 < max(sizes) <= model.limit_bytes == 2**20
    assert max(sizes[5:]) < 1.25 * max(sizes[:5])


def test_a_full_forest_still_learns_something_new():
    random, model = np.random.default_rng(0), forest(model_memory_mb=1, split_confidence=0.5, drift_signal="off")
    a, b, c = random.random((3, 30_000))
    model.learn(arrays(model, a=a, b=b, c=c, y=random.random(30_000) < 0.5))
    assert model.size_bytes > 2**19
    assert hits(model.learn(arrays(model, a=a, b=b, c=c, y=c > 0.3)))[-2_000:].mean() > 0.97


def test_an_impossible_budget_is_refused_with_one_that_works():
    with pytest.raises(SettingsError, match=r"too little for 300 trees.*Raise it to") as refusal:
        forest(trees=300, model_memory_mb=0.2)
    advised = float(str(refusal.value).split("Raise it to ")[1].split()[0])
    assert hits(forest(trees=300, model_memory_mb=advised).learn(threshold_stream(600)))[-200:].mean() > 0.9


def test_more_shards_than_members_says_how_many_trees_it_takes():
    with pytest.raises(SettingsError, match="Set trees to 40"):
        Ensemble(forest().settings, 0, 8)


def test_restoring_a_full_model_allocates_under_three_times_its_limit():
    random, model = np.random.default_rng(0), forest("regression", model_memory_mb=4, split_confidence=0.5)
    model.learn(noise("regression", 20_000, random))
    data, more = model.to_bytes(), noise("regression", 10, random)
    tracemalloc.start()
    Ensemble.from_bytes(data).learn(more)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(data) > model.limit_bytes / 2
    assert len(data) + peak < 3 * model.limit_bytes


@pytest.mark.parametrize("count", [2**24, 2**31, 2**32])
def test_counts_grow_past_the_edges_of_small_types(count):
    model = forest()
    model.learn(threshold_stream(500))
    model.vocabulary.records = count - 5
    for member in model.state.members:
        member.records = member.state.main.growth.pace["records"][0] = count - 5
        member.chain.nodes["weight"][:, 0] = count - 5
    model.learn(threshold_stream(4, seed=1))
    assert all(tree.nodes["weight"][0] == count - 1 for tree in model.trees)
    assert hits(model.learn(threshold_stream(500, seed=2))).mean() > 0.9
    assert Ensemble.from_bytes(model.to_bytes()).records_learned == count + 499


@pytest.mark.long
def test_an_ever_growing_feature_meets_the_depth_limit():
    model = forest(trees=5)
    for start in range(0, 2_000_000, 100_000):
        x = np.arange(start, start + 100_000)
        lesson = model.learn(arrays(model, x=x, y=x // 50 % 2))
    assert len(lesson.outcomes.rows) == 100_000
    assert max(tree.nodes["depth"].max() for tree in model.trees) <= DEFAULT_DEPTH
    (answer,) = Ensemble.from_bytes(model.to_bytes()).answers([{"x": 5}], explain=True)
    assert answer["status"] == "ok" and "explanation" in answer


@pytest.mark.parametrize("task", TASKS)
def test_extreme_values_leave_statistics_finite(task):
    records = [record | {"y": float(record["y"])} for record in threshold_stream(2_000)]
    records[3]["a"], records[9]["a"], records[700]["b"] = 1e308, -1e308, 10**400
    model = forest(task)
    model.learn(records)
    assert all(np.isfinite(tree.values).all() for tree in model.trees)
    low, high = (
        answer["prediction"] for answer in model.answers([{"a": 0.1, "b": 1e308, "c": 0}, {"a": 0.9, "b": 0, "c": 0}])
    )
    assert low < 0.2 and high > 0.8


@pytest.mark.parametrize(("target_reach", "wild"), [(0, {}), (20, {1_002: "wild_target"})])
def test_a_bad_target_is_set_aside_and_a_wild_one_is_refused_or_soon_forgotten(target_reach, wild):
    a = np.random.default_rng(0).random(3_000)
    records = table(a=a, y=a)
    records[1_000]["y"], records[1_001]["y"], records[1_002]["y"] = 1e200, float("nan"), 1e15
    lesson = forest("regression", target_reach=target_reach).learn(records)
    assert {row: error.code for row, error in lesson.rejected.items()} == {1_000: "bad_target"} | wild
    assert lesson.unlabelled == 1
    assert np.abs(lesson.outcomes.predictions.values[-1_000:, 0] - a[-1_000:]).mean() < 0.02


def test_one_wild_weight_does_not_stop_learning():
    records = threshold_stream(4_000, flip_at=2_000)
    records[1_000]["w"], records[1_500]["w"] = 1e12, 1e-300
    model = forest(weight_field="w")
    assert hits(model.learn(records))[-500:].mean() > 0.97
    assert Ensemble.from_bytes(model.to_bytes()).ready


def test_predictions_stay_within_the_targets_seen():
    random, model = np.random.default_rng(0), forest("regression")
    y = 1e9 + 1e6 * (random.random(3_000) < 0.1)
    values = model.learn(table(a=random.random(3_000), y=y)).outcomes.predictions.values[1:]
    assert values.min() >= 1e9 and values.max() <= 1e9 + 1e6


@pytest.mark.long
def test_fields_and_classes_that_have_gone_make_way_for_new_ones():
    random, model = np.random.default_rng(0), forest(trees=5, model_memory_mb=0.25)
    lesson = model.learn([{f"old{row}": 1.0, "y": f"class{row % 40}" if row < 400 else "class0"} for row in range(900)])
    assert {error.code for error in lesson.rejected.values()} == {"too_many_classes"}
    assert "skipped" in {report.kind for report in model.fields()}
    model.learn(arrays(model, old0=random.random(60_000), y=np.full(60_000, "class0")))
    new = random.random(3_000)
    assert hits(model.learn(table(new=new, y=np.where(new > 0.5, "class0", "fresh"))))[-500:].mean() > 0.95
    assert model.classes == ("class0", "fresh")
    assert Ensemble.from_bytes(model.to_bytes()).size_bytes <= model.limit_bytes
