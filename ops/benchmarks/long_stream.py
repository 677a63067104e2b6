"""Does a record cost more as the stream goes on? Processor time over the quarter of a million up to each millionth.

python -m ops.benchmarks.long_stream [--millions 10] [SETTING=VALUE ...]

Ten features, two classes, 5% wrong labels.
"""

import argparse
import time

import numpy as np

from ops.benchmarks.table import header, row
from streamwood.ensemble import Ensemble, warm_up
from streamwood.records.columnar import ColumnarRecords
from streamwood.settings import ModelSettings

BATCH, BATCHES_IN_A_MILLION = 4_000, 250


def batch_of(random: np.random.Generator) -> ColumnarRecords:
    x = random.random((10, BATCH))
    y = (np.sin(np.pi * x[0] * x[1]) + 2 * (x[2] - 0.5) ** 2 + x[3] + x[4] / 2 > 1.45) ^ (random.random(BATCH) < 0.05)
    return ColumnarRecords({f"x{number}": column for number, column in enumerate(x)} | {"y": y})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=10)
    parser.add_argument("settings", nargs="*")
    options = parser.parse_args()
    given = dict(setting.split("=") for setting in options.settings)
    model = Ensemble(ModelSettings.parse({"target": "y", "task": "classification"} | given))

    warm_up("classification")
    header("million", "µs a record", "over the first", "longest batch (s)", "size (MiB)")
    random, costs = np.random.default_rng(1), []
    for million in range(1, options.millions + 1):
        seconds = []
        for _ in range(BATCHES_IN_A_MILLION):
            batch, began = batch_of(random), time.process_time()
            model.learn(batch)
            seconds.append(time.process_time() - began)
        costs.append(1e6 * np.mean(seconds[-BATCHES_IN_A_MILLION // 4 :]) / BATCH)
        figures = costs[-1], costs[-1] / costs[0], max(seconds), model.size_bytes / 2**20
        row(million, *(f"{figure:.2f}" for figure in figures))


if __name__ == "__main__":
    main()
