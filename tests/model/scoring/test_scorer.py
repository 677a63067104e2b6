import json
from collections import Counter

import numpy as np
import pytest
from sklearn import metrics

from streamwood.results import Outcomes, Predictions
from streamwood.scoring.classification import MAX_CLASSES
from streamwood.scoring.scorer import Scorer
from streamwood.settings import ModelSettings


def scorer_for(task="classification", window=1000, **settings):
    return Scorer(ModelSettings(target="y", task=task, **settings), window)


def outcomes(classes, values, truth, ready=None, half_widths=None):
    ready = np.ones(len(truth), bool) if ready is None else np.array(ready)
    values = np.array(values, float).reshape(len(truth), -1)
    predictions = Predictions(tuple(classes), values, ready, half_widths)
    return Outcomes(np.arange(len(truth)), predictions, np.array(truth, float))


def noisy_classifier(classes, rows=3000):
    random = np.random.default_rng(0)
    probabilities = random.dirichlet(np.arange(1, classes + 1) / 2, rows)
    return probabilities, np.array([random.choice(classes, p=row) for row in probabilities])


def uneven_batches(rows):
    return np.split(np.arange(rows), [1, 2, 9, 700, 2500, 2501])


@pytest.mark.parametrize(("names", "positive"), [("ab", None), ("ab", "b"), ("abcd", "c")])
def test_class_scores_match_scikit_learn_however_batches_number_the_classes(names, positive):
    probabilities, truth = noisy_classifier(len(names))
    scorer = scorer_for(positive_class=positive)
    for turn, rows in enumerate(uneven_batches(len(truth)), start=1):
        order = np.roll(np.arange(len(names)), turn)
        scorer.add(outcomes([names[i] for i in order], probabilities[rows][:, order], np.argsort(order)[truth[rows]]))

    for scores, start in ((scorer.cumulative(), 0), (scorer.recent(), -1000)):
        y, p = truth[start:], probabilities[start:]
        guess, ranked = p.argmax(1), names.index(positive or "a")  # "a" is the rarer
        assert scores.records == len(y)
        assert scores.positive_class == names[ranked]
        assert scores.values == {
            "accuracy": pytest.approx(metrics.accuracy_score(y, guess)),
            "balanced_accuracy": pytest.approx(metrics.balanced_accuracy_score(y, guess)),
            "kappa": pytest.approx(metrics.cohen_kappa_score(y, guess)),
            "log_loss": pytest.approx(metrics.log_loss(y, p)),
            "roc_auc": pytest.approx(metrics.roc_auc_score(y == ranked, p[:, ranked]), abs=1e-4),
            "pr_auc": pytest.approx(metrics.average_precision_score(y == ranked, p[:, ranked]), abs=1e-3),
        }
        precision, recall, _, support = metrics.precision_recall_fscore_support(y, guess)
        assert [scores.classes[name].precision for name in names] == pytest.approx(precision)
        assert [scores.classes[name].recall for name in names] == pytest.approx(recall)
        assert [scores.classes[name].records for name in names] == list(support)
        confusion = [[scores.confusion[true].get(said, 0) for said in names] for true in names]
        assert confusion == metrics.confusion_matrix(y, guess).tolist()


def test_class_baselines_match_a_record_by_record_twin():
    truth = np.random.default_rng(1).integers(0, 3, 3000)
    scorer = scorer_for()
    for rows in uneven_batches(len(truth)):
        scorer.add(outcomes("abc", np.full((len(rows), 3), 1 / 3), truth[rows]))
    counts, majority, right = Counter(), None, 0
    for label in truth:
        right += label == majority
        counts[label] += 1
        majority = label if counts[label] > counts[majority] else majority
    expected = {"majority": right / 3000, "last_label": np.sum(truth[1:] == truth[:-1]) / 3000}
    assert scorer.cumulative().baselines == pytest.approx(expected)


def test_number_scores_match_scikit_learn_far_from_zero():
    random = np.random.default_rng(2)
    truth = 1e9 + random.normal(size=3000).cumsum()
    guess, half_widths = truth + random.normal(size=3000), random.uniform(0, 3, 3000)
    scorer = scorer_for("regression")
    for rows in uneven_batches(len(truth)):
        scorer.add(outcomes((), guess[rows], truth[rows], half_widths=half_widths[rows]))

    running_mean = truth.cumsum()[:-1] / np.arange(1, 3000)
    for scores, start in ((scorer.cumulative(), 0), (scorer.recent(), -1000)):
        y, p = truth[start:], guess[start:]
        assert scores.values == {
            "rmse": pytest.approx(metrics.root_mean_squared_error(y, p)),
            "mae": pytest.approx(metrics.mean_absolute_error(y, p)),
            "r2": pytest.approx(metrics.r2_score(y, p)),
            "interval_coverage": pytest.approx(np.mean(abs(y - p) <= half_widths[start:])),
        }
        assert scores.baselines == {
            "mean": pytest.approx(metrics.root_mean_squared_error(truth[1:][start:], running_mean[start:])),
            "last_label": pytest.approx(metrics.root_mean_squared_error(truth[1:][start:], truth[:-1][start:])),
        }


@pytest.mark.parametrize("highest", [0.05, 1e-6])
def test_a_perfect_ranking_has_auc_1_though_every_score_is_tiny(highest):
    fraud = np.linspace(highest / 1000, highest, 2000)
    scorer = scorer_for()
    scorer.add(outcomes(("false", "true"), np.c_[1 - fraud, fraud], fraud > 0.9 * highest))
    scores = scorer.cumulative()
    assert scores.positive_class == "true"
    assert scores.values["roc_auc"] > 0.999
    assert scores.values["pr_auc"] > 0.99


