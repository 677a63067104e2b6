"""Ten million drifting records under an 8 MiB limit: do size, speed and recovery stay as they began?

Every 500,000 records a new linear concept takes three of ten features. 5% of labels are wrong.
"""

import time

import numpy as np

from ops.benchmarks.table import header, row
from streamwood.ensemble import Ensemble, warm_up
from streamwood.records.columnar import ColumnarRecords
from streamwood.settings import ModelSettings

CONCEPTS, CONCEPT_LENGTH, BATCH = 20, 500_000, 10_000


def learn_concept(model: Ensemble, random: np.random.Generator) -> tuple[np.ndarray, float, int]:
    """Whether each record was predicted right, the seconds spent, and the largest size reached."""
    chosen, signs = random.choice(10, 3, replace=False), random.choice([-1, 1], 3)
    right, seconds, largest = [], 0.0, 0
    for _ in range(CONCEPT_LENGTH // BATCH):
        x = random.random((10, BATCH)) - 0.5
        y = (signs @ x[chosen] > 0) ^ (random.random(BATCH) < 0.05)
        batch = next(model.decoder.batches(ColumnarRecords({f"x{n}": column for n, column in enumerate(x)} | {"y": y})))
        began = time.perf_counter()
        outcomes = model.learn(batch).outcomes
        seconds += time.perf_counter() - began
        right.append(outcomes.predictions.values.argmax(axis=1) == outcomes.truth)
        largest = max(largest, model.size_bytes)
    return np.concatenate(right), seconds, largest


if __name__ == "__main__":
    warm_up()
    model = Ensemble(ModelSettings(target="y", task="classification", model_memory_mb=8))
    random, first_seconds = np.random.default_rng(1), None
    header(
        "drift", "at record", "largest size (MiB)", "time per record", "accuracy, records 1,000-3,000", "last 50,000"
    )
    for concept in range(CONCEPTS):
        right, seconds, largest = learn_concept(model, random)
        first_seconds = first_seconds or seconds
        if concept in (1, 2, CONCEPTS // 2, CONCEPTS - 2, CONCEPTS - 1):
            figures = f"{largest / 2**20:.2f}", f"{seconds / first_seconds:.2f}", f"{right[1_000:3_000].mean():.1%}"
            row(concept, f"{concept * CONCEPT_LENGTH:,}", *figures, f"{right[-50_000:].mean():.1%}")
