"""Exact trees of classes keep only the classes in their leaves. Nothing but their size may show it."""

import random
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from streamwood import Forest, ModelFileError
from streamwood.ensemble import Ensemble
from streamwood.ensemble.describe import describe_nodes
from streamwood.ensemble.node_stream import stream_nodes
from streamwood.exact import bagging
from streamwood.members.chain import SparseChain
from streamwood.storage.envelope import seal, unseal
from streamwood.trees.pruning import prune
from tests.formats.fixtures import _leaves as flattened
from tests.model.samples import saved
from tests.model.storage.test_damage import EXAMPLES, mutate


def rows(count=500, classes=12, seed=0, missing=0.0):
    """The class mostly follows `a`. `b` is sometimes missing, and any field in a share `missing` of the rows."""
    draw = np.random.default_rng(seed)
    a, b, c = draw.random((3, count))
    labels = np.where(draw.random(count) < 0.6, a * classes, draw.random(count) * classes).astype(int)
    frame = pd.DataFrame({"a": a, "b": np.where(b < 0.1, np.nan, b), "c": c.round(1), "w": draw.uniform(0.1, 3, count)})
    frame[["a", "b", "c"]] = frame[["a", "b", "c"]].mask(draw.random((count, 3)) < missing)
    return frame.assign(y=[f"c{label}" for label in labels]).to_dict("records")


def fitted(records=None, options=None, **settings):
    forest = Forest(
        "y", "classification", **{"trees": 4, "ensemble": "bagging", "features": ["a", "b", "c"], **settings}
    )
    forest.fit(records or rows(), **options or {})
    return Ensemble.from_bytes(forest.__getstate__()["model"])


def is_sparse(model):
    return [isinstance(member.state, SparseChain) for member in model.state.members]


def dense_twin(model):
    twin = model.with_trees(model.trees)
    assert all(is_sparse(model)) and not any(is_sparse(twin))
    return twin


def assert_alike(model, twin):
    requests = [*rows(60, seed=1, missing=0.3), {}]
    assert np.array_equal(model.predict(requests).values, twin.predict(requests).values)
    ours, theirs = (each.answers(requests, explain=True) for each in (model, twin))
    for answer, other in zip(ours, theirs, strict=True):
        explanation = answer["explanation"]
        whole = explanation["baseline"] + sum(explanation["contributions"].values())
        assert whole == pytest.approx(max(answer["probabilities"].values()))
        found, wanted = (dict(flattened(each["explanation"])) for each in (answer, other))
        assert all(found.get(key, 0) == pytest.approx(wanted.get(key, 0), abs=1e-12) for key in found | wanted)
    assert model.importances() == twin.importances()


def test_size_follows_the_nodes_and_not_the_classes(tmp_path):
    def bytes_per_node(classes):
        forest, records = Forest("y", "classification", trees=5, ensemble="bagging", threads=1), rows(8000, classes)
        forest.fit(records[:50])  # compiles
        tracemalloc.start()
        forest.fit(records)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        data = saved(forest, tmp_path)
        model = Ensemble.from_bytes(data)
        assert len(model.classes) > 0.99 * classes
        return np.array([len(data), model.size_bytes]) / (2 * model.leaves), peak

    (few, few_peak), *others = map(bytes_per_node, (10, 100, 1000))
    assert (few < 60).all()
    for many, peak in others:
        assert (many < 1.15 * few).all()
        assert peak < few_peak + 12 * 2**20  # a sum for every row and class would take 61 MiB


@pytest.mark.parametrize("options", [{}, {"min_samples_leaf": 9}, {"max_leaf_nodes": 20}, {"ccp_alpha": 0.004}])
@pytest.mark.parametrize("settings", [{}, {"weight_field": "w"}])
def test_it_answers_like_its_dense_twin(options, settings):
    model = fitted(options=options, **settings)
    assert_alike(model, dense_twin(model))
    assert_alike(Ensemble.from_bytes(model.to_bytes(published=True)), model)


def test_a_light_leaf_is_explained_among_heavy_ones():
    model = fitted([row | {"w": 1e12 if row["a"] < 0.5 else 1e-9} for row in rows()], weight_field="w")
    assert_alike(model, dense_twin(model))


def test_pruning_keeps_it_sparse_and_makes_it_smaller():
    model = fitted()
    pruned, twin = (
        each.with_trees([prune(tree, 0.01) for tree in each.held_trees]) for each in (model, dense_twin(model))
    )
    assert all(is_sparse(pruned)) and pruned.size_bytes < twin.size_bytes
    assert_alike(Ensemble.from_bytes(pruned.to_bytes()), twin)
    assert describe_nodes(pruned, 1) == describe_nodes(twin, 1)


