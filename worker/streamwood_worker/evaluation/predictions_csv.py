"""The file of `--predictions-out`: a row for each row of the input that was answered or rejected, in order."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from streamwood.records.threshold import answered_classes
from streamwood.results import Outcomes, Predictions
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.ledger import Predicted
from streamwood_worker.files.outputs import writing

# A spreadsheet would run such text as a formula. Numbers, and a lone sign, are harmless.
FORMULA = re.compile(r"(?![-+][\d.]*([eE][-+]?\d+)?\Z)[-+=@\t\r]")


def write_predictions(steps: Iterable[Predicted], settings: ModelSettings, path: Path) -> None:
    classifies = settings.task == "classification"
    answer_columns = ("prediction", "probability") if classifies else ("prediction", "low", "high")
    no_answer = ("",) * len(answer_columns)
    with writing(path), path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("row", "id", "label", *answer_columns, "error"))
        for step in steps:
            rows = {index: ("", *no_answer, error.code) for index, error in step.rejected.items()}
            labels = dict(zip(step.outcomes.rows.tolist(), _labels(step.outcomes), strict=True))
            if len(step.rows):
                cells = _class_cells(step.predictions, settings) if classifies else _number_cells(step.predictions)
                for index, is_ready, answer in zip(step.rows.tolist(), step.predictions.ready, cells, strict=True):
                    rows[index] = (labels.get(index, ""), *(answer if is_ready else no_answer), "")
            writer.writerows(
                (step.first_row + index + 1, None if step.ids is None else _inert(step.ids[index]), *rows[index])
                for index in sorted(rows)
            )


def _labels(outcomes: Outcomes) -> list[Any]:
    names = [_inert(name) for name in outcomes.predictions.classes]
    return [names[int(truth)] if names else truth for truth in outcomes.truth.tolist()]


def _class_cells(predictions: Predictions, settings: ModelSettings) -> Iterable[tuple[Any, ...]]:
    if not predictions.classes:  # nothing has been learned, so no row is ready
        return [()] * len(predictions.ready)
    names, answered = [_inert(name) for name in predictions.classes], answered_classes(predictions, settings)
    probabilities = predictions.values[np.arange(len(answered)), answered]
    return zip((names[column] for column in answered.tolist()), probabilities.tolist(), strict=True)


def _number_cells(predictions: Predictions) -> Iterable[tuple[Any, ...]]:
    values, half_widths = predictions.values[:, 0], predictions.half_widths
    assert half_widths is not None
    return zip(*(column.tolist() for column in (values, values - half_widths, values + half_widths)), strict=True)


def _inert(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
