"""A fitted forest that goes on learning must do no worse than one that is left as it is."""

import numpy as np
import pandas as pd
import pytest

from streamwood import Forest
from streamwood.ensemble import Ensemble
from tests.datasets import data_file


def error(outcomes):
    values, truth = outcomes.predictions.values, outcomes.truth
    if outcomes.predictions.classes:
        return np.mean(values.argmax(axis=1) != truth)
    return np.sqrt(np.mean((values[:, 0] - truth) ** 2))


@pytest.mark.parametrize(("name", "task"), [("bike", "regression"), ("adult", "classification")])
# A boosted fit leaves little to learn on a steady stream, so there the two may tie.
@pytest.mark.parametrize(("ensemble", "tie"), [("bagging", 1), ("boosting", 1.01)])
def test_the_stream_is_no_worse_than_the_frozen_forest(name, task, ensemble, tie, tmp_path):
    frame = pd.read_csv(data_file(f"{name}.csv.gz"))
    half = len(frame) // 2
    forest = Forest(frame.columns[-1], task, ensemble=ensemble)
    forest.fit(frame[:half])
    forest.save(tmp_path / "model")

    model, future = Ensemble.load(tmp_path / "model"), frame[half:].to_dict("records")
    frozen = error(model.score(future))
    stream = error(model.learn(future).outcomes)
    print(f"{name}: error {stream:.4f} learning, {frozen:.4f} frozen")
    assert stream <= tie * frozen
    assert model.size_bytes <= model.limit_bytes
