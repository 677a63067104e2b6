import numpy as np
import pytest

from streamwood.ensemble.describe import describe_nodes
from streamwood.records.values import category_code
from streamwood.trees.layout import LEAF
from tests.model.streams import arrays, forest, hits, table, threshold_stream


def first_split(records, **given):
    """How many records a single tree takes to split its root, and that root."""
    model = forest(trees=1, ensemble="bagging", max_features=1.0, **given)
    for start in range(0, len(records), 10):
        model.learn(records[start : start + 10])
        if (root := model.trees[0].nodes[0])["feature"] != LEAF:
            return model.records_learned, model.vocabulary.features[root["feature"]].name
    return None, None


def test_no_split_comes_before_the_grace_period():
    assert first_split(threshold_stream(1_000))[0] < 100
    records, feature = first_split(threshold_stream(1_000), grace_period=300)
    assert records >= 300 and feature == "a"


def test_between_twin_features_the_classic_rule_waits_for_the_tie_threshold():
    twins = [record | {"b": record["a"]} for record in threshold_stream(3_000)]
    assert first_split(twins, split_rule="no_split", tie_threshold=0)[0] < 100
    assert first_split(twins, split_rule="second_best", tie_threshold=0)[0] is None
    assert first_split(twins, split_rule="second_best", tie_threshold=0.2)[0] > 150
    assert first_split(threshold_stream(3_000), split_rule="second_best", tie_threshold=0)[1] == "a"


def test_a_strict_bound_does_not_split_on_noise():
    assert first_split(threshold_stream(3_000, noise=0.5), split_confidence=1e-6, tie_threshold=0)[0] is None


@pytest.mark.parametrize(("given", "count"), [("sqrt", 10), ("log2", 6), (7, 7), (500, 100), (0.25, 25)])
def test_max_features_sets_how_many_a_leaf_considers(given, count):
    random, model = np.random.default_rng(0), forest(trees=5, max_features=given)
    model.learn(arrays(model, y=random.random(20) < 0.5, **{f"x{n}": random.random(20) for n in range(100)}))
    for slot in model.state.members[0].state.main.growth.candidates[:, 0]:
        assert len(set(slot["feature"])) == count


def test_max_depth_is_kept():
    model = forest("regression", max_depth=2)
    model.learn(table(a=(a := np.random.default_rng(0).random(2_000)), y=a))
    assert {int(tree.nodes["depth"].max()) for tree in model.trees} == {2}


def test_category_codes_are_opaque_and_an_unseen_one_has_a_route():
    codes = np.random.default_rng(0).choice([-1, 3, 1243], 1_000)
    model = forest(categorical=["code"])
    model.learn(table(code=codes, y=codes == 3))
    answers = model.answers([{"code": code} for code in (-1, 3, "3", 1243, 9999, 2)])
    assert [answer["prediction"] for answer in answers[:4]] == [False, True, True, False]
    assert answers[4]["probabilities"] == answers[5]["probabilities"]


def test_hundreds_of_categories_are_told_apart_and_a_split_lists_its_side():
    random = np.random.default_rng(0)
    shops, effects = random.integers(200, size=40_000), random.normal(size=200)
    model = forest("regression", trees=10)
    model.learn(
        arrays(model, shop=np.char.add("shop ", shops.astype(str)), y=effects[shops] + random.normal(0, 0.1, 40_000))
    )
    requests = [{"shop": f"shop {shop}"} for shop in range(200)]
    assert np.std(model.predict(requests).values[:, 0] - effects) < 0.2

    nodes = model.trees[0].nodes
    split = np.flatnonzero((nodes["feature"] == 0) & (nodes["categorical"] == 0))[0]  # on the shop itself
    left = {request["shop"] for request in requests if category_code(request["shop"]) <= nodes["threshold"][split]}
    assert set(describe_nodes(model, 0)[split]["categories"]) == left


def test_only_a_category_that_matters_gets_lookup_trees_and_a_restore_changes_nothing():
    random = np.random.default_rng(0)
    shop, junk = random.integers(300, size=(2, 12_000))
    records = table(shop=shop, junk=junk, a=random.random(12_000), y=random.permutation(300)[shop] < 150)
    model, restored = forest(categorical=["shop", "junk"]), forest(categorical=["shop", "junk"])
    assert hits(model.learn(records))[-2_000:].mean() > 0.95
    assert [model.vocabulary.features[column].name for column in model.vocabulary.relevant] == ["shop"]
    for start in range(0, 12_000, 1_024):
        restored.learn(records[start : start + 1_024])
        restored = type(model).from_bytes(restored.to_bytes())
    assert restored.to_bytes() == model.to_bytes()


def test_a_value_that_matters_by_being_absent_is_learned():
    random = np.random.default_rng(0)
    absent = random.random(2_000) < 0.3
    lesson = forest().learn(table(a=np.where(absent, np.nan, random.random(2_000)), b=random.random(2_000), y=absent))
    assert hits(lesson)[-500:].mean() > 0.98


def test_a_unique_id_does_no_harm_and_is_reported():
    records = threshold_stream(6_000, noise=0.2)
    plain, with_ids = forest(), forest()
    accuracy = hits(plain.learn(records)).mean()
    assert hits(with_ids.learn([r | {"ticket": f"t-{n}"} for n, r in enumerate(records)])).mean() > accuracy - 0.01
    (report,) = (report for report in with_ids.fields() if report.note)
    assert report.name == "ticket" and "id-like" in report.note
    assert with_ids.importances()["ticket"] == 0
    assert b"t-10" not in with_ids.to_bytes()


@pytest.mark.parametrize("ensemble", ["boosting", "bagging"])
def test_weights_move_the_model(ensemble):
    random = np.random.default_rng(0)
    y = random.random(6_000) < 0.05
    records, requests = table(a=random.random(6_000), w=np.where(y, 100, 1), y=y), table(a=random.random(200))

    def share_of_true(**given):
        model = forest(ensemble=ensemble, ignore=["w"], **given)
        model.learn(records)
        return model.predict(requests).values[:, model.classes.index("true")].mean()

    assert share_of_true() == pytest.approx(0.05, abs=0.03)
    assert share_of_true(weight_field="w") == share_of_true(class_weight={"true": 100}) > 0.5


def test_a_forest_of_classes_has_something_to_say_after_a_hundred_noisy_records():
    accuracies = []
    for seed in range(20):
        a, b, c, luck = np.random.default_rng(seed).random((4, 1_100))
        truth = (a > 0.5) & (b > 0.3) | (c > 0.8)
        model = forest(seed=seed)
        model.learn(table(a=a, b=b, c=c, y=truth ^ (luck < 0.15))[:100])
        answers = model.answers(table(a=a, b=b, c=c)[100:])
        accuracies.append(np.mean([answer["prediction"] for answer in answers] == truth[100:]))
    assert np.mean(accuracies) > 0.75
