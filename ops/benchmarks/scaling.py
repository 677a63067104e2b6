"""Time and memory with ten times the records, fields, classes or trees. Each case runs in a fresh process."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from ops.benchmarks.table import header, row
from streamwood.ensemble import Ensemble, warm_up
from streamwood.settings import ModelSettings

BASE = {"records": 100_000, "fields": 10, "classes": 3, "trees": 30}
BATCH = 2_000


def peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux gives KiB


def measure(records: int, fields: int, classes: int, trees: int) -> tuple[float, float, float]:
    """Seconds learning, the model's MiB, and the peak MiB above the idle process, with a snapshot taken at the end."""
    warm_up()
    idle, seconds, random = peak_mebibytes(), 0.0, np.random.default_rng(1)
    model, names = (
        Ensemble(ModelSettings(target="y", task="classification", trees=trees)),
        [f"x{n}" for n in range(fields)],
    )
    for _ in range(records // BATCH):
        x = random.random((BATCH, fields))
        y = np.minimum(x[:, :3].mean(axis=1) * classes + random.normal(0, 0.1, BATCH), classes - 1).clip(0).astype(int)
        batch = [
            dict(zip(names, values, strict=True), y=label) for values, label in zip(x.tolist(), y.tolist(), strict=True)
        ]
        began = time.perf_counter()
        model.learn(batch)
        seconds += time.perf_counter() - began
    return seconds, len(model.to_bytes()) / 2**20, peak_mebibytes() - idle


if __name__ == "__main__":
    header("case", "time, times the base's", "model (MiB)", "process above idle, times the 64 MiB limit")
    cases = {"base": BASE} | {f"10 times the {name}": BASE | {name: 10 * value} for name, value in BASE.items()}
    base_seconds = None
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name, case in cases.items():
            seconds, model, process = fresh.submit(measure, **case).result()
            base_seconds = base_seconds or seconds
            row(name, f"{seconds / base_seconds:.1f}", f"{model:.0f}", f"{process / 64:.1f}")
