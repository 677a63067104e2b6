"""How often `compare` names a winner, on real forests.

    python -m ops.benchmarks.compare [--runs 200] [--only rare]

In each run, two default forests answer and learn the same 10,000 records, and the verdict is read after every 100.
Equal forests differ in their seed alone. The stretch of a real stream starts at another record in each run.
The interval's allowance for luck was chosen on the runs before FIRST_RUN.
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ops.benchmarks.streams import read_stream
from ops.benchmarks.table import header, row
from streamwood.ensemble import Ensemble
from streamwood.settings import ModelSettings
from streamwood_worker.operations.compare import Scored, replayed_losses
from streamwood_worker.operations.verdict import Score, verdict_object

RECORDS, LOOK_EVERY, FIRST_RUN = 10_000, 100, 800
Records = list[dict[str, Any]]


def generated(run: int, bar: float = 0.0) -> Records:
    """About 87% can be answered rightly, and two points fewer without the field c. A `bar` of 3 leaves 3% true."""
    a, b, c, noise = np.random.default_rng(run).normal(size=(4, RECORDS))
    columns = (own.tolist() for own in (a, b, c, a + b + 0.35 * c + 0.6 * noise > bar))
    return [dict(zip("abcy", values, strict=True)) for values in zip(*columns, strict=True)]


def stretch(name: str, run: int) -> Records:
    stream = read_stream(name)
    start = int(np.random.default_rng(run).integers(len(stream.records) - RECORDS))
    renamed = {stream.target: "y"}
    return [{renamed.get(field, field): own[field] for field in own} for own in stream.records[start : start + RECORDS]]


class Case(NamedTuple):
    stream: Callable[[int], Records]
    delay: int = 1
    ignored_by_one: tuple[str, ...] = ()
    task: str = "classification"

    @property
    def scores(self) -> tuple[Score, ...]:
        return ("mae",) if self.task == "regression" else ("accuracy", "pr_auc", "log_loss")


CASES = {
    "equal, generated": Case(generated),
    "equal, elec": Case(partial(stretch, "elec")),
    "equal, elec, labels 1,000 records late": Case(partial(stretch, "elec"), delay=1_000),
    "equal, bike": Case(partial(stretch, "bike"), task="regression"),
    "equal, metro_traffic": Case(partial(stretch, "metro_traffic"), task="regression"),
    "one lacks a field, generated": Case(generated, ignored_by_one=("c",)),
    "equal, rare class": Case(partial(generated, bar=3)),
    "one lacks a field, rare class": Case(partial(generated, bar=3), ignored_by_one=("c",)),
}


def verdicts_in(case: Case, run: int) -> dict[Score, list[dict[str, Any]]]:
    records, question = case.stream(run), {"target": "y", "task": case.task}
    both: list[dict[str, Any]] = [{"seed": 2 * run, "ignore": case.ignored_by_one}, {"seed": 2 * run + 1}]
    forests = (Ensemble(ModelSettings.parse(question | own)) for own in both)
    ours, its = (replayed_losses(forest, [records], RECORDS, (), case.delay)[case.delay + 1 :] for forest in forests)
    classes = [str(own["y"]) for own in records[case.delay + 1 :] if case.task == "classification"]
    ends = (*range(LOOK_EVERY, len(ours), LOOK_EVERY), len(ours))
    looks = [Scored(ours[:at], its[:at], case.task, classes[:at]) for at in ends]
    return {score: [verdict_object(look, "this", "other", score) for look in looks] for score in case.scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="", help="The cases with this in their name.")
    given = parser.parse_args()
    runs = range(FIRST_RUN, FIRST_RUN + given.runs)
    header("Forests", "Score", "Mean difference", "Runs with a winner at any look", "At the last look")
    with ProcessPoolExecutor() as pool:
        for name, case in (own for own in CASES.items() if given.only in own[0]):
            found = list(pool.map(partial(verdicts_in, case), runs))
            for score in case.scores:
                difference = np.mean([run[score][-1]["difference"] for run in found])
                winners = np.array([[bool(look["better"]) for look in run[score]] for run in found])
                row(
                    name,
                    score,
                    f"{difference:+.4f}",
                    f"{winners.any(axis=1).mean():.1%}",
                    f"{winners[:, -1].mean():.1%}",
                )


if __name__ == "__main__":
    main()
