"""The exact forest beside scikit-learn's: held-out score and fitting time, with the same settings and threads.

    python -m ops.benchmarks.exact [--trees 100] [--threads 1 2] [--repeats 3]
    python -m ops.benchmarks.exact --classes 10 100 1000 [--rows 20000]

Our time is all of `Forest.fit` on a data frame: reading it, growing, and the trial that gives its score. scikit-learn
is handed a ready float32 matrix and scores nothing. Its text columns are given codes, which is its faster form, and
also one-hot encoded; it is credited with the better score and the shorter time of the two.

With --classes it measures sizes instead: the model file, and each command's peak memory. The labels are random, so
nearly every row gets a leaf of its own, however many classes there are.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import accuracy_score, root_mean_squared_error

from ops.benchmarks.files import WITH_PEAK
from ops.benchmarks.streams import DATA
from ops.benchmarks.table import header, row
from streamwood import Forest
from streamwood.ensemble import Ensemble

TASKS = {"letter": "classification", "adult": "classification", "fried": "regression", "california": "regression"}
MAX_FEATURES = {"classification": "sqrt", "regression": 0.5}
TRAINING_SHARE = 0.75


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def encodings(inputs: pd.DataFrame) -> list[Any]:
    text = inputs.select_dtypes(exclude="number")
    codes = inputs.assign(**{name: pd.factorize(column)[0] for name, column in text.items()})
    return [form.to_numpy(np.float32) for form in ([codes, pd.get_dummies(inputs)] if len(text.columns) else [codes])]


def compare(frame: pd.DataFrame, task: Any, trees: int, threads: int, seed: int) -> tuple[float, float, float, float]:
    """Our score and theirs, then our time and theirs, on one random split."""
    frame = frame.sample(frac=1, random_state=seed)
    inputs, targets, cut = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy(), int(len(frame) * TRAINING_SHARE)
    classifies = task == "classification"
    score, best = (accuracy_score, max) if classifies else (root_mean_squared_error, min)

    ours = Forest(frame.columns[-1], task, trees=trees, max_features=MAX_FEATURES[task], threads=threads, seed=seed)
    our_time = seconds(ours.fit, frame[:cut])
    kind = RandomForestClassifier if classifies else RandomForestRegressor
    their_scores, their_times = [], []
    for matrix in encodings(inputs):
        theirs = kind(trees, max_features=MAX_FEATURES[task], n_jobs=threads, random_state=seed)
        their_times.append(seconds(theirs.fit, matrix[:cut], targets[:cut]))
        their_scores.append(score(targets[cut:], theirs.predict(matrix[cut:])))
    return score(targets[cut:], ours.predict(inputs[cut:])), best(their_scores), our_time, min(their_times)


def peak_mib(*arguments: object) -> int:
    with tempfile.TemporaryFile() as output:
        subprocess.run([sys.executable, "-c", WITH_PEAK, *map(str, arguments)], stdout=output, check=True)
        output.seek(max(output.tell() - 8192, 0))
        return int(output.read().partition(b"VmHWM:")[2].split()[0]) // 1024


def sizes(folder: Path, rows: int, classes: int) -> list[object]:
    random, data, model = np.random.default_rng(0), folder / "data.csv", folder / "model"
    frame = pd.DataFrame(random.random((rows, 8)).round(5), columns=list("abcdefgh"))
    frame.assign(y=[f"c{label}" for label in random.integers(classes, size=rows)]).to_csv(data, index=False)
    peaks = [
        peak_mib("fit", data, "--target=y", "--threads=1", "--ensemble=bagging", "--model-out", model),
        peak_mib("predict", model, data),
        peak_mib("inspect", model),
    ]
    nodes = sum(int(member.chain.sizes.sum()) for member in Ensemble.load(model).state.members)
    return [classes, f"{nodes:,}", f"{model.stat().st_size / 2**20:.0f}", *peaks]


def compare_sizes(rows: int, class_counts: list[int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sizes(Path(folder), 200, 2)  # compiles, which takes memory too
        header("classes", "nodes", "file (MiB)", "peak of fit (MiB)", "of predict", "of inspect")
        for classes in class_counts:
            row(*sizes(Path(folder), rows, classes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--classes", type=int, nargs="+")
    parser.add_argument("--rows", type=int, default=20_000)
    options = parser.parse_args()
    if options.classes:
        compare_sizes(options.rows, options.classes)
        return

    header("stream", "threads", "ours", "scikit-learn", "ours / theirs", "our fit (s)", "theirs (s)", "times as fast")
    for name, task in TASKS.items():
        frame = pd.read_csv(DATA / f"{name}.csv.gz")
        compare(frame[:200], task, 2, 1, 0)  # compiles, and warms both sides
        for threads in options.threads:
            runs = [compare(frame, task, options.trees, threads, seed) for seed in range(options.repeats)]
            ours, theirs, our_time, their_time = map(statistics.mean, zip(*runs, strict=True))
            scores = f"{ours:.5g}", f"{theirs:.5g}", f"{ours / theirs:.4f}"
            times = f"{our_time:.2f}", f"{their_time:.2f}", f"{their_time / our_time:.1f}"
            row(f"{name}, {'accuracy' if task == 'classification' else 'RMSE'}", threads, *scores, *times)


if __name__ == "__main__":
    main()
