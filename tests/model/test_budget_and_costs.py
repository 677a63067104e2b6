"""A threshold that follows from a review budget, or from what mistakes cost."""

import numpy as np
import pytest

from streamwood import Forest
from streamwood.ensemble import Ensemble
from streamwood.ensemble.answers import set_decision
from streamwood.errors import SettingsError
from streamwood.records.review_budget import ReviewBudget
from streamwood.records.threshold import predicted_positive
from streamwood.results import Predictions
from streamwood.settings import ModelSettings

QUESTION = {"target": "y", "task": "classification"}
HALF_A_PERCENT = ModelSettings.parse(QUESTION | {"budget": 0.005})


def flags(budget, chances):
    given = Predictions(("false", "true"), np.column_stack([1 - chances, chances]), np.ones(len(chances), bool))
    return predicted_positive(budget.decide(given, HALF_A_PERCENT), HALF_A_PERCENT)


def chances_of(odds):
    return 1 / (1 + np.exp(-odds))


@pytest.mark.parametrize("seed", range(3))
def test_the_share_holds_in_every_stretch_while_the_scores_jump_about(seed):
    random = np.random.default_rng(seed)
    levels = np.repeat(-6 + random.normal(size=40).cumsum() / 2, 10_000)
    chances = chances_of(levels + 2 * random.normal(size=len(levels)))
    flagged = flags(ReviewBudget(), chances)
    shares = flagged.reshape(-1, 40_000).mean(axis=1)
    assert shares.min() > 0.004 and shares.max() < 0.006
    ranks = chances.reshape(-1, 10_000).argsort(axis=1).argsort(axis=1).ravel()
    assert (ranks[flagged] > 9_800).mean() > 0.95  # it is spent on the riskiest


def test_batches_and_restarts_change_nothing():
    random = np.random.default_rng(1)
    chances, budget, found = chances_of(random.normal(-4, 2, 20_000)), ReviewBudget(), []
    for part in np.split(chances, np.sort(random.integers(20_000, size=60))):
        budget = ReviewBudget.of(budget.stored())
        found += flags(budget, part).tolist()
    assert found == flags(ReviewBudget(), chances).tolist()


def test_a_model_that_tells_nothing_apart_floods_no_reviewer():
    assert flags(ReviewBudget(), np.full(50_000, 0.3)).mean() <= 0.005


def payments(size=4_000):
    random = np.random.default_rng(1)
    risks, amounts = random.random(size), random.choice([1, 20, 500], size)
    frauds = random.random(size) < risks / 3
    return [
        {"risk": r, "amount": a, "y": y}
        for r, a, y in zip(*(own.tolist() for own in (risks, amounts, frauds)), strict=True)
    ]


def test_each_record_gets_the_decision_that_costs_least():
    records = payments()
    (forest := Ensemble(ModelSettings.parse(QUESTION | {"miss_cost": "amount", "false_alarm_cost": 5}))).learn(records)
    given = forest.answers(records[:300])
    for record, own in zip(records, given, strict=False):
        chance = own["probabilities"]["true"]
        assert own["prediction"] == (chance * record["amount"] >= (1 - chance) * 5)
    assert {own["threshold"] for own in given} == {5 / 6, 5 / 25, 5 / 505}
    assert forest.answers([{"risk": 0.5, "amount": "20.0"}])[0]["threshold"] == 0.2
    (unpriced,) = forest.answers([{"risk": 0.5}])
    assert (unpriced["threshold"], unpriced["warnings"][0]["code"]) == (0.5, "no_cost")
    set_decision(forest.state, {"threshold": 0.9})
    assert forest.settings.miss_cost is None and not any(own["prediction"] for own in forest.answers(records[:300]))


def test_python_predicts_by_the_costs():
    records = payments()
    (forest := Forest(**QUESTION, miss_cost="amount", false_alarm_cost=5, trees=5)).learn(records)
    asked = [{"risk": 0.5, "amount": 1}, {"risk": 0.5, "amount": 500}]
    assert list(forest.predict(asked)) == [forest.predict_one(own) for own in asked] == [False, True]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"budget": 0.01, "threshold": 0.3}, "Give one of them"),
        ({"budget": 5}, "budget"),
        ({"miss_cost": 10}, "Give both"),
        ({"miss_cost": 10, "false_alarm_cost": 0}, "false_alarm_cost"),
        ({"miss_cost": 10, "false_alarm_cost": 1, "class_weight": {"true": 5}}, "class_weight"),
        ({"budget": 0.01, "task": "regression"}, "for classification"),
        ({"budget": 0.01}, "label_wait"),
    ],
)
def test_what_makes_no_sense_is_refused(given, message):
    with pytest.raises(SettingsError, match=message):
        Forest(**QUESTION | given)
