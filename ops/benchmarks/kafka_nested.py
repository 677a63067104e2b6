"""Nested records from Kafka, beside `evaluate` on the same values in a flat file.

    python -m ops.benchmarks.kafka_nested [--records 450000] [--rounds 5] [STREAM ...]

Every field but the target lies two objects deep: two fields to an inner object, and two of those to an outer one. The
worker is a real `streamwood run --role train` on a backlog, with snapshots, publishing and metrics. `evaluate` is timed
without its start-up. The four take turns, and each figure is the median of the rounds.
"""

import argparse
import csv
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

import msgspec

from ops.benchmarks.kafka_training import worker_rate
from ops.benchmarks.streams import Stream, read_stream
from ops.benchmarks.table import print_table
from ops.rig.bench import broker_and_folder
from ops.rig.deployment import Deployment
from streamwood.ensemble import Ensemble
from streamwood_worker.evaluation.prequential import Evaluation
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.files.source import DataSource


def nested(record: dict[str, Any], target: str) -> dict[str, Any]:
    outer: dict[str, Any] = {target: record[target]}
    for index, name in enumerate(name for name in record if name != target):
        outer.setdefault(f"outer{index // 4}", {}).setdefault(f"inner{index // 2}", {})[name] = record[name]
    return outer


def evaluate_rate(path: Path, stream: Stream) -> float:
    started, evaluation = time.perf_counter(), Evaluation(Ensemble(stream.settings()), stream.settings())
    for _ in evaluation.run(DataSource(path, Dialect()).batches()):
        pass
    return evaluation.learned / (time.perf_counter() - started)


def measure(name: str, total: int, rounds: int) -> list[str]:
    stream = read_stream(name)
    flat = list(map(msgspec.json.encode, stream.records))
    deep = [msgspec.json.encode(nested(record, stream.target)) for record in stream.records]
    with (
        broker_and_folder() as (brokers, folder),
        Deployment(brokers, folder, target=stream.target, task=stream.task) as flat_model,
        Deployment(brokers, folder, target=stream.target, task=stream.task) as deep_model,
    ):
        with (folder / "flat.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(stream.records[0]))
            writer.writeheader()
            writer.writerows(islice(cycle(stream.records), total))
        (folder / "flat.jsonl").write_bytes(b"\n".join(islice(cycle(flat), total)))
        for model, values in ((flat_model, flat), (deep_model, deep)):
            model.create_topics("train")
            model.send("train", islice(cycle(values), total))
        stream.records.clear()  # or the garbage collector would visit them while `evaluate` is timed

        def anew(model: Deployment, turn: int) -> float:
            topics = {"train": model.names.train}
            return worker_rate(model.start("train", name=f"{model.settings.name}-{turn}", topics=topics), total)

        rates = [
            (
                *(evaluate_rate(folder / file, stream) for file in ("flat.csv", "flat.jsonl")),
                *(anew(model, turn) for model in (flat_model, deep_model)),
            )
            for turn in range(rounds)
        ]
    medians = list(map(median, zip(*rates, strict=True)))
    return [name, *(f"{rate:,.0f}" for rate in medians), f"{medians[-1] / max(medians[:2]):.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--records", type=int, default=450_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("streams", nargs="*", default=["elec", "adult", "fried"])
    options = parser.parse_args()
    header = ["records/s", "evaluate, CSV", "evaluate, JSON Lines", "worker, flat", "worker, nested"]
    rows = [measure(name, options.records, options.rounds) for name in options.streams]
    print_table([*header, "nested over the faster evaluate"], rows)


if __name__ == "__main__":
    main()
