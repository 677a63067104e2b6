"""The table of each category's earlier targets, and how a vocabulary hands it to the trees."""

from copy import deepcopy

import numpy as np
import pytest

from streamwood.ensemble import Ensemble
from streamwood.errors import ModelFileError
from streamwood.records.target_encoding import TargetEncoding
from streamwood.records.vocabulary import InterleavedRequests
from streamwood.storage.envelope import seal, unseal
from tests.model.streams import TASKS, arrays, forest


def stream(model, rows, seed):
    random = np.random.default_rng(seed)
    shop = random.integers(2_000, size=rows)
    names = np.where(random.random(rows) < 0.05, "NA", np.char.add("shop ", shop.astype(str)))
    return arrays(model, shop=names, a=random.random(rows), y=(shop + (random.random(rows) < 0.2)) % 3)


def with_table(task):
    model = forest(task, trees=5)
    model.learn(stream(model, 5_000, seed=0))
    assert model.vocabulary.sources
    return model


def empty_table(of_classes, room):
    table = TargetEncoding.starting_from(np.arange(1.0, 10), of_classes)
    table.review(room)
    return table


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("asked_count", [1, 300, 301])
def test_row_j_is_encoded_as_after_exactly_j_rows(task, asked_count):
    model = with_table(task)
    batch, rows = stream(model, 400, seed=1), np.arange(300)
    asked = np.arange(1, 1 + asked_count)  # each row is asked just before the one ahead of it is learned
    targets = batch.labels.targets[rows] if task == "regression" else model.state.classes.indices(batch.labels, rows)
    coded, stepwise = model.state.coded(targets), deepcopy(model.vocabulary)

    matrix, asked_matrix = model.vocabulary.learn(batch, rows, coded, InterleavedRequests(batch, asked, asked - 1))

    for j in range(301):
        if j < asked_count:
            np.testing.assert_array_equal(asked_matrix[j], stepwise.encode(batch, asked[j : j + 1])[0])
        if j < 300:
            np.testing.assert_array_equal(matrix[j], stepwise.encode(batch, rows[j : j + 1])[0])
            stepwise.learn(batch, rows[j : j + 1], coded[j : j + 1])


@pytest.mark.parametrize("of_classes", [False, True])
def test_a_record_is_never_told_its_own_target(of_classes):
    codes = np.array([7.0, 8.0, np.nan, 7.0])
    told, other = (empty_table(of_classes, 8).learn(codes, np.array([1.0, 2, 3, last]))[0] for last in (1, 9))
    assert np.isnan(told[:3]).all() and np.array_equal(told[3], other[3])


def test_a_full_table_makes_way_for_new_categories_and_keeps_the_busy_ones():
    table, busy = empty_table(False, 80), np.tile(np.arange(10.0), 5)
    for turn in range(1, 6):
        codes = np.append(1_000.0 * turn + np.arange(60), busy)
        table.learn(codes, np.ones(len(codes)))
        assert len(table.keys) <= 80 and not np.isnan(table.tell(np.append(busy, codes[0]))).any()
        table.review(80)


def test_a_category_that_is_always_far_off_is_believed():
    table = empty_table(False, 8)
    table.learn(np.zeros(100), np.full(100, 1e4))
    assert table.tell(np.zeros(1))[0, 0] == pytest.approx(1e4, rel=0.1)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("key", "damage"),
    [
        ("keys", lambda keys: keys[4:8] + keys[:4] + keys[8:]),
        ("keys", lambda keys: keys[:-4]),
        ("entries", lambda entries: b"\xff" * 8 + entries[8:]),
        ("overall", lambda overall: b""),
        ("tuning", lambda tuning: bytes(len(tuning))),
        ("room", lambda room: 1),
        ("room", lambda room: 2**40),
    ],
)
def test_a_damaged_table_is_refused(task, key, damage):
    _, body = unseal("model", with_table(task).to_bytes())
    (table,) = (feature["table"] for feature in body["features"] if "table" in feature)
    table[key] = damage(table[key])
    with pytest.raises(ModelFileError, match="damaged"):
        Ensemble.from_bytes(seal("model", body))
