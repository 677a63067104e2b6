"""Nothing spoils a model for good: not a category of thousands of values, nor junk labels, nor junk field names."""

import numpy as np
import pytest

from streamwood import Forest
from streamwood.ensemble import Ensemble
from streamwood.ensemble.table import TrainingTable
from streamwood.exact.choosing import fit_table
from streamwood.exact.fitting import exact_settings, fit_exact
from streamwood.exact.options import FitOptions
from streamwood.records.columnar import ColumnarRecords
from tests.model.streams import forest, hits, learn_in_batches, settings_for, table, threshold_stream

LAST = 4_000  # rows that are scored
long = pytest.mark.long


def task_of(classes):
    return "classification" if classes else "regression"


def shops(count, classes, noise_fields=0, rows=None):
    """Columns in which the shop alone decides the target: one of that many classes, or a number if there are none."""
    random, rows = np.random.default_rng(count), rows or 50 * count
    shop = random.integers(count, size=rows)
    habits = random.integers(classes, size=count) if classes else random.normal(size=count)
    noise = {f"noise{number}": random.random(rows) for number in range(noise_fields)}
    return {"shop": np.char.add("shop ", shop.astype(str)), "y": habits[shop], **noise}


def part(columns, rows):
    return ColumnarRecords({name: column[rows] for name, column in columns.items()})


def score(outcomes):
    """On the last rows: the accuracy, or the share of the variance that is explained."""
    values, truth = outcomes.predictions.values[-LAST:], outcomes.truth[-LAST:]
    if outcomes.predictions.classes:
        return np.mean(values.argmax(axis=1) == truth)
    return 1 - np.mean((values[:, 0] - truth) ** 2) / truth.var()


def log_loss(outcomes):
    return -np.log(
        outcomes.predictions.values[np.arange(len(outcomes.truth)), outcomes.truth.astype(int)][-LAST:]
    ).mean()


def fitted(records, task="classification", **given):
    read = TrainingTable.read([records], exact_settings(settings_for(task, **{"trees": 10} | given), FitOptions()))
    return fit_exact(read, FitOptions(), 1, lambda *_: None, trial=None)[0], read


# A category of thousands of values

LARGE = [
    (1_500, 2, 0),
    pytest.param(1_500, 5, 3, marks=long),
    (1_500, 0, 3),
    pytest.param(3_000, 20, 5, marks=long),
    pytest.param(1_500, 60, 3, marks=long),
    pytest.param(10_000, 2, 5, marks=long),
    pytest.param(10_000, 5, 0, marks=long),
    pytest.param(10_000, 0, 5, marks=long),
]


@pytest.mark.parametrize(("count", "classes", "noise_fields"), LARGE)
def test_a_large_category_is_learned_from_a_stream(count, classes, noise_fields):
    model = forest(task_of(classes))
    assert score(model.learn(ColumnarRecords(shops(count, classes, noise_fields))).outcomes) > 0.95
    assert not any(report.note for report in model.fields())
    assert model.vocabulary.size_bytes <= model.vocabulary.limit_bytes


@pytest.mark.parametrize(("count", "classes", "noise_fields"), LARGE)
def test_a_large_category_is_fitted(count, classes, noise_fields):
    columns = shops(count, classes, noise_fields)
    model, _ = fitted(part(columns, slice(-LAST)), task_of(classes))
    assert score(model.score(part(columns, slice(-LAST, None)))) > 0.95


@pytest.mark.parametrize("classes", [2, 0])
def test_a_boosted_fit_learns_a_large_category_and_reports_a_fair_score(classes):
    columns = shops(1_500, classes, 1)
    read = TrainingTable.read([part(columns, slice(-LAST))], settings_for(task_of(classes)))
    model, report = fit_table(read, None, 1)
    assert score(model.score(part(columns, slice(-LAST, None)))) > 0.95
    assert report.accuracy > 0.95 if classes else report.rmse < 0.2


@pytest.mark.parametrize("by", ["shop", "y"])
def test_the_order_of_a_file_misleads_no_table(by):
    columns = shops(1_500, 2, 1)
    columns["other"] = np.random.default_rng(0).permutation(columns["shop"])
    model, _ = fitted(part(columns, np.argsort(columns[by][:-LAST], kind="stable")))
    assert score(model.score(part(columns, slice(-LAST, None)))) > 0.95
    assert {source.field for source in model.vocabulary.sources.values()} == {"shop"}


