"""Microseconds for one record at a time, in Python, beside LightGBM's booster and River's adaptive random forest.

python -m ops.benchmarks.one_record

Each model has learned the start of elec, and gets the records that follow. We and River start from dicts. LightGBM has
its defaults, one thread, and rows that are ready-made. All take turns, and each figure is the median of the rounds.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

import lightgbm
import numpy as np
from river.forest import ARFClassifier

from ops.benchmarks.peers import TREES
from ops.benchmarks.streams import read_stream
from ops.benchmarks.table import header, row
from streamwood import Forest

LEARNED, ROUNDS, EACH = 20_000, 5, 2_000


def microseconds(call: Callable[..., object], examples: Sequence[Any], at_the_end: Callable[[], object]) -> float:
    began = time.perf_counter()
    for example in examples:
        call(*example)
    at_the_end()
    return 1e6 * (time.perf_counter() - began) / len(examples)


def main() -> None:
    elec = read_stream("elec")
    pairs = [({name: own[name] for name in own if name != elec.target}, own[elec.target]) for own in elec.records]
    matrix, truth = np.array([list(x.values()) for x, _ in pairs], float), [float(y == pairs[0][1]) for _, y in pairs]
    ours, river = Forest(elec.target, "classification"), ARFClassifier(n_models=TREES, seed=1)
    ours.learn(elec.records[:LEARNED])
    for pair in pairs[:LEARNED]:
        river.learn_one(*pair)
    rows = lightgbm.Dataset(matrix[:LEARNED], truth[:LEARNED])
    booster = lightgbm.train({"objective": "binary", "num_threads": 1, "verbose": -1}, rows)

    def in_turn(model: Any) -> Callable[..., object]:
        return lambda x, y: (model.predict_proba_one(x), model.learn_one(x, y))

    found = defaultdict[tuple[str, str], list[float]](list)
    for start in range(LEARNED, LEARNED + 2 * EACH * ROUNDS, 2 * EACH):
        first, second = pairs[start : start + EACH], pairs[start + EACH : start + 2 * EACH]
        asked, ready_made = [pair[:1] for pair in first], [[matrix[at : at + 1]] for at in range(start, start + EACH)]
        turns = {
            ("a prediction", "LightGBM"): [(ours.predict_proba_one, asked), (booster.predict, ready_made)],
            ("a run of `learn_one`", "River"): [(ours.learn_one, first), (river.learn_one, first)],
            ("a prediction, then `learn_one`", "River"): [(in_turn(ours), second), (in_turn(river), second)],
        }
        for key, both in turns.items():  # looking at our forest makes it learn the records that still wait
            found[key] += [microseconds(call, examples, lambda: ours.classes) for call, examples in both]
    header("", "ours (µs)", "peer", "its time (µs)", "ratio")
    for (what, peer), times in found.items():
        own, its = median(times[::2]), median(times[1::2])
        row(what, f"{own:.0f}", peer, f"{its:.0f}", f"{own / its:.2f}")


if __name__ == "__main__":
    main()
