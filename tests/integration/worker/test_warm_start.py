"""From `fit`, through `import`, to workers that go on learning."""

import json
from pathlib import Path

import pandas as pd
import pytest

from ops.rig.process import WorkerProcess, wait_for
from streamwood import Forest
from streamwood_worker.kernels import load_kernels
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


@pytest.fixture
def follow_tutorial(brokers, tmp_path, monkeypatch):
    """Gives what each command printed last. `status` is run once the shard has learned so many records."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMWOOD_BROKERS", brokers)
    monkeypatch.setenv("STREAMWOOD_SNAPSHOT_SECONDS", "1")
    load_kernels(joins=True)
    workers = []

    def run(page, config, learned):
        make_tutorial_files(page)
        Path(config).write_text(blocks(page, "toml")[0])
        printed = {}
        for step in commands(page):
            if step[0] == "run":
                workers.append(WorkerProcess([f"--config={tmp_path / step[2]}"], tmp_path / "worker.log", {}))
                continue
            if step[0] == "status":
                wait_for(
                    lambda step=step: run_cli(*step, "--json").json["shards"][0]["records_learned"] == learned, "all"
                )
            printed[step[0]] = follow(step)
        assert workers[0].stop() == 0
        return printed

    yield run
    for worker in workers:
        worker.kill()


def test_the_tutorial_on_events(follow_tutorial):
    printed = follow_tutorial("tutorial-events.md", "fraud.toml", learned=12300 - 902)
    assert [json.loads(line)["status"] for line in printed["tail"].splitlines()] == ["ok"] * 3
    assert "12,300" in printed["status"]
    assert "shops (table, on fraud.shops)" in printed["status"] and "Since the join began" not in printed["status"]
    sources = run_cli("status", "--config", "fraud.toml", "--json").json["join"]["sources"]
    assert [(own["name"], own["lag"], own["lookups"]) for own in sources] == [("shops", 0, 12300), ("logins", 0, 12300)]
    assert sources[0]["matched"] == 12300  # also the shops that came by Kafka


def test_the_tutorial(follow_tutorial):
    printed = follow_tutorial("tutorial.md", "deliveries.toml", learned=6000)
    offline, live = ([json.loads(line) for line in printed[name].splitlines()] for name in ("predict", "tail"))
    assert {each["id"]: each["prediction"] for each in live} == {each["id"]: each["prediction"] for each in offline}
    assert "6,000 records" in printed["inspect"]
