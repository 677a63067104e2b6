import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from streamwood import sklearn as adapters
from tests.model.samples import trips

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "A heavy row is sampled once and its copies separately; the check also reorders rows, which streams heed."
    )
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", adapters.__all__)
def test_check_estimator(name):
    estimator = getattr(adapters, name)(trees=10)
    check_estimator(estimator, expected_failed_checks=EXPECTED_FAILURES)
    check_dataframe_column_names_consistency(name, estimator)


def test_partial_fit_in_pieces_is_fit():
    frame = trips().sort_values("late")  # the first piece has one class
    inputs, labels = frame.iloc[:, :3], frame["late"].map({True: "NA", False: "1.0"})
    whole, pieces = adapters.StreamForestClassifier().fit(inputs, labels), adapters.StreamForestClassifier()
    assert pieces.partial_fit(inputs[:50], labels[:50], classes=["NA", "1.0"]).predict_proba(inputs).shape == (600, 2)
    pieces.partial_fit(inputs[50:], labels[50:])
    np.testing.assert_array_equal(pieces.predict_proba(inputs), whole.predict_proba(inputs))
    with pytest.raises(ValueError, match="new classes"):
        pieces.partial_fit(inputs[:1], ["other"])


def test_a_search_over_a_frame_with_text_and_reserved_names():
    frame = trips().rename(columns={"km": "id", "vehicle": "y", "noise": "weight"})
    search = GridSearchCV(adapters.ExactForestRegressor(trees=5), {"max_depth": np.array([1, 6])}, cv=2)
    best = search.fit(frame.iloc[:, :3], frame["minutes"]).best_estimator_
    assert best.max_depth == 6 and search.best_score_ > 0.85
    assert np.argsort(best.feature_importances_).tolist() == [2, 1, 0]
