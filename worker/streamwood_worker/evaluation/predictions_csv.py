"""The file of `--predictions-out`: a row for each row of the input that was answered or rejected, in its order."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamwood.events.sorting import reordered
from streamwood.events.spool import VALUE_BYTES, Spool
from streamwood.events.times import NO_TIME
from streamwood.records.threshold import answered_classes, let_through
from streamwood.results import Outcomes, Predictions
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.ledger import Predicted
from streamwood_worker.evaluation.replaying import JoinedEvaluation
from streamwood_worker.files.outputs import writing

# A spreadsheet would run such text as a formula. Numbers, and a lone sign, are harmless.
FORMULA = re.compile(r"(?![-+][\d.]*([eE][-+]?\d+)?\Z)[-+=@\t\r]")

Line = tuple[Any, ...]


def write_predictions(steps: Iterable[Predicted], settings: ModelSettings, path: Path) -> None:
    with csv_writer(path) as writer:
        writer.writerow(_header(settings))
        for step in steps:
            writer.writerows(_lines(step, settings).values())


def write_event_predictions(evaluation: JoinedEvaluation, steps: Iterable[Predicted], path: Path) -> None:
    """With each event's time, and each class's probability. The classes are known only at the end."""
    settings, spool, count, classes = evaluation.settings, Spool[list[Line]](), 0, dict[str, int]()
    for count, step in enumerate(steps, 1):
        columns = [classes.setdefault(name, len(classes)) for name in step.predictions.classes]
        shares = np.zeros((len(step.rows), len(classes)))
        shares[:, columns] = step.predictions.values[:, : len(columns)]
        by_row = dict(compress(zip(step.rows.tolist(), shares.tolist(), strict=True), step.predictions.ready))
        assert step.times is not None
        times, passed = iso_times(step.times), _let_through(step, settings)
        lines = [
            (*line, times[row], *passed[row], *by_row.get(row, ())) for row, line in _lines(step, settings).items()
        ]
        spool.put(count, lines, len(lines) * len(lines[0]) * VALUE_BYTES)
    header = (*_header(settings), "time", *(["let_through"] if settings.let_through else []))
    with csv_writer(path) as writer:
        writer.writerow((*header, *(f"probability_{name}" for name in classes)))
        for batch in reordered(map(spool.pop, range(1, count + 1)), evaluation.replay.source_rows):
            for line in batch:  # a class that had not been met had no chance
                absent = 0.0 if len(line) > len(header) else ""
                writer.writerow(line + (absent,) * (len(header) + len(classes) - len(line)))


def iso_times(times: NDArray[np.int64]) -> list[str]:
    """In UTC; empty where there is none."""
    texts = np.datetime_as_string(times.astype("datetime64[ms]"), "ms", "UTC").tolist()
    return [text.replace(".000Z", "Z") if ok else "" for text, ok in zip(texts, times != NO_TIME, strict=True)]


@contextmanager
def csv_writer(path: Path) -> Iterator[Any]:
    with writing(path), path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        yield csv.writer(file, lineterminator="\n")


def _header(settings: ModelSettings) -> tuple[str, ...]:
    about = ("probability",) if settings.task == "classification" else ("low", "high")
    return "row", "id", "label", "prediction", *about, "error"


def _lines(step: Predicted, settings: ModelSettings) -> dict[int, Line]:
    classifies = settings.task == "classification"
    nothing = ("",) * (2 if classifies else 3)
    rows = {index: ("", *nothing, error.code) for index, error in step.rejected.items()}
    labels = dict(zip(step.outcomes.rows.tolist(), _labels(step.outcomes), strict=True))
    if len(step.rows):
        cells = _class_cells(step.predictions, settings) if classifies else _number_cells(step.predictions)
        for index, is_ready, own in zip(step.rows.tolist(), step.predictions.ready, cells, strict=True):
            rows[index] = (labels.get(index, ""), *(own if is_ready else nothing), "")
    numbers = (step.file_rows + 1).tolist()
    return {at: (numbers[at], None if step.ids is None else inert(step.ids[at]), *rows[at]) for at in sorted(rows)}


def _let_through(step: Predicted, settings: ModelSettings) -> list[Line]:
    if not settings.let_through:
        return [()] * len(step.file_rows)
    ids = None if step.ids is None else [step.ids[row] for row in step.rows.tolist()]
    passed = set(step.rows[let_through(step.predictions, ids, settings)].tolist())
    return [("true" if row in passed else "",) for row in range(len(step.file_rows))]


def _labels(outcomes: Outcomes) -> list[Any]:
    names = [inert(name) for name in outcomes.predictions.classes]
    return [names[int(truth)] if names else truth for truth in outcomes.truth.tolist()]


def _class_cells(predictions: Predictions, settings: ModelSettings) -> Iterable[tuple[Any, ...]]:
    if not predictions.classes:  # nothing has been learned, so no row is ready
        return [()] * len(predictions.ready)
    names, answered = [inert(name) for name in predictions.classes], answered_classes(predictions, settings)
    probabilities = predictions.values[np.arange(len(answered)), answered]
    return zip((names[column] for column in answered.tolist()), probabilities.tolist(), strict=True)


def _number_cells(predictions: Predictions) -> Iterable[tuple[Any, ...]]:
    values, half_widths = predictions.values[:, 0], predictions.half_widths
    assert half_widths is not None
    return zip(*(column.tolist() for column in (values, values - half_widths, values + half_widths)), strict=True)


def inert(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
