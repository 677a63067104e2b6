import numpy as np
import pytest

from streamwood.results import Outcomes, Predictions
from streamwood.scoring.scorer import Scorer
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.history import MOST_POINTS, ScoreHistory


def test_a_curve_is_the_score_of_each_window_in_a_bounded_number_of_points():
    errors = np.random.default_rng(0).normal(size=9000) * np.repeat([1, 10, 1], 3000)
    history, scorer = ScoreHistory(), Scorer(ModelSettings(target="y", task="regression"))
    for rows in np.array_split(np.arange(9000), 7):
        predictions = Predictions((), errors[rows, None], np.ones(len(rows), bool))
        for part in history.cut(Outcomes(rows, predictions, np.zeros(len(rows)))):
            scorer.add(part)
            history.note_scores(part.rows[-1] + 1, scorer)
        history.note_drifts(rows[:2])

    window, ends, curves = history.curves(scorer)
    assert MOST_POINTS / 2 <= len(ends) < MOST_POINTS
    assert curves["forest"] == pytest.approx(
        [np.sqrt(np.mean(errors[max(0, end - window) : end] ** 2)) for end in ends]
    )
    assert history.drifts.total() == 14
