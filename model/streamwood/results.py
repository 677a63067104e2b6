"""What predicting and learning return, as arrays: one row per record."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import RecordError

Label = bool | int | float | str


@dataclass(frozen=True)
class Predictions:
    """A forest's answers to a batch."""

    classes: tuple[str, ...]  # canonical names ("true", "1", "UP"); empty for regression
    values: NDArray[np.float64]  # [rows, classes] probabilities, or [rows, 1] predicted numbers
    ready: NDArray[np.bool_]  # [rows]; False where nothing had been learned yet, and `values` means nothing
    half_widths: NDArray[np.float64] | None = None  # [rows]; regression: the interval is the value plus or minus this


@dataclass(frozen=True)
class Outcomes:
    """Predictions beside the truth, for the usable labelled records of a batch, in order."""

    rows: NDArray[np.intp]  # each record's index in the batch
    predictions: Predictions
    truth: NDArray[np.float64]  # the target, or its index in `predictions.classes`


@dataclass(frozen=True)
class Lesson:
    """What became of a batch that a forest was given to learn."""

    outcomes: Outcomes  # the records learned, each scored just before
    rejected: dict[int, RecordError]  # by index in the batch
    unlabelled: int
    drift_rows: list[int]  # index in the batch, once for each member that was replaced there
    warnings: int  # replacements started
