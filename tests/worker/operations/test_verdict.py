"""What `compare` says of a rare class."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from streamwood.errors import SettingsError
from streamwood.scoring.losses import ranking_losses
from streamwood_worker.operations.compare import Scored
from streamwood_worker.operations.verdict import verdict_lines, verdict_object


def chances_and_truth(seed, noises, size=20_000, base=-5.0):
    random = np.random.default_rng(seed)
    odds = base + 2 * random.normal(size=size)
    truth = random.random(size) < 1 / (1 + np.exp(-odds))
    return [1 / (1 + np.exp(-odds - noise * random.normal(size=size))) for noise in noises], truth


def losses(chances, truth):
    both = np.column_stack([(chances > 0.5) != truth, -np.log(np.where(truth, chances, 1 - chances))])
    return both.astype(np.float32).astype(float)  # as the training records carry them


def verdict(both, truth, score=None):
    classes = np.where(truth, "fraud", "fine").tolist()
    return verdict_object(Scored(*(losses(own, truth) for own in both), "classification", classes), "a", "b", score)


@pytest.mark.parametrize("digits", [2, 12])
def test_a_rare_class_is_judged_by_the_pr_auc_that_scikit_learn_finds(digits):
    both, truth = chances_and_truth(1, (1.5, 0.0))
    both = [own.round(digits).clip(1e-9, 0.999) for own in both]
    found = verdict(both, truth)
    areas = {name: average_precision_score(truth, own) for name, own in zip("ab", both, strict=True)}
    assert found["scores"] == found["pr_auc"] == pytest.approx(areas, abs=5e-4)
    assert (found["score"], found["better"]) == ("pr_auc", "b")
    assert found["interval"]["low"] < found["difference"] == pytest.approx(areas["b"] - areas["a"], abs=2e-3)
    assert f"PR AUC for fraud, the class of {truth.sum()} of them: a 0." in "\n".join(verdict_lines(found))


def test_a_common_class_is_judged_by_accuracy_with_pr_auc_beside_it():
    found = verdict(*chances_and_truth(1, (0.0, 1.5), base=0.0))
    assert (found["score"], found["better"]) == ("accuracy", "a") and found["pr_auc"]["a"] > found["pr_auc"]["b"]


def test_the_losses_vary_as_the_area_does_from_sample_to_sample():
    runs = [chances_and_truth(seed, (0.0,), size=5_000) for seed in range(300)]
    found = [ranking_losses(losses(chances, truth)[:, 1], truth) for (chances,), truth in runs]
    foretold = np.mean([own.std() / len(own) ** 0.5 for own in found])
    assert np.std([own.mean() for own in found]) == pytest.approx(foretold, rel=0.12)


def test_equal_models_have_no_winner():
    assert not any(verdict(*chances_and_truth(seed, (1.0, 1.0), size=3_000))["better"] for seed in range(100))


def test_it_is_too_early_until_the_rare_class_has_come():
    both, truth = chances_and_truth(1, (0.0, 1.5))
    found = verdict(both, np.zeros_like(truth))
    assert (found["verdict"], found["records"], found["pr_auc"]) == ("too early to say", 20_000, None)
    assert list(verdict_lines(found))[-1] == "Verdict: too early to say."


def test_pr_auc_is_refused_for_three_classes():
    with pytest.raises(SettingsError, match="two classes"):
        verdict_object(Scored(np.ones((3, 2)), np.ones((3, 2)), "classification", "xyz"), "a", "b", "pr_auc")
