import numpy as np
import pytest

from streamwood.ensemble import Ensemble
from streamwood.ensemble.answers import set_decision
from streamwood.errors import SettingsError
from streamwood.records.threshold import answered_classes, evident_positive, threshold_warning
from streamwood.results import Predictions
from streamwood.settings import ModelSettings

SILENCE_IS_OK = {"label_wait": "1d", "default_label": "ok"}


def settings_with(**given):
    return ModelSettings.parse({"target": "y", "task": "classification", "trees": 3, "refit": False, **given})


def payments(labels=(False, True), rows=1500):
    random = np.random.default_rng(0)
    return [{"x": x, "y": labels[int(random.random() < 0.6 * x)]} for x in random.random(rows).tolist()]


def taught(records, **given):
    forest = Ensemble(settings_with(**given))
    forest.learn(records)
    return forest


@pytest.mark.parametrize(("threshold", "answers"), [(None, "abb"), (0.3, "bbb"), (0.31, "abb"), (0.6, "acb")])
def test_the_positive_class_is_answered_from_the_threshold_up_and_else_the_likeliest_other(threshold, answers):
    values = np.array([[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.1, 0.8, 0.1]])
    predictions = Predictions(tuple("abc"), values.copy(), np.ones(3, bool))
    columns = answered_classes(predictions, settings_with(threshold=threshold, positive_class="b"))
    assert "".join("abc"[column] for column in columns) == answers
    assert (predictions.values == values).all()


@pytest.mark.parametrize(
    ("given", "classes", "positive", "warns"),
    [
        ({}, ["false", "true"], "true", False),
        ({}, ["ture", "false", "true"], "true", True),
        ({}, ["ok", "fraud"], None, True),
        ({}, ["ok"], None, False),
        ({"positive_class": "1.0"}, ["0", "1", "2"], "1", False),
        ({"positive_class": "fruad"}, ["ok", "fraud"], "fruad", True),
        (SILENCE_IS_OK, ["ok", "fraud"], "fraud", False),
        (SILENCE_IS_OK, ["ok", "fraud", "fruad"], "fraud", True),
        (SILENCE_IS_OK | {"classes": ["ok", "fraud"]}, [], "fraud", False),
        (SILENCE_IS_OK | {"default_label": True}, ["true", "false"], "false", False),
    ],
)
def test_the_positive_class_is_evident_or_the_user_is_told(given, classes, positive, warns):
    settings = settings_with(threshold=0.2, **given)
    assert evident_positive(settings, classes) == positive
    assert (threshold_warning(settings, classes) is not None) == warns


def test_a_loaded_forest_answers_and_explains_by_another_threshold():
    records = payments()
    forest = Ensemble.from_bytes(taught(records, threshold=0.9).to_bytes(published=True))
    assert not any(answer["prediction"] for answer in forest.answers(records[:200]))
    set_decision(forest.state, {"threshold": 0.2, "positive_class": None})
    answers = forest.answers(records[:200], explain=True)
    assert any(0.2 < answer["probabilities"]["true"] < 0.5 for answer in answers)
    for answer in answers:
        assert answer["prediction"] is (answer["probabilities"]["true"] >= 0.2)
        explained = answer["explanation"]["baseline"] + sum(answer["explanation"]["contributions"].values())
        assert explained == pytest.approx(answer["probabilities"][str(answer["prediction"]).lower()])
        assert "warnings" not in answer
    with pytest.raises(SettingsError, match="threshold"):
        set_decision(forest.state, {"threshold": 1.5, "positive_class": None})


def test_the_threshold_never_alters_what_is_learned():
    plain, other = taught(payments()), taught(payments(), threshold=0.1, positive_class="false")
    set_decision(other.state, {"threshold": None, "positive_class": None})
    assert other.to_bytes() == plain.to_bytes()


def test_answers_say_so_when_the_threshold_has_no_class_to_be_about():
    (answer,) = taught(payments(("ok", "fraud"), 100), threshold=0.2).answers([{"x": 0.5}])
    (warning,) = answer["warnings"]
    assert warning["code"] == "threshold_unused"
    assert "Set positive_class" in warning["message"]


def test_a_label_that_classes_does_not_list_is_refused_in_any_spelling():
    forest = Ensemble(settings_with(classes=[0, "1.0"]))
    lesson = forest.learn([{"x": 1, "y": label} for label in (1, "1", 1.0, " 0 ", None, 2, "l", True, [1])])
    codes = {row: error.code for row, error in lesson.rejected.items()}
    assert codes == {5: "unknown_class", 6: "unknown_class", 7: "unknown_class", 8: "bad_target"}
    assert "'l'" in lesson.rejected[6].message
    assert (set(forest.classes), forest.records_learned, lesson.unlabelled) == ({"0", "1"}, 4, 1)


@pytest.mark.parametrize("given", [{"positive_class": "c"}, SILENCE_IS_OK, {"threshold": 0.2}])
def test_settings_that_do_not_fit_the_listed_classes_are_refused(given):
    with pytest.raises(SettingsError, match="'a', 'b'"):
        Ensemble(settings_with(classes=["a", "b"], **given))
