"""A model's state depends on the sequence of records, and on nothing else."""

import random
from functools import cache
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamwood.ensemble import Ensemble
from tests.model.streams import TASKS, forest, learn_in_batches, untidy_stream

ROWS = 3_000
# Memory is tight, so that pruning, slot eviction and the thinning of the sample take part.
OPTIONS = {
    "boosting": {"trees": 15, "model_memory_mb": 0.5, "refit": False},
    "bagging": {"trees": 15, "model_memory_mb": 0.5, "ensemble": "bagging"},
    "refitting": {"trees": 15, "model_memory_mb": 1},
    "late": {"trees": 15, "model_memory_mb": 1, "label_delay": 150},
}
each_kind = pytest.mark.parametrize(("task", "kind"), list(product(TASKS, OPTIONS)))
quick = settings(max_examples=4, deadline=None, derandomize=True, database=None)
cut_points = st.lists(st.integers(0, ROWS), min_size=2, max_size=25).map(lambda cuts: [0, *sorted(cuts), ROWS])


@cache
def reference(task, kind):
    records, model = untidy_stream(ROWS, task), forest(task, **OPTIONS[kind])
    model.learn(records)
    return records, model


@each_kind
@quick
@given(cuts=cut_points)
@pytest.mark.many_cases
def test_batch_sizes_and_saving_in_between_leave_no_trace(task, kind, cuts):
    records, expected = reference(task, kind)
    model = forest(task, **OPTIONS[kind])
    for turn, (start, stop) in enumerate(pairwise(cuts)):
        model.learn(records[start:stop])
        if turn % 2:
            model = Ensemble.from_bytes(model.to_bytes())
    assert model.to_bytes() == expected.to_bytes()


@each_kind
def test_the_stream_exercises_drift_handling(task, kind):
    _, model = reference(task, kind)
    assert model.warnings and model.drifts


@each_kind
def test_one_record_at_a_time_scores_as_predict_does(task, kind):
    records = untidy_stream(450, task)
    whole, single = (forest(task, **OPTIONS[kind] | {"trees": 2 if kind == "bagging" else 10}) for _ in range(2))
    outcomes = whole.learn(records).outcomes
    expected = outcomes.predictions
    for position, row in enumerate(outcomes.rows):
        predicted = single.predict([records[row]])
        single.learn([records[row]])
        if predicted.classes == single.classes:  # a record is scored with its own class already admitted
            assert np.array_equal(predicted.values[0], expected.values[position, : predicted.values.shape[1]])
            assert task != "regression" or predicted.half_widths[0] == expected.half_widths[position]
    assert single.to_bytes() == whole.to_bytes()


@each_kind
def test_key_order_and_threads_leave_no_trace(task, kind):
    records, expected = reference(task, kind)
    shuffle = random.Random(1).sample
    model = forest(task, **OPTIONS[kind])
    model.threads = 3
    learn_in_batches(
        model, [dict(shuffle(list(r.items()), len(r))) if isinstance(r, dict) else r for r in records], 700
    )
    assert model.to_bytes() == expected.to_bytes()


@each_kind
def test_shards_merge_into_the_same_forest_and_split_into_others(task, kind):
    records, expected = reference(task, kind)
    shards = [Ensemble(expected.settings, shard, 3) for shard in range(3)]
    for shard in shards:
        shard.learn(records[:1600])
    shards = Ensemble.merge(shards).split(2)
    for shard in shards:
        shard.learn(records[1600:])
    assert Ensemble.merge(shards).to_bytes() == expected.to_bytes()
    published = Ensemble.merge([Ensemble.from_bytes(shard.to_bytes(published=True)) for shard in shards[::-1]])
    assert published.answers(records[:200], explain=True) == expected.answers(records[:200], explain=True)


@each_kind
def test_asking_changes_nothing(task, kind):
    records, model = reference(task, kind)
    before = model.to_bytes()
    requests = [{"a": 0.3, "never seen": 1, "colour": "mauve", "y": "new"}, {}, *records[:20]]
    model.answers(requests, explain=True), model.score(requests), model.importances(), model.to_bytes(published=True)
    assert model.to_bytes() == before


def test_another_seed_gives_another_model():
    records, model = reference("regression", "boosting")
    other = forest("regression", seed=2, **OPTIONS["boosting"])
    other.learn(records)
    assert not np.array_equal(other.predict(records[:40]).values, model.predict(records[:40]).values)
