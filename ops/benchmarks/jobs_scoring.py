"""The jobs with several sources, and their score, as ../shared/data/README.md defines them."""

import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ops.benchmarks.streams import DATA

JOBS = DATA / "jobs"
SPANS = {
    "flights": ("2013-01-31", "2013-05-01"),
    "questions": ("2013-01-01", "2017-08-20"),
    "invoices": ("2011-04-01", "2011-11-09"),
    "races": ("1980-01-01", "2025-10-01"),
}
_CLIP = 1e-4


def read_as_written(path: Path) -> pd.DataFrame:
    if ".jsonl" in path.suffixes:
        return pd.read_json(path, lines=True, dtype=False, convert_dates=False)
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@dataclass(frozen=True)
class Job:
    name: str
    folder: Path

    @cached_property
    def settings(self) -> dict[str, Any]:
        return tomllib.loads((self.folder / "job.toml").read_text())

    @property
    def classifies(self) -> bool:
        return bool(self.settings["task"] == "classification")

    @property
    def events_file(self) -> Path:
        return next(self.folder.glob("events.*"))

    @property
    def labels_file(self) -> Path:
        return self.folder / "labels.csv.gz"

    @property
    def sources(self) -> dict[str, dict[str, str]]:
        return {**self.settings.get("tables", {}), **self.settings.get("streams", {})}

    @property
    def peer_skill(self) -> float:
        return float(pd.read_csv(JOBS / "peers.csv").groupby("job")["skill"].max()[self.name])

    @cached_property
    def events(self) -> pd.DataFrame:
        """By id: the `time` as written, the `truth`, and whether it is `scored`."""
        events = read_as_written(self.events_file)
        labels = pd.read_csv(self.labels_file, dtype={"id": str}).drop_duplicates("id", keep="last")
        truth = events["id"].map(labels.set_index("id")[self.settings["target"]]).astype(float)
        if "default_label" in self.settings:
            truth = truth.fillna(float(self.settings["default_label"]))
        (first, end), days = SPANS[self.name], events["time"].str[:10]
        scored = (days >= first) & (days < end) & truth.notna()
        return events.assign(truth=truth, scored=scored).set_index("id")[["time", "truth", "scored"]]

    def skill(self, predictions: pd.Series) -> float:
        """`predictions` are by id: the number, or the probability of true."""
        truth = self.events["truth"][self.events["scored"]]
        given = predictions[~predictions.index.duplicated()].reindex(truth.index).fillna(truth.mean())
        return 1 - self._loss(truth, given.to_numpy()) / self._loss(truth, np.full(len(truth), truth.mean()))

    def _loss(self, truth: pd.Series, given: np.ndarray) -> float:
        if not self.classifies:
            return float(((truth - given) ** 2).mean())
        return float(-np.log(np.clip(np.where(truth, given, 1 - given), _CLIP, 1 - _CLIP)).mean())
