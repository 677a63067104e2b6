"""How far accuracy is from its old level 2,000 records after an abrupt change, in points.

Six uniform features. "After" is the 1,000 records around the 2,000th; "before" is the 2,000 before the change.
Predictions are scored against the concept and scaled for the label noise, which takes the luck of the labels out.
"""

from statistics import mean

import numpy as np

from ops.benchmarks.table import header, row
from streamwood.ensemble import Ensemble
from streamwood.records.columnar import ColumnarRecords
from streamwood.settings import ModelSettings

CHANGES = {
    "`a > 0.5` flips": lambda x, after: (x[0] > 0.5) ^ after,
    "`a + b > 1` flips": lambda x, after: (x[0] + x[1] > 1) ^ after,
    "`a + b + c > 1.5` flips": lambda x, after: (x[:3].sum(axis=0) > 1.5) ^ after,
    "`a + b > 1` becomes `c + d > 1`": lambda x, after: np.where(after, x[2] + x[3], x[0] + x[1]) > 1,
}
CASES = [(before, noise) for before in (5_000, 100_000) for noise in (0.0, 0.1)]


def gap(change: str, before: int, noise: float, seed: int) -> float:
    random, rows = np.random.default_rng(seed), before + 2_500
    x = random.random((6, rows))
    truth = CHANGES[change](x, np.arange(rows) >= before)
    model = Ensemble(ModelSettings(target="y", task="classification", seed=seed))
    columns = dict(zip("abcdef", x, strict=True), y=truth ^ (random.random(rows) < noise))
    predictions = model.learn(ColumnarRecords(columns)).outcomes.predictions
    right = (predictions.values.argmax(axis=1) == predictions.classes.index("true")) == truth
    return 100 * (1 - 2 * noise) * (right[-1_000:].mean() - right[before - 2_000 : before].mean())


if __name__ == "__main__":
    header("change", *(f"after {before:,}, {noise:.0%} noise" for before, noise in CASES))
    for change in CHANGES:
        row(change, *(f"{mean(gap(change, *case, seed) for seed in range(3)):+.1f}" for case in CASES))
