import math

import pytest
from river import evaluate, metrics

from tests.model.samples import forest_for, saved, trips


@pytest.mark.parametrize(
    ("task", "metric", "low", "high"),
    [
        ("classification", metrics.Accuracy(), 0.8, 1),
        ("classification", metrics.LogLoss(), 0, math.log(2)),
        ("regression", metrics.RMSE(), 2, 8),
    ],
)
def test_progressive_validation_runs_and_leaves_the_model_of_one_batch(task, metric, low, high, tmp_path):
    frame, forest, in_one_batch = trips(300), forest_for(task, trees=10), forest_for(task, trees=10)
    targets = frame["late" if task == "classification" else "minutes"]
    stream = zip(frame.iloc[:, :3].to_dict("records"), targets, strict=True)
    assert low < evaluate.progressive_val_score(stream, forest, metric).get() < high
    in_one_batch.learn(frame)
    assert saved(forest, tmp_path) == saved(in_one_batch, tmp_path)


def test_river_refuses_a_metric_of_the_other_task():
    with pytest.raises(ValueError, match="not compatible"):
        evaluate.progressive_val_score([], forest_for("regression"), metrics.Accuracy())
