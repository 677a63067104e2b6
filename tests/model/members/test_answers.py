import numpy as np
import pytest

from streamwood.ensemble import Ensemble
from tests.model.streams import KINDS, arrays, forest, table, threshold_stream, untidy_stream


@pytest.mark.parametrize(("task", "ensemble"), KINDS)
def test_every_answer_from_row_zero_on_is_not_ready_or_whole(task, ensemble):
    model = forest(task, ensemble=ensemble, trees=5)
    assert model.answers([{"id": 7, "a": 1}], explain=True) == [{"id": 7, "status": "not_ready"}]
    records = [record | {"y": int(record["y"])} for record in threshold_stream(1_500, flip_at=600)]
    for start in [0, 1, 2, *range(3, 1_500, 25)]:
        model.learn(records[start : start + (1 if start < 3 else 25)])
        (answer,) = model.answers([{"id": "r", "a": 0.7}])
        if task == "classification":
            assert list(answer) == [
                "id",
                "status",
                "prediction",
                "probabilities",
                *["warnings"] * (len(model.classes) < 2),
            ]
            assert sum(answer["probabilities"].values()) == pytest.approx(1)
        else:
            assert answer["interval"]["low"] <= answer["prediction"] <= answer["interval"]["high"]


@pytest.mark.parametrize("ensemble", ["boosting", "bagging"])
@pytest.mark.parametrize("threshold", [0.5, 0.9])
def test_a_record_without_the_deciding_value_gets_the_prior(ensemble, threshold):
    a, b = np.random.default_rng(0).random((2, 5_000))
    model = forest(ensemble=ensemble)
    model.learn(table(a=a, b=b, y=a > threshold))
    empty, partial = (answer["probabilities"]["true"] for answer in model.answers([{}, {"b": 0.4}]))
    assert empty == pytest.approx(1 - threshold, abs=0.03)
    assert partial == pytest.approx(1 - threshold, abs=0.1)


@pytest.mark.parametrize(("task", "ensemble"), KINDS)
def test_contributions_add_up_and_carry_the_original_field_names(task, ensemble):
    records, model = untidy_stream(2_000, task), forest(task, ensemble=ensemble)
    model.learn(records)
    answers = [a for a in model.answers([{}, {"a": 0.2}, *records[-150:]], explain=True) if a["status"] == "ok"]
    for answer in answers:
        explained = answer["prediction"] if task == "regression" else max(answer["probabilities"].values())
        explanation = answer["explanation"]
        assert explanation["baseline"] + sum(explanation["contributions"].values()) == pytest.approx(
            explained, abs=1e-12
        )
    named = {name for answer in answers for name in answer["explanation"]["contributions"]}
    assert (
        {"a", "colour"} <= named <= {"a", "inner.b", "colour", "day", "late", "shop", *(f"rare{n}" for n in range(7))}
    )


def test_contributions_recover_an_additive_truth():
    a, b, c = np.random.default_rng(0).random((3, 20_000))
    model = forest("regression")
    model.learn(arrays(model, a=a, b=b, c=c, y=10 * a - 4 * b))
    (answer,) = model.answers([{"a": 0.9, "b": 0.75, "c": 0.1}], explain=True)
    assert answer["explanation"]["baseline"] == pytest.approx(3, abs=0.2)
    assert answer["explanation"]["contributions"] == pytest.approx({"a": 4, "b": -1, "c": 0}, abs=0.3)


def test_only_the_requests_that_ask_are_explained_and_a_bad_one_gets_an_error():
    model = forest()
    model.learn(threshold_stream(200))
    plain, bad, explained = model.answers([{"a": 1}, [], {"a": 1}], explain=[False, True, True])
    assert "explanation" not in plain and "explanation" in explained
    assert (bad["status"], bad["error"]["code"]) == ("error", "not_an_object")


def test_stated_probabilities_match_observed_shares():
    random = np.random.default_rng(0)
    a, b = random.random((2, 30_000))
    y, model = random.random(30_000) < a**2, forest()
    stated = model.learn(arrays(model, a=a, b=b, y=y)).outcomes.predictions.values[5_000:, model.classes.index("true")]
    for low in (0, 0.2, 0.4, 0.6, 0.8):
        band = (stated >= low) & (stated < low + 0.2)
        assert y[5_000:][band].mean() == pytest.approx(stated[band].mean(), abs=0.04)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_hold_their_level_and_are_wider_where_the_noise_is(level):
    random = np.random.default_rng(0)
    a = random.random(15_000)
    y, model = 10 * a + random.normal(0, 0.1 + a), forest("regression", interval_level=level)
    predictions = model.learn(arrays(model, a=a, y=y)).outcomes.predictions
    assert (np.abs(predictions.values[:, 0] - y) <= predictions.half_widths).mean() == pytest.approx(level, abs=0.02)
    calm, noisy = model.predict([{"a": 0.1}, {"a": 0.9}]).half_widths
    assert noisy > 2 * calm


@pytest.mark.parametrize("ensemble", ["boosting", "bagging"])
def test_shards_that_met_other_classes_and_fields_first_vote_together(ensemble):
    a, b = np.random.default_rng(0).random((2, 3_000))
    records = table(a=a, b=b, y=np.array(["low", "middle", "high"])[(3 * b).astype(int)])
    settings = forest(ensemble=ensemble).settings
    first, second = Ensemble(settings, 0, 2), Ensemble(settings, 1, 2)
    first.learn([{"b": 0.9, "y": "high"}, *records])
    second.learn([record for record in records if record["y"] != "high"])
    merged = Ensemble.merge([second, first])
    low, middle, high = merged.answers([{"a": 0.5, "b": b} for b in (0.1, 0.5, 0.9)])
    assert (low["prediction"], middle["prediction"]) == ("low", "middle")
    assert high["probabilities"]["high"] > 10 * low["probabilities"]["high"]
    assert Ensemble.merge([first, Ensemble(settings, 1, 2)]).answers(records[:5]) == first.answers(records[:5])


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_batch_is_explained_as_each_of_its_records_is_alone(task):
    random = np.random.default_rng(0)
    a, b, c = random.random((3, 3_000))
    (model := forest(task)).learn(table(a=a, b=b, c=c, y=a + b * c > 0.7 if task == "classification" else a + b * c))
    asked = [{name: random.random() for name in "abc" if random.random() < 0.9} for _ in range(1_100)]
    together = model.answers(asked, explain=True)
    for row in range(0, len(asked), 11):
        assert model.answers([asked[row]], explain=True)[0]["explanation"] == together[row]["explanation"]