def test_categories_that_take_turns_are_seen_to_repeat():
    shop = np.arange(60_000) % 5_000
    columns = {"shop": np.char.add("s", shop.astype(str)), "y": np.random.default_rng(0).integers(2, size=5_000)[shop]}
    assert score(forest().learn(ColumnarRecords(columns)).outcomes) > 0.95


def test_a_field_declared_categorical_is_never_hidden():
    columns = shops(1_500, 2, 2) | {"ticket": np.arange(75_000)}
    model = forest(categorical=["shop", "ticket"])
    assert score(model.learn(ColumnarRecords(columns)).outcomes) > 0.95
    exact, _ = fitted(part(columns, slice(-LAST)), categorical=["shop", "ticket"])
    assert score(exact.score(part(columns, slice(-LAST, None)))) > 0.95
    for each in (model, exact):
        assert not any(usage.id_like for usage in each.vocabulary.usage.values())
        assert not any(report.note for report in each.fields())


def test_ids_and_large_categories_that_say_nothing_stay_hidden():
    random = np.random.default_rng(0)
    records = [
        record | {"ticket": f"t{row}", "visitor": f"v{random.integers(20_000)}"}
        for row, record in enumerate(threshold_stream(30_000, noise=0.2))
    ]
    records[20_000:20_000] = records[19_700:20_000:3]  # some are sent twice
    model = forest()
    model.learn(records)
    for each in (model, fitted(records, trees=2)[0]):
        assert not each.vocabulary.sources
        assert {report.name for report in each.fields() if report.note} == {"ticket", "visitor"}
        assert each.importances()["ticket"] == 0


@pytest.mark.parametrize("wild_row", [0, 3_000, 10_000])
def test_a_wild_target_does_not_spoil_a_table(wild_row):
    columns = shops(1_500, 0, rows=40_000)
    columns["y"][wild_row] = 1e9
    model = forest("regression", trees=5)
    model.learn(ColumnarRecords(columns))
    batch = next(model.decoder.batches(part(columns, slice(-LAST, None))))
    (given,) = model.vocabulary.columns_of(model.vocabulary.sources)
    assert np.abs(model.vocabulary.encode(batch, np.arange(LAST))[:, given] - columns["y"][-LAST:]).max() < 1


def test_a_target_that_is_nearly_always_zero_is_not_taken_for_wild():
    columns = shops(1_500, 100)
    columns["y"] = 500.0 * (columns["y"] == 0)
    assert score(forest("regression", trees=10).learn(ColumnarRecords(columns)).outcomes) > 0.95


@pytest.mark.parametrize("classes", [2, 0])
def test_a_table_follows_drift(classes):
    columns = shops(1_500, classes, rows=90_000)
    columns["y"][75_000:] = 1 - columns["y"][75_000:]  # 50 records a shop before, and 10 after
    assert score(forest(task_of(classes), trees=10).learn(ColumnarRecords(columns)).outcomes) > 0.9


def test_hundreds_of_categories_with_a_noisy_target_come_close_to_the_best_possible():
    columns = shops(600, 0, 5)
    noise = np.random.default_rng(0).normal(0, 2, len(columns["y"]))
    columns["y"] += noise
    outcomes = forest("regression").learn(ColumnarRecords(columns)).outcomes
    assert np.mean((outcomes.predictions.values[:, 0] - outcomes.truth)[-LAST:] ** 2) < 1.1 * np.mean(
        noise[-LAST:] ** 2
    )


def test_a_table_is_credited_to_its_field_and_its_splits_name_classes():
    columns, model = shops(1_500, 3, 1, rows=20_000), Forest("y", "classification", trees=5)
    model.learn(table(**columns))
    assert model.importances().keys() == {"shop", "noise0"} and model.importances()["shop"] > 0.9
    (answer,) = model.explain([{"shop": "shop 7", "noise0": 0.5}])
    assert next(iter(answer["explanation"]["contributions"])) == "shop"
    splits = [node for tree in range(5) for node in model.tree(tree) if node["feature"] == "shop (usual class)"]
    assert {name for node in splits for name in node.get("categories", ())} == {"0", "1", "2"}


# Junk labels


def with_junk_labels(records, rows, repeats=1):
    """Junk records go in before those rows."""
    spoiled, rows = list(records), list(rows)
    for number, row in reversed(list(enumerate(rows))):
        spoiled.insert(row, records[row] | {"y": f"junk {number % (len(rows) // repeats)}"})
    return spoiled


@pytest.fixture(scope="module")
def clean():
    """A noisy stream, and its log loss."""
    records = threshold_stream(24_000, noise=0.1)
    return records, log_loss(forest(trees=10).learn(records).outcomes)


