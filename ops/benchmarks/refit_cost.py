"""What refitting costs on a long stream: processor time per record, over that of the same forest with `refit=false`.

python -m ops.benchmarks.refit_cost [--millions 10] [SETTING=VALUE ...]

Ten features, two classes, 5% wrong labels. The two forests take turns at each batch, so both meet the same noise.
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
    plain = {"target": "y", "task": "classification"}
    given = dict(setting.split("=") for setting in options.settings)
    models = [Ensemble(ModelSettings.parse(plain | own)) for own in (given, {"refit": False})]

    warm_up()
    header("million", "µs a record", "with refit=false", "ratio", "longest batch (s)", "size (MiB)")
    random = np.random.default_rng(1)
    for million in range(1, options.millions + 1):
        seconds = np.zeros((BATCHES_IN_A_MILLION, 2))
        for turn in seconds:
            batch = batch_of(random)
            for place, model in enumerate(models):
                began = time.process_time()
                model.learn(batch)
                turn[place] = time.process_time() - began
        ours, without = seconds.sum(axis=0)
        size = models[0].size_bytes / 2**20
        row(
            million,
            f"{ours:.1f}",
            f"{without:.1f}",
            f"{ours / without:.2f}",
            f"{seconds[:, 0].max():.2f}",
            f"{size:.1f}",
        )


if __name__ == "__main__":
    main()
