"""The file of `--predictions-out`: a row for each labelled row of the input, in order."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streamwood.results import Outcomes
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.prequential import Predicted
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
            if len(step.outcomes.rows):
                cells = _class_cells(step.outcomes) if classifies else _number_cells(step.outcomes)
                ready = step.outcomes.predictions.ready
                for index, is_ready, (label, *answer) in zip(step.outcomes.rows.tolist(), ready, cells, strict=True):
                    rows[index] = (label, *(answer if is_ready else no_answer), "")
            writer.writerows(
                (step.first_row + index + 1, None if step.ids is None else _inert(step.ids[index]), *rows[index])
                for index in sorted(rows)
            )


def _class_cells(outcomes: Outcomes) -> Iterable[tuple[Any, ...]]:
    names, values = [_inert(name) for name in outcomes.predictions.classes], outcomes.predictions.values
    columns = (outcomes.truth.astype(int).tolist(), values.argmax(axis=1).tolist(), values.max(axis=1).tolist())
    return ((names[truth], names[best], probability) for truth, best, probability in zip(*columns, strict=True))


def _number_cells(outcomes: Outcomes) -> Iterable[tuple[Any, ...]]:
    values, half_widths = outcomes.predictions.values[:, 0], outcomes.predictions.half_widths
    assert half_widths is not None
    columns = (outcomes.truth, values, values - half_widths, values + half_widths)
    return zip(*(column.tolist() for column in columns), strict=True)


def _inert(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
