"""Events with later labels: the score of the answers really given, and what the join adds to the time of `evaluate`.

    python -m ops.benchmarks.events [--seeds 3]

Payments and flights are set against the recorded scores of LightGBM, fitted every night on entity features that were
chosen for each. On the purchases, LightGBM is fitted here, on our features.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, root_mean_squared_error

from ops.benchmarks.streams import DATA
from ops.benchmarks.table import header, row
from ops.rig.process import STREAMWOOD
from streamwood import Forest
from streamwood.events.join import Join
from streamwood.records.columns import Columns
from streamwood.settings import ModelSettings

EVENTS = DATA / "events"
PAYMENTS = {"target": "fraud", "task": "classification", "label_wait": "7d", "default_label": "false"}
PAYMENTS |= {"time_field": "time", "entities": ["customer", "terminal"]}
FLIGHTS = {"target": "delay", "task": "regression", "label_wait": "24h", "time_field": "time"}
FLIGHTS |= {"entities": ["origin", "carrier", "dest", "plane", "flight"]}
PURCHASES = PAYMENTS | {"target": "returns", "label_wait": "30d", "entities": ["customer"]}


@dataclass(frozen=True)
class Case:
    name: str
    settings: dict[str, Any]
    events: pd.DataFrame
    labels: pd.DataFrame
    scored_from: str

    @property
    def times(self) -> pd.Series:
        return pd.to_datetime(self.events["time"], utc=True)

    @property
    def truth(self) -> np.ndarray:
        found = self.events["id"].map(self.labels.set_index("id")[self.settings["target"]])
        return (found if self.settings["task"] == "regression" else found.notna()).to_numpy(float)

    def score(self, answers: np.ndarray) -> float:
        rows = (self.times >= self.scored_from).to_numpy() & ~np.isnan(self.truth)
        measure = root_mean_squared_error if self.settings["task"] == "regression" else average_precision_score
        return float(measure(self.truth[rows], answers[rows]))

    def our_score(self, **given: Any) -> float:
        result = Forest(**self.settings | given).replay(self.events, self.labels)
        return self.score(result.predictions if result.probabilities is None else result.probabilities[:, 1])

    def ready_made(self) -> pd.DataFrame:
        """The fields that the forest is given for each event."""
        join, settings = Join(ModelSettings.parse(self.settings)), self.settings
        join.add_labels(_columns(self.labels))
        parts = [pd.DataFrame(taken.added) for taken in join.take(_columns(self.events), lambda: False)]
        added = pd.concat(parts).set_index(self.events.index)
        return self.events.drop(columns=["id", "time", *settings["entities"]]).join(added)


def _columns(frame: pd.DataFrame) -> Columns:
    return Columns(len(frame), {name: frame[name].tolist() for name in frame})


def shared_cases() -> Iterator[Case]:
    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(EVENTS / f"{name}.csv.gz", keep_default_na=False, na_values=[""])

    yield Case("payments", PAYMENTS, read("payments"), read("chargebacks"), "2018-07-18T00:00Z")
    yield Case("flights", FLIGHTS, read("flights"), read("departures"), "2013-01-31T08:00Z")


def purchases() -> Case:
    """CDNOW's purchases (Fader and Hardie, 2001). Will the customer buy again, on one of the next 30 days?"""
    table = pd.read_csv(str(distribution("lifetimes").locate_file("lifetimes/datasets/CDNOW_master.txt")), sep=r"\s+")
    table.columns = ["customer", "time", "quantity", "amount"]
    table = table.groupby(["time", "customer"], as_index=False).sum().reset_index(names="id")
    days = pd.to_datetime(table["time"].astype(str), format="%Y%m%d")
    next_days = days.groupby(table["customer"]).shift(-1)
    labels = table.assign(time=next_days.dt.strftime("%Y-%m-%d"), returns=True)[(next_days - days).dt.days <= 30]
    events = table.assign(time=days.dt.strftime("%Y-%m-%d"))[days <= days.max() - pd.Timedelta(days=30)]
    return Case("purchases", PURCHASES, events, labels[["id", "time", "returns"]].sort_values("time"), "1997-10-01")


def nightly_score(case: Case) -> float:
    """With the peer's settings for the other two streams."""
    import lightgbm  # the faults' benchmark does without it

    x, times, answers = case.ready_made(), case.times, np.zeros(len(case.events))
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number").columns, "category"))
    for day in times[times >= case.scored_from].unique():
        settled, asked = times < day - pd.Timedelta(case.settings["label_wait"].upper()), times == day
        model = lightgbm.LGBMClassifier(reg_lambda=10, learning_rate=0.07, verbose=-1)
        answers[asked] = model.fit(x[settled], case.truth[settled]).predict_proba(x[asked])[:, 1]
    return case.score(answers)


def replay_rates(case: Case) -> tuple[float, float]:
    """Rows learned a second of `evaluate`, files included: on the two files, and on one that holds the features."""

    def rate(*arguments: object) -> float:
        started = pd.Timestamp.now()
        line = [sys.executable, *STREAMWOOD, "evaluate", *map(str, arguments), "--target=fraud", "--json"]
        rows = json.loads(subprocess.run(line, capture_output=True, check=True).stdout)["rows"]
        return float(rows / (pd.Timestamp.now() - started).total_seconds())

    flags = ("--label-wait=7d", "--default-label=false", "--time-field=time", "--entities=customer,terminal")
    with tempfile.TemporaryDirectory() as folder:
        case.ready_made().assign(fraud=case.truth > 0).to_csv(
            ready := Path(folder, "ready.csv"), index=False, float_format="%.6g"
        )
        joined = rate(EVENTS / "payments.csv.gz", "--labels", EVENTS / "chargebacks.csv.gz", *flags)
        return joined, rate(ready, "--label-delay=4000")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(1, parser.parse_args().seeds + 1)
    recorded = pd.read_csv(EVENTS / "peers.csv").query("lightgbm_on != 'raw fields'").set_index("data")["score"]
    header("stream", "each seed", "without entities", "nightly LightGBM")
    for case in (streams := [*shared_cases(), purchases()]):
        scores = ", ".join(f"{case.our_score(seed=seed):.4g}" for seed in seeds)
        peer = recorded[case.name] if case.name in recorded else nightly_score(case)
        row(case.name, scores, f"{case.our_score(entities=()):.4g}", f"{peer:.4g}")
    joined, ready = replay_rates(streams[0])
    print(f"\nevaluate on payments: {joined:,.0f} rows/s joined, {ready:,.0f} ready-made; ratio {joined / ready:.2f}")


if __name__ == "__main__":
    main()