@pytest.mark.parametrize(
    ("rows", "repeats"),
    [
        pytest.param([0] * 1_000, 1, id="as many as fit", marks=long),
        pytest.param([0] * 2_500, 1, id="more", marks=long),
        pytest.param([0] * 300, 1, id="fewer"),
        pytest.param([0] * 12, 1, id="a dozen"),
        pytest.param([0] * 600, 3, id="each thrice"),
        pytest.param([9_000] * 1_500, 1, id="in mid-stream"),
        pytest.param(range(50, 24_000, 50), 1, id="trickling"),
        pytest.param(range(700, 24_000, 700), 1, id="trickling slowly"),
    ],
)
@long
def test_junk_labels_give_way(clean, rows, repeats):
    records, clean_loss = clean
    spoiled, model = with_junk_labels(records, rows, repeats), forest(trees=10)
    lesson = model.learn(spoiled)
    assert sum(isinstance(spoiled[row]["y"], bool) for row in lesson.rejected) <= 4
    assert set(model.classes) == {"true", "false"}
    assert log_loss(lesson.outcomes) < 1.1 * clean_loss


def test_real_classes_get_into_a_full_model_at_their_second_record():
    model = forest(trees=5, model_memory_mb=0.25)
    assert model.learn([{"a": 0.5, "y": f"junk {row}"} for row in range(1_000)]).rejected
    lesson = model.learn(threshold_stream(2_000))
    assert len(lesson.rejected) == 2 and set(model.classes) == {"true", "false"}
    assert hits(lesson)[-500:].mean() > 0.95


def test_junk_labels_that_repeat_cannot_lock_a_model():
    model = forest(trees=5, model_memory_mb=0.25)
    junk = [{"a": 0.5, "y": f"junk {row % model.state.classes.limit}"} for row in range(3_000)]
    model.learn(junk)
    lesson = model.learn(threshold_stream(3_000))
    assert len(lesson.rejected) < 100 and hits(lesson)[-500:].mean() > 0.95


@long
def test_a_rare_class_outlasts_junk():
    records = threshold_stream(70_000)
    for row in (100, 9_000, 17_000):
        records[row]["y"] = "rare"
    records[200]["y"] = "once"
    model = forest(trees=5)
    model.learn(with_junk_labels(records, [0] * 200 + list(range(100, 70_000, 100))))
    assert set(model.classes) == {"true", "false", "rare"}


def test_a_rare_class_that_came_in_one_burst_stands_out_from_junk():
    model = forest(trees=5)
    model.learn(with_junk_labels([{"y": "rare"}] * 3 + threshold_stream(9_000), [3] * 100))
    assert set(model.classes) == {"true", "false", "rare"}


def test_a_lone_class_that_came_once_is_kept_for_long_but_not_for_ever():
    model = forest(trees=5)
    model.learn([{"y": "once"}, *threshold_stream(45_000)])
    assert "once" in model.classes
    model.learn(threshold_stream(15_000))
    assert "once" not in model.classes


@long
def test_hundreds_of_real_classes_are_all_learned_from_their_first_record():
    y = np.random.default_rng(0).integers(300, size=5_000)
    model = forest(trees=2)
    assert not model.learn(table(a=y, y=y)).rejected and len(model.classes) == 300


@pytest.mark.parametrize(("count", "repeats"), [(300, 1), (1_000, 1), (3_000, 3)])
def test_junk_labels_are_left_out_of_a_fit(count, repeats):
    records = [{"a": 2.0, "y": "rare"}] * 6 + threshold_stream(5_000)
    model, read = fitted(with_junk_labels(records, [0] * count, repeats))
    assert set(model.classes) == {"true", "false", "rare"} and list(read.rejected) == list(range(count))
    assert score(model.score(threshold_stream(1_000, seed=1))) > 0.95


def test_a_fit_with_too_many_classes_keeps_the_commonest():
    records = [{"a": 0.5, "y": f"class {row % 100}"} for row in range(2_000)] + threshold_stream(1_000)
    model, read = fitted(records, trees=5, model_memory_mb=0.25)
    assert {"true", "false"} < set(model.classes) and len(model.classes) == model.state.classes.limit
    assert {error.code for error in read.rejected.values()} == {"too_many_classes"}


# Junk field names


