"""What predicting and learning return, as arrays: one row per record."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import RecordError
from streamwood.settings import Task

Label = bool | int | float | str

THRESHOLD, MISS_COST, FALSE_ALARM_COST = STAKES = range(3)  # the columns of `Predictions.stakes`

RESTARTED = (
    "The targets lay far from the earlier ones, so the trees started again at the new level. "
    "If both levels are real, raise target_reach."
)


@dataclass(frozen=True)
class Predictions:
    """A forest's answers to a batch."""

    classes: tuple[str, ...]  # canonical names ("true", "1", "UP"); empty for regression
    values: NDArray[np.float64]  # [rows, classes] probabilities, or [rows, 1] predicted numbers
    ready: NDArray[np.bool_]  # [rows]; False where nothing had been learned yet, and `values` means nothing
    half_widths: NDArray[np.float64] | None = None  # [rows]; regression: the interval is the value plus or minus this
    stakes: NDArray[np.float64] | None = None  # [rows, STAKES], under a budget or costs. NaN where not known

    @classmethod
    def unready(cls, classes: tuple[str, ...], rows: int, task: Task) -> "Predictions":
        if task == "regression":
            return cls((), np.zeros((rows, 1)), np.zeros(rows, np.bool_), np.zeros(rows))
        return cls(classes, np.zeros((rows, len(classes))), np.zeros(rows, np.bool_))

    def of_rows(self, rows: slice | NDArray[np.intp]) -> "Predictions":
        widths = None if self.half_widths is None else self.half_widths[rows]
        stakes = None if self.stakes is None else self.stakes[rows]
        return Predictions(self.classes, self.values[rows], self.ready[rows], widths, stakes)

    def own_stakes(self) -> NDArray[np.float64]:
        """A copy, or blank ones."""
        return np.full((len(self.ready), len(STAKES)), np.nan) if self.stakes is None else self.stakes.copy()


@dataclass(frozen=True)
class Outcomes:
    """Predictions beside the truth, for the usable labelled records of a batch, in order."""

    rows: NDArray[np.intp]  # each record's index in the batch
    predictions: Predictions
    truth: NDArray[np.float64]  # the target, or its index in `predictions.classes`


@dataclass(frozen=True)
class LearnResult:
    """What became of a batch that a forest was given to learn."""

    outcomes: Outcomes  # the records learned, each scored just before
    rejected: dict[int, RecordError]  # by index in the batch
    unlabelled: int
    drift_rows: list[int]  # index in the batch, once for each member that found drift there
    warnings: int  # replacements started
    restarts: list[int]  # index in the batch of each record at which the trees started again: see RESTARTED
    ids: list[object]  # by index in the batch


def joined_predictions(parts: list[Predictions], classes: tuple[str, ...], task: Task) -> Predictions:
    """The parts end to end, under `classes` and then any others that a part has."""
    if len(parts) == 1 and parts[0].classes == classes:
        return parts[0]
    names = tuple(dict.fromkeys(chain(classes, *(part.classes for part in parts))))
    columns = {name: column for column, name in enumerate(names)}
    whole, start = Predictions.unready(names, sum(len(part.ready) for part in parts), task), 0
    for part in parts:
        rows = slice(start, start := start + len(part.ready))
        whole.ready[rows] = part.ready
        if whole.half_widths is None:
            whole.values[rows, [columns[name] for name in part.classes]] = part.values
        else:
            whole.values[rows], whole.half_widths[rows] = part.values, part.half_widths
    if any(part.stakes is not None for part in parts):
        return replace(whole, stakes=np.concatenate([part.own_stakes() for part in parts]))
    return whole


def joined_outcomes(parts: list[Outcomes], classes: tuple[str, ...], task: Task) -> Outcomes:
    predictions = joined_predictions([part.predictions for part in parts], classes, task)
    columns = {name: float(column) for column, name in enumerate(predictions.classes)}
    truths = [
        part.truth
        if part.predictions.classes == predictions.classes
        else np.array([columns[name] for name in part.predictions.classes])[part.truth.astype(np.intp)]
        for part in parts
    ]
    rows = np.concatenate([np.empty(0, np.intp), *(part.rows for part in parts)])
    return Outcomes(rows, predictions, np.concatenate([np.empty(0), *truths]))