def test_a_class_that_has_gone_leaves_the_recent_scores():
    scorer = scorer_for(window=4)
    scorer.add(outcomes(["old"], [1, 1], [0, 0]))
    scorer.add(outcomes(["new", "newer"], [[1, 0]] * 4, [0, 0, 0, 1]))
    assert set(scorer.cumulative().classes) == {"old", "new", "newer"}
    assert scorer.recent().confusion == {"new": {"new": 3}, "newer": {"new": 1}}
    assert scorer.recent().classes["newer"].precision is None


def test_endless_new_classes_are_lumped_and_accuracy_stays_exact():
    scorer = scorer_for()
    for first in range(0, 3000, 500):
        scorer.add(outcomes(map(str, range(first, first + 500)), np.eye(500)[[0] * 500], range(500)))
    assert len(scorer.cumulative().classes) == MAX_CLASSES
    assert scorer.cumulative().values["accuracy"] == 6 / 3000


def test_records_before_the_model_is_ready_are_counted_apart():
    scorer = scorer_for()
    scorer.add(outcomes("ab", [[np.nan, np.nan], [0.9, 0.1]], [0, 0], ready=[False, True]))
    assert (scorer.not_ready, scorer.cumulative().records, scorer.recent().values["accuracy"]) == (1, 1, 1)


def test_baselines_do_not_see_labels_that_are_held_back():
    scorer = scorer_for("regression")
    guesses = scorer.reveal(outcomes((), [0, 0], [1, 3]))
    scorer.add(outcomes((), [0, 0], [10, 10]), guesses[[2, 2]])
    assert scorer.cumulative().baselines == {"mean": 8, "last_label": 7}


@pytest.mark.parametrize(("task", "classes", "truth"), [("classification", "a", 0), ("regression", "", 0.1)])
def test_undefined_scores_are_absent_never_nan(task, classes, truth):
    scorer = scorer_for(task)
    assert scorer.recent().to_dict() == scorer.cumulative().to_dict() == {"scored": 0}
    for _ in range(2):
        scorer.add(outcomes(classes, [1, 1, 1], [truth] * 3))
    report = json.loads(json.dumps(scorer.cumulative().to_dict(), allow_nan=False))
    assert scorer.headline in report
    assert not {"kappa", "roc_auc", "r2", "interval_coverage"} & set(report)


def rare_fraud(rows, share):
    random = np.random.default_rng(3)
    truth = random.random(rows) < share
    fraud = np.where(truth, random.beta(2, 3, rows), random.beta(1, 20, rows)).round(2)  # so some lie on a threshold
    return np.c_[1 - fraud, fraud], truth


def test_answers_and_the_table_of_thresholds_are_counted_exactly():
    probabilities, truth = rare_fraud(3000, 0.1)
    scorer = scorer_for(threshold=0.15)
    for rows in uneven_batches(len(truth)):
        scorer.add(outcomes(("false", "true"), probabilities[rows], truth[rows]))
    table = {row.threshold: row for row in scorer.thresholds()}
    assert {0.1, 0.15, 0.5} < set(table)
    for threshold, row in table.items():
        _, false_alarms, missed, caught = metrics.confusion_matrix(truth, probabilities[:, 1] >= threshold).ravel()
        assert (row.caught, row.missed, row.false_alarms) == (caught, missed, false_alarms)
    scores, own = scorer.cumulative(), table[0.15]
    assert (scores.classes["true"].precision, scores.classes["true"].recall) == (own.precision, own.recall)
    assert scores.values["accuracy"] == pytest.approx(metrics.accuracy_score(truth, probabilities[:, 1] >= 0.15))


@pytest.mark.parametrize("names", [("false", "true"), ("ok", "fraud")])
@pytest.mark.parametrize("place", [0, 2500])
def test_one_mistyped_label_leaves_the_two_class_scores(names, place):
    probabilities, truth = rare_fraud(3000, 0.05)
    scorer = scorer_for()
    if place:
        scorer.add(outcomes(names, probabilities[:place], truth[:place]))
    scorer.add(outcomes(["oops"], [1], [0]))
    scorer.add(outcomes(names, probabilities[place:], truth[place:]))
    y, p = np.insert(truth, place, False), np.insert(probabilities[:, 1], place, 0)
    for scores, start in ((scorer.cumulative(), 0), (scorer.recent(), -1000)):
        assert scores.positive_class == names[1]
        assert scores.values["pr_auc"] == pytest.approx(metrics.average_precision_score(y[start:], p[start:]))


def test_a_real_third_class_leaves_no_positive_one():
    probabilities, truth = noisy_classifier(3)
    scorer = scorer_for()
    scorer.add(outcomes("012", probabilities, truth))
    assert (scorer.cumulative().positive_class, scorer.thresholds()) == (None, [])


@pytest.mark.parametrize(("share", "longest"), [(0.005, 125_000), (0.995, 125_000), (0.4, 2000)])
def test_the_long_window_is_the_latest_records_that_hold_enough_of_the_rarer_class(share, longest):
    probabilities, truth = rare_fraud(300_500, share)
    whole, cut = (Scorer(ModelSettings(target="y", task="classification"), positives=500) for _ in range(2))
    whole.add(outcomes(("false", "true"), probabilities, truth))
    for rows in np.array_split(np.arange(len(truth)), 97):
        cut.add(outcomes(("false", "true"), probabilities[rows], truth[rows]))
    scores = cut.recent()
    y, p = truth[-scores.records :], probabilities[-scores.records :, 1]
    assert 1000 <= scores.records <= longest
    assert min(y.sum(), (~y).sum()) >= 500
    assert scores.classes["true"].records == y.sum()
    assert scores.values["pr_auc"] == pytest.approx(metrics.average_precision_score(y, p))
    assert scores.confusion == whole.recent().confusion