def junk_fields(records, each=10, value=1.0):
    return [{f"junk {row} {n}": value for n in range(each)} | {"y": row % 2 == 0} for row in range(records)]


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda records: junk_fields(600) + records, id="at the start"),
        pytest.param(lambda records: junk_fields(100) + records, id="fewer"),
        pytest.param(lambda records: junk_fields(6, each=1_000, value="text") + records, id="wide"),
        pytest.param(lambda records: junk_fields(20, each=250) * 12 + records, id="repeated"),
        pytest.param(lambda records: records[:9_000] + junk_fields(700) + records[9_000:], id="in mid-stream"),
        pytest.param(lambda records: [r | {f"junk {n}": 1} for n, r in enumerate(records)], id="trickling", marks=long),
    ],
)
@pytest.mark.many_cases
def test_junk_fields_give_way(clean, spoil):
    records, clean_loss = clean
    model = forest(trees=10)
    lesson = model.learn(spoil(records))
    assert [feature.name for feature in model.vocabulary.features] == ["a", "b", "c"]
    assert log_loss(lesson.outcomes) < 1.1 * clean_loss


@pytest.mark.parametrize("memory", [64, 0.25])
def test_real_fields_get_in_soon_after_junk(memory):
    model = forest(trees=5, model_memory_mb=memory)
    model.learn(junk_fields(600))
    model.learn(threshold_stream(300))
    assert {"a", "b", "c"} <= {feature.name for feature in model.vocabulary.features}
    assert hits(model.learn(threshold_stream(2_000, seed=1)))[-500:].mean() > 0.95
    assert len(model.vocabulary.features) == 3


def test_real_fields_that_are_sparse_are_kept():
    words = np.random.default_rng(0).integers(1_000, size=(9_000, 3))
    model = forest(trees=5)
    model.learn([{f"word {word}": 1 for word in row} | {"y": row[0] % 2} for row in words.tolist()])
    assert len(model.vocabulary.features) == 1_000


def test_junk_fields_are_left_out_of_a_fit():
    model, read = fitted(junk_fields(600) + threshold_stream(5_000))
    assert read.matrix.shape == (5_600, 3)
    assert score(model.score(threshold_stream(1_000, seed=1))) > 0.95
    assert {report.kind for report in model.fields()} == {"numeric", "skipped"}


# All of it leaves a model that depends on the records alone


def everything(classes):
    random = np.random.default_rng(0)
    records = table(**shops(1_500, classes, 1, rows=9_000))
    for row in random.integers(9_000, size=300).tolist():
        records[row][f"stray {random.integers(400)}"] = ["text", 1, None][row % 3]
        if classes:
            records[row]["y"] = f"stray {random.integers(400)}"
    junk = [record | {"y": f"junk {row}" if classes else row % 2} for row, record in enumerate(junk_fields(150))]
    return [record | {"y": 1} for record in junk] + junk + records


@pytest.mark.parametrize("classes", [3, 0])
@pytest.mark.parametrize("memory", [0.6, pytest.param(8, marks=long)])
def test_batches_saving_and_shards_leave_no_trace(classes, memory):
    records, expected = everything(classes), forest(task_of(classes), trees=10, model_memory_mb=memory)
    expected.learn(records)
    assert expected.vocabulary.sources and expected.vocabulary.newcomers.waiting

    shards, random, start = [Ensemble(expected.settings, shard, 2) for shard in range(2)], np.random.default_rng(0), 0
    while start < len(records):
        stop = start + int(random.integers(1, 700))
        for shard in shards:
            learn_in_batches(shard, records[start:stop], int(random.choice([3, 40, 700])))
            assert shard.vocabulary.size_bytes <= shard.vocabulary.limit_bytes
            assert shard.state.classes.size_bytes <= shard.state.classes.limit_bytes
        shards, start = Ensemble.from_bytes(Ensemble.merge(shards).to_bytes()).split(2), stop
    assert Ensemble.merge(shards).to_bytes() == expected.to_bytes()
    published = Ensemble.merge([Ensemble.from_bytes(shard.to_bytes(published=True)) for shard in shards])
    assert published.answers(records[-200:], explain=True) == expected.answers(records[-200:], explain=True)


def test_shards_that_each_know_some_of_the_categories_merge_their_tables():
    columns = shops(3_000, 2, rows=60_000)
    shards = [Ensemble(settings_for(trees=10), shard, 2) for shard in range(2)]
    first_half = columns["shop"] < "shop 2"
    shards[0].learn(part(columns, first_half))
    shards[1].learn(part(columns, ~first_half))
    assert score(Ensemble.merge(shards).score(part(columns, slice(LAST)))) > 0.95
