"""From `fit`, through `import`, to workers that go on learning."""

import json
from pathlib import Path

import pandas as pd
import pytest

from ops.rig.process import WorkerProcess, wait_for
from streamwood import Forest
from streamwood.ensemble import warm_up
from tests.datasets import data_file
from tests.docs.pages import blocks, commands, follow, make_tutorial_files
from tests.integration.worker.support import await_published
from tests.worker.cli.running import run_cli

ROUNDS = 4


@pytest.mark.parametrize("ensemble", ["boosting", "bagging"])
def test_an_imported_forest_keeps_learning_and_beats_the_frozen_one(deploy, tmp_path, ensemble):
    """Each round of the second half is answered through Kafka, and only then sent to be learned."""
    bike, history, fitted = pd.read_csv(data_file("bike.csv.gz")), tmp_path / "history.csv", tmp_path / "bike.model"
    half = len(bike) // 2
    bike[:half].to_csv(history, index=False)
    follow(["fit", history, "--target", "cnt", "--model-out", fitted, "--model-memory-mb", 8, "--ensemble", ensemble])
    model = deploy(target="cnt", task="regression", trees=None, model_memory_mb=None, shards=2)
    follow(["import", fitted, "--config", model.config()])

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


def test_the_tutorial(brokers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMWOOD_BROKERS", brokers)
    monkeypatch.setenv("STREAMWOOD_SNAPSHOT_SECONDS", "1")
    warm_up()
    make_tutorial_files()
    Path("deliveries.toml").write_text(blocks("tutorial.md", "toml")[0])

    printed, worker = {}, None
    try:
        for step in commands("tutorial.md"):
            if step[0] == "run":
                worker = WorkerProcess([f"--config={tmp_path / step[2]}"], tmp_path / "worker.log", {})
                continue
            if step[0] == "status":
                wait_for(
                    lambda step=step: run_cli(*step, "--json").json["shards"][0]["records_learned"] == 6000, "today"
                )
            printed[step[0]] = follow(step)
        assert worker.stop() == 0
    finally:
        if worker:
            worker.kill()

    offline, live = ([json.loads(line) for line in printed[name].splitlines()] for name in ("predict", "tail"))
    assert {each["id"]: each["prediction"] for each in live} == {each["id"]: each["prediction"] for each in offline}
    assert "6,000 records" in printed["inspect"]
