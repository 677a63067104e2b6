"""No target spoils a regression for good, and a real change of level is still followed."""

from functools import cache

import numpy as np
import pytest

from ops.benchmarks.streams import read_stream
from streamwood import Forest
from streamwood.online.outlier_filter import PATIENCE
from streamwood.records.columnar import ColumnarRecords
from tests.datasets import data_file
from tests.model.streams import forest, learn_in_batches, table

ROWS, LAST = 12_000, 2_000


def clean():
    random = np.random.default_rng(0)
    a, b, c = random.random((3, ROWS))
    return {"a": a, "b": b, "c": c, "y": 10 * a * b + 5 * c + random.normal(size=ROWS)}


def last_rmse(lesson):
    return np.sqrt(np.mean((lesson.outcomes.predictions.values[-LAST:, 0] - lesson.outcomes.truth[-LAST:]) ** 2))


def learned(columns, **given):
    return forest("regression", **given).learn(ColumnarRecords(columns))


@cache
def clean_rmse(refit=True):
    return last_rmse(learned(clean(), refit=refit))


SPOILERS = {
    "the first row": (slice(1), 1e9),
    "the first row, less far out": (slice(1), 1e3),
    "the tenth row": (slice(9, 10), -1e15),
    "the first 100 rows": (slice(100), 1e9),
    "a burst of 30": (slice(5_000, 5_030), 1e9),
    "a burst of 300": (slice(5_000, 5_300), -1e5),
    "a burst that outlasts its patience": (slice(2_000, 2_800), 1e9),
    "a burst inside the fence": (slice(5_000, 5_050), 150),
    "one in a hundred": (slice(50, 9_000, 100), 1e7),
}


@pytest.mark.parametrize("name", SPOILERS)
@pytest.mark.parametrize("varied", [False, True])
def test_the_last_rows_score_as_those_of_the_clean_twin(name, varied):
    columns, (rows, size) = clean(), SPOILERS[name]
    columns["y"][rows] = size * (1 + varied * columns["a"][rows])
    assert last_rmse(learned(columns)) < 1.1 * clean_rmse()


def test_the_fence_needs_no_sample():
    columns = clean()
    columns["y"][[0, 4_000]] = 1e9
    assert last_rmse(learned(columns, refit=False)) < 1.1 * clean_rmse(refit=False)


@pytest.mark.long
@pytest.mark.parametrize(("name", "start", "count"), [("fried", 0, 1), ("bike", 8_000, 30), ("fried", 20_000, 100)])
def test_on_real_streams(name, start, count):
    data_file(f"{name}.csv.gz")
    stream = read_stream(name)
    spoiled = [
        record | {stream.target: 1e9} if start <= row < start + count else record
        for row, record in enumerate(stream.records)
    ]
    twin, ours = (forest("regression", target=stream.target).learn(each) for each in (stream.records, spoiled))
    assert last_rmse(ours) < 1.1 * last_rmse(twin)


@pytest.mark.parametrize(("factor", "shift"), [(1, 30), (1, 1e6), (1e4, 0), (1e-3, -1e4)])
def test_a_real_change_of_level_is_followed(factor, shift):
    columns = clean()
    columns["y"][5_000:] = factor * columns["y"][5_000:] + shift
    lesson = learned(columns)
    assert last_rmse(lesson) < 1.15 * factor * clean_rmse() and len(lesson.rejected) < 1.1 * PATIENCE


def test_two_levels_that_keep_taking_turns_are_both_learned():
    columns = clean()
    columns["on"] = np.arange(ROWS) // 700 % 2 * 1.0
    columns["y"] += 1e4 * columns["on"]
    lesson = learned(columns)
    assert max(lesson.rejected) < 4_000 and last_rmse(lesson) < 0.05 * 1e4


@pytest.mark.parametrize("share", [1, 0.05])
def test_a_heavy_tail_is_not_wild(share):
    random = np.random.default_rng(1)
    assert not learned(clean() | {"y": random.lognormal(0, 1.5, ROWS) * (random.random(ROWS) < share)}).rejected


def test_batch_sizes_leave_no_trace():
    columns = {name: column[:3_000] for name, column in clean().items()}
    columns["y"][[0, 900]], columns["y"][1_500:] = 1e9, columns["y"][1_500:] + 1e5
    whole, parted = forest("regression", trees=5), forest("regression", trees=5)
    whole.learn(table(**columns)), learn_in_batches(parted, table(**columns), 37)
    assert whole.to_bytes() == parted.to_bytes()


def test_a_wild_target_is_named_with_its_remedy_and_can_be_allowed():
    records, wild = table(**clean())[:300], {"a": 0.5, "y": 1e9}
    model = Forest("y", "regression")
    with pytest.warns(UserWarning, match="far outside the usual range of .* raise target_reach"):
        assert model.learn([*records, wild]) == 300
    with pytest.warns(UserWarning, match="far outside"):
        model.learn_one({"a": 0.5}, 1e9)
    with pytest.warns(UserWarning, match="1 unusable rows"):
        assert model.fit([wild, *records]).rmse < 2
    assert Forest("y", "regression", target_reach=0).learn([*records, wild]) == 301


def test_starting_again_is_said():
    with pytest.warns(UserWarning, match="started again"):
        Forest("y", "regression").learn([{"a": 0.5, "y": 1e9}, *table(**clean())[:100]])
