"""From `fit`, through `import`, to workers that go on learning."""

import pandas as pd
import pytest

from streamwood import Forest
from tests.datasets import data_file
from tests.integration.worker.support import await_published
from tests.worker.cli.running import run_cli

ROUNDS = 4


@pytest.mark.parametrize("ensemble", ["boosting", "bagging"])
def test_an_imported_forest_keeps_learning_and_beats_the_frozen_one(deploy, tmp_path, ensemble):
    """Each round of the second half is answered through Kafka, and only then sent to be learned."""
    bike, history, fitted = pd.read_csv(data_file("bike.csv.gz")), tmp_path / "history.csv", tmp_path / "bike.model"
    half = len(bike) // 2
    bike[:half].to_csv(history, index=False)
    flags = ("--target", "cnt", "--model-out", fitted, "--model-memory-mb", 8, "--ensemble", ensemble)
    assert run_cli("fit", history, *flags).code == 0
    model = deploy(target="cnt", task="regression", trees=None, model_memory_mb=None, shards=2)
    assert run_cli("import", fitted, "--config", model.config()).code == 0

    future, served = bike[half:].to_dict("records"), []
    step = len(future) // ROUNDS + 1
    with model.embedded("train", "predict"):
        for start in range(0, len(future), step):
            served += [answer["prediction"] for answer in model.ask(*future[start : start + step])]
            model.send("train", future[start : start + step])
            await_published(model)

    def rmse(predictions):
        return ((bike["cnt"][half:] - predictions) ** 2).mean() ** 0.5

    live, frozen = rmse(served), rmse(Forest.load(fitted).predict(bike[half:]))
    print(f"rmse {live:.1f} served, {frozen:.1f} frozen")
    assert live <= frozen
    assert model.caught_up() == [len(bike)] * 2
    assert model.export().size_bytes <= 8 * 2**20
    assert (fitted.stat().st_size > 8 * 2**20) == (ensemble == "bagging")  # only exact trees outgrow the limit
