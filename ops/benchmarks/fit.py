"""`fit` on three quarters of a file and scored on the rest: our loss over LightGBM's. The mean of 3 random splits."""

from statistics import geometric_mean, mean

import numpy as np

from ops.benchmarks.late_labels import loss_of
from ops.benchmarks.lightgbm_peer import fitted_answers, read_frame
from ops.benchmarks.streams import DATA, read_stream
from ops.benchmarks.table import header, row
from streamwood import Forest

FILES, SPLITS = ("adult", "letter", "fried", "california"), 3


def losses(name: str, known: np.ndarray, asked: np.ndarray) -> list[float]:
    """Of LightGBM, the boosted forest and the bagged one."""
    (x, y), task = read_frame(DATA / f"{name}.csv.gz"), read_stream(name).task
    answers = [fitted_answers(x, y, task, known, asked)]
    for ensemble in ("boosting", "bagging"):
        forest = Forest("y", task, ensemble=ensemble)
        forest.fit(x.iloc[known], y.iloc[known])
        rows = x.iloc[asked]
        answers.append(forest.predict(rows)[:, np.newaxis] if task == "regression" else forest.predict_proba(rows))
    truth = y.to_numpy() if task == "regression" else np.unique(y, return_inverse=True)[1]
    return [loss_of(each, truth[asked]) for each in answers]


if __name__ == "__main__":
    header("file", "LightGBM's loss", "boosted", "bagged", "boosted, scored on the last quarter")
    ratios = []
    for name in FILES:
        rows = len(read_stream(name).records)
        orders = [np.random.default_rng(seed).permutation(rows) for seed in range(SPLITS)] + [np.arange(rows)]
        *shuffled, in_order = (losses(name, *map(np.sort, np.split(order, [3 * rows // 4]))) for order in orders)
        peer, boosted, bagged = map(mean, zip(*shuffled, strict=True))
        ratios.append((boosted / peer, bagged / peer, in_order[1] / in_order[0]))
        row(name, f"{peer:.5g}", *(f"{ratio:.3f}" for ratio in ratios[-1]))
    row("geometric mean", "", *(f"{geometric_mean(column):.3f}" for column in zip(*ratios, strict=True)))
