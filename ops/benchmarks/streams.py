"""The real streams that the benchmarks and the accuracy tests share, and one pass of test-then-train over them."""

import csv
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from streamwood.ensemble import Ensemble
from streamwood.scoring.scorer import Scorer
from streamwood.settings import ModelSettings
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.files.source import DataSource

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
CLASSIFICATION = ("adult", "elec", "gas_prefix", "letter", "noaa_weather", "shuttle")
REGRESSION = ("abalone", "bike", "fried", "metro_traffic", "california")
BATCH = 4096


@dataclass(frozen=True)
class Stream:
    name: str
    task: str
    target: str
    records: list[dict[str, Any]]

    def settings(self, **given: Any) -> ModelSettings:
        return ModelSettings.parse({"target": self.target, "task": self.task, **given})


@dataclass(frozen=True)
class Pass:
    model: Ensemble
    scores: dict[str, float]
    seconds: float  # in `learn`, from dicts


@cache
def read_stream(name: str) -> Stream:
    records = [
        record for batch in DataSource(DATA / f"{name}.csv.gz", Dialect()).batches(progress=False) for record in batch
    ]
    return Stream(name, "classification" if name in CLASSIFICATION else "regression", list(records[0])[-1], records)


def prequential(stream: Stream, threads: int = 1, **given: Any) -> Pass:
    model = Ensemble(stream.settings(**given))
    model.threads, scorer, seconds = threads, Scorer(model.settings), 0.0
    for start in range(0, len(stream.records), BATCH):
        began = time.perf_counter()
        result = model.learn(stream.records[start : start + BATCH])
        seconds += time.perf_counter() - began
        scorer.add(result.outcomes)
    return Pass(model, scorer.cumulative().values, seconds)


def best_peers() -> dict[str, tuple[float, str]]:
    """By stream: the best accuracy (%) or RMSE in peers.csv, and whose it is."""
    with (DATA / "peers.csv").open() as file:
        rows = list(csv.DictReader(file))
    return {
        name: (max if name in CLASSIFICATION else min)(
            (float(r["score"]), r["peer"]) for r in rows if r["data"] == name
        )
        for name in {row["data"] for row in rows}
    }