def test_the_held_out_score_does_not_depend_on_how_rows_are_parted(monkeypatch):
    def report():
        return Forest("y", "classification", trees=4).fit(rows(), ccp_alpha="auto")

    whole = report()
    monkeypatch.setattr(bagging, "_SUMS_AT_ONCE", 100)
    assert report() == whole


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("megabytes", [0.5, 64])
def test_it_learns_on_like_its_dense_twin(criterion, megabytes):
    model = fitted(rows(1500), {"criterion": criterion}, model_memory_mb=megabytes)
    twin = dense_twin(model)
    assert model.leaves_within_limit == model.split(1)[0].leaves
    assert (model.leaves_within_limit < model.leaves) == (megabytes < 1)
    assert [part.to_bytes() for part in model.split(2)] == [part.to_bytes() for part in twin.split(2)]
    for each in (model, twin):
        each.learn([{"a": 0.5, "y": "new"}, *rows(400, classes=14, seed=2)])
    assert model.to_bytes() == twin.to_bytes()


def test_it_merges_with_a_shard_that_has_other_classes_and_columns():
    model = fitted(features=[], ignore=["w"])
    other = Ensemble(model.settings, 1, 2)
    other.learn([{"d": 1.0, "c": row["c"], "a": row["a"], "y": row["y"]} for row in rows(900, classes=15, seed=3)])

    def merged(whole):
        half = Ensemble.of(replace(whole.state, members=whole.state.members[::2]))
        return Ensemble.from_bytes(Ensemble.merge([half, other]).to_bytes())

    forest = merged(model)
    assert is_sparse(forest) == [True, False, True, False]
    assert forest.classes[: len(model.classes)] != model.classes
    assert_alike(forest, merged(dense_twin(model)))


def test_a_class_can_be_dropped():
    model = fitted()
    twin = dense_twin(model)
    for each in (model, twin):
        each.state.members[0].set_classes(np.array([5, -1, 0]), each.state.link)
    assert np.array_equal(model.trees[0].values, twin.trees[0].values)


def test_nodes_are_streamed_as_they_are_listed():
    model = fitted()
    nodes, tree = describe_nodes(model, 2), model.held_tree(2)
    assert list(stream_nodes(model, tree)) == nodes
    assert [node for node in stream_nodes(model, tree, depth=1) if node["value"]] == nodes[:3]


@pytest.mark.parametrize(
    ("array", "dtype", "place", "value", "message"),
    [
        ("classes", "<i2", 3, 12, "a class that is not there"),
        ("classes", "<i2", 3, -1, "a class that is not there"),
        ("spans", "<i4", 0, -1, "do not share out"),
        ("spans", "<i4", 1, 2**31 - 1, "do not share out"),
        ("spans", "<i4", -1, 2**31 - 1, "do not share out"),
        ("weights", "<f8", 3, np.nan, "class weight is out of range"),
        ("weights", "<f8", 3, -1, "class weight is out of range"),
        ("weights", "<f8", 3, 1e9, "weighs less than its classes"),
    ],
)
def test_damaged_entries_are_refused(array, dtype, place, value, message):
    _, body = unseal("model", fitted().to_bytes())
    entries = body["members"][1]["chain"]["entries"]
    changed = np.frombuffer(entries[array], dtype).copy()
    changed[place] = value
    for data, cause in ((changed.tobytes(), message), (entries[array][:-2], "wrong size")):
        entries[array] = data
        with pytest.raises(ModelFileError, match=f"is damaged: .*{cause}"):
            Ensemble.from_bytes(seal("model", body))


def test_a_tree_that_is_learning_cannot_be_sparse():
    model = fitted()
    (_, body), (_, learning) = (unseal("model", each.to_bytes()) for each in (model, model.split(1)[0]))
    body["members"][0]["learner"] = learning["members"][0]["learner"]
    with pytest.raises(ModelFileError, match="cannot be sparse"):
        Ensemble.from_bytes(seal("model", body))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_forged_model_with_a_valid_checksum_is_refused_or_works():
    data, records, refused = fitted(trees=2, model_memory_mb=0.25).to_bytes(), rows(40, seed=1, missing=0.3), 0
    for seed in range(EXAMPLES):
        _, body = unseal("model", data)
        mutate(body, random.Random(seed))
        try:
            model = Ensemble.from_bytes(seal("model", body))
        except ModelFileError:
            refused += 1
            continue
        model.answers(records, explain=True), model.importances(), prune(model.held_tree(0), 0.01), model.trees[0]
        model.learn(records)
        assert len(model.answers(records)) == len(records)
    assert 0 < refused < EXAMPLES
