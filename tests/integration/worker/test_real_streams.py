"""The whole pipeline on real data, through the command line: two workers, two shards."""

import gzip
import json
import math
import statistics

import pytest

from ops.rig.process import wait_for
from tests.datasets import data_file
from tests.worker.cli.running import run_cli

DEFAULTS = {"trees": None, "model_memory_mb": None, "shards": 2}


def split_file(name, folder, rows):
    """The first rows to learn from, the others to ask about, and the others' targets."""
    header, *lines = gzip.decompress(data_file(name).read_bytes()).decode().splitlines()
    train, requests = folder / "train.csv", folder / "requests.csv"
    train.write_text("\n".join([header, *lines[:rows]]))
    requests.write_text("\n".join(line.rpartition(",")[0] for line in [header, *lines[rows:]]))
    return header.rpartition(",")[2], train, requests, [line.rpartition(",")[2] for line in lines[rows:]]


def learn_then_answer(model, train, requests, count):
    config = model.config()
    workers = [model.start(), model.start()]
    for worker in workers:
        worker.ready()
    wait_for(lambda: len({shard.owner for shard in model.status()} - {None}) == 2, "a shard for each worker")
    sent = run_cli("produce", train, "--config", config, "--json").json["records"]
    learned = model.caught_up()
    wait_for(
        lambda: [model.manifests("models", shard)[-1].records_learned for shard in (0, 1)] == learned, "publishing"
    )
    for worker in workers:
        worker.until(lambda worker=worker: worker.metric("streamwood_shards_served") == [2], "it served both shards")
    assert run_cli("produce", requests, "--to", "requests", "--config", config).code == 0
    printed = run_cli("tail", "--from-beginning", "--count", count, "--config", config).out
    answers = [json.loads(line) for line in printed.splitlines()]
    assert {(answer["status"], answer["model"]["shards"]) for answer in answers} == {("ok", 2)}
    return workers, sent, learned, answers


@pytest.mark.parametrize("sharding", ["trees", "records"])
def test_adult_is_learned_answered_and_restored(deploy, tmp_path, sharding):
    target, train, requests, truth = split_file("adult.csv.gz", tmp_path, 40_000)
    model = deploy(target=target, sharding=sharding, **DEFAULTS)

    workers, sent, learned, answers = learn_then_answer(model, train, requests, len(truth))

    assert sent == 40_000
    assert learned == ([40_000] * 2 if sharding == "trees" else [20_000] * 2)
    right = statistics.mean(str(answer["prediction"]) == label for answer, label in zip(answers, truth, strict=True))
    print(f"accuracy {right:.4f}")
    assert right >= 0.84
    assert sorted(total for worker in workers for total in worker.metric("streamwood_records_learned_total")) == learned
    wait_for(
        lambda: sum(sum(worker.metric("streamwood_predictions_total", status="ok")) for worker in workers) == 8842,
        "each answer to be counted once",
    )
    assert all(worker.metric("streamwood_accuracy", view="shard")[0] > 0.8 for worker in workers)

    before = model.export().to_bytes()
    assert [worker.stop() for worker in workers] == [0, 0]
    survivor = model.start().ready()
    for shard in (0, 1):
        survivor.logged(f"Shard {shard}: restored {learned[shard]} records")
    shards = run_cli("status", "--json", "--config", model.config()).json["shards"]
    assert [(shard["shard"], shard["records_learned"], shard["lag"]) for shard in shards] == [
        (0, learned[0], 0),
        (1, learned[1], 0),
    ]
    assert all(shard["owner"].endswith(f"-{survivor.process.pid}") for shard in shards)
    assert model.export().to_bytes() == before


def test_bike_is_learned_and_answered(deploy, tmp_path):
    target, train, requests, truth = split_file("bike.csv.gz", tmp_path, 16_000)
    model = deploy(target=target, task="regression", **DEFAULTS)

    workers, _, learned, answers = learn_then_answer(model, train, requests, len(truth))

    assert learned == [16_000] * 2
    values = list(map(float, truth))
    rmse = math.dist([answer["prediction"] for answer in answers], values) / math.sqrt(len(values))
    print(f"rmse {rmse:.1f} against a deviation of {statistics.pstdev(values):.1f}")
    assert rmse < 0.7 * statistics.pstdev(values)
    assert all(each["interval"]["low"] <= each["prediction"] <= each["interval"]["high"] for each in answers)
    assert all(worker.metric("streamwood_rmse", view="shard") for worker in workers)
