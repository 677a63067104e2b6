"""How often `compare` names a winner, on real forests.

    python -m ops.benchmarks.compare [--runs 200]

In each run, two default forests answer and learn the same 10,000 records, and the verdict is read after every 100.
Equal forests differ in their seed alone. The stretch of elec starts at another record in each run.
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from ops.benchmarks.streams import read_stream
from ops.benchmarks.table import header, row
from streamwood.ensemble import Ensemble
from streamwood.settings import ModelSettings
from streamwood_worker.operations.compare import Losses, Scored, replayed_losses
from streamwood_worker.operations.verdict import verdict_object

RECORDS, LOOK_EVERY = 10_000, 100
Records = list[dict[str, Any]]


def generated(run: int) -> Records:
    """About 87% can be answered rightly, and two points fewer without the field c."""
    a, b, c, noise = np.random.default_rng(run).normal(size=(4, RECORDS))
    columns = (own.tolist() for own in (a, b, c, a + b + 0.35 * c + 0.6 * noise > 0))
    return [dict(zip("abcy", values, strict=True)) for values in zip(*columns, strict=True)]


def elec(run: int) -> Records:
    stream = read_stream("elec")
    start = int(np.random.default_rng(run).integers(len(stream.records) - RECORDS))
    renamed = {stream.target: "y"}
    return [{renamed.get(name, name): own[name] for name in own} for own in stream.records[start : start + RECORDS]]


CASES: dict[str, tuple[Callable[[int], Records], int, dict[str, Any]]] = {
    "equal, generated": (generated, 1, {}),
    "equal, elec": (elec, 1, {}),
    "equal, elec, labels 1,000 records late": (elec, 1_000, {}),
    "one lacks a field, generated": (generated, 1, {"ignore": ["c"]}),
}


def losses_in(case: str, run: int) -> list[Losses]:
    stream, delay, handicap = CASES[case]
    records, question = stream(run), {"target": "y", "task": "classification"}
    both = ({"seed": 2 * run, **handicap}, {"seed": 2 * run + 1})
    forests = (Ensemble(ModelSettings.parse(question | own)) for own in both)
    return [replayed_losses(forest, [records], RECORDS, (), delay)[delay + 1 :] for forest in forests]


def verdicts_in(case: str, run: int) -> list[dict[str, Any]]:
    ours, its = losses_in(case, run)
    looks = (*range(LOOK_EVERY, len(ours), LOOK_EVERY), len(ours))
    return [verdict_object(Scored(ours[:at], its[:at], "classification"), "this", "other", None) for at in looks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    runs = range(parser.parse_args().runs)
    header("Forests", "Mean difference (points)", "Runs with a winner at any look", "At the last look")
    with ProcessPoolExecutor() as pool:
        for case in CASES:
            found = list(pool.map(partial(verdicts_in, case), runs))
            ever = np.mean([any(look["better"] for look in looks) for looks in found])
            last = np.mean([bool(looks[-1]["better"]) for looks in found])
            row(
                case,
                f"{100 * np.mean([looks[-1]['difference'] for looks in found]):+.2f}",
                f"{ever:.1%}",
                f"{last:.1%}",
            )


if __name__ == "__main__":
    main()
