"""Taking a forest through a batch of labelled records.

The batch is cut into stretches, at every new class and at fixed record counts. Whatever changes the shape of the
model happens between stretches, so it happens at the same record however the stream was batched.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import RecordError
from streamwood.members.intervals import running_half_widths
from streamwood.members.voting import combine
from streamwood.online.contents import Contents
from streamwood.online.workspace import Examples
from streamwood.records.batch import Batch
from streamwood.records.classes import positions_in
from streamwood.records.labels import Labels
from streamwood.records.limits import MAX_CELLS
from streamwood.results import Lesson, Outcomes, Predictions, joined_outcomes
from streamwood.threads import run_all

_WORTH_THREADS = 32  # rows
_REVIEW_EVERY = 8_192  # records; before the first such count, at each power of four


def teach(contents: Contents, batches: Iterable[Batch], threads: int) -> Lesson:
    warnings = sum(member.timeline.warnings for member in contents.members)
    parts, rejected, drift_rows, offset = [], {}, [], 0
    for batch in batches:
        refused = dict(batch.rejected)
        for rows, targets in stretches(contents, batch, refused):
            predictions, drifts = _learn_stretch(contents, batch, rows, targets, threads)
            parts.append(Outcomes(rows + offset, predictions, targets))
            drift_rows += (rows[sorted(drifts)] + offset).tolist()
            if _until_review(contents.vocabulary.records - 1) == 1:
                _review(contents)
        rejected.update({offset + row: refused[row] for row in sorted(refused)})
        offset += batch.size
    outcomes = joined_outcomes(parts, contents.classes.names, contents.settings.task)
    warnings = sum(member.timeline.warnings for member in contents.members) - warnings
    return Lesson(outcomes, rejected, offset - len(outcomes.rows) - len(rejected), drift_rows, warnings)


def stretches(
    contents: Contents, batch: Batch, refused: dict[int, RecordError]
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float64]]]:
    """Rows and their targets. Each stretch must be learned before the next is asked for."""
    pending, labels = batch.labelled_rows(), batch.labels
    assert labels is not None
    while len(pending):
        width = len(contents.vocabulary.features) + len(batch.features) + contents.outputs * len(contents.members)
        rows = pending[: min(_until_review(contents.vocabulary.records), 1 + MAX_CELLS // (width + 1))]
        if not all(member.records for member in contents.members):
            rows = rows[:1]
        if contents.settings.task == "regression":
            targets = labels.targets[rows]
        else:
            indices = contents.classes.indices(labels, rows)
            if indices[0] < 0:
                if (error := _admit_class(contents, labels, rows[0])) is not None:
                    refusals = int(np.append(indices >= 0, True).argmax()) if contents.classes.full else 1
                    refused.update(dict.fromkeys(rows[:refusals].tolist(), error))
                    pending = pending[refusals:]
                continue
            rows = rows[: np.append(indices < 0, True).argmax()]
            targets = indices[: len(rows)].astype(np.float64)
            contents.classes.observe(labels, rows, contents.vocabulary.records)
        yield rows, targets
        pending = pending[len(rows) :]


def _admit_class(contents: Contents, labels: Labels, row: int) -> RecordError | None:
    before = contents.classes.names
    if not contents.classes.admit(*labels.spellings[int(labels.targets[row])]):
        return RecordError(
            "too_many_classes",
            f"The model has {len(before)} classes and no room for another. If {contents.settings.target!r} is a "
            "number, set task to regression; otherwise merge rare classes or raise model_memory_mb.",
        )
    _set_classes(contents, before)
    return None


def _set_classes(contents: Contents, before: tuple[str, ...]) -> None:
    sources = positions_in(before, contents.classes.names)
    for member in contents.members:
        member.set_classes(sources, contents.link)


def _learn_stretch(
    contents: Contents, batch: Batch, rows: NDArray[np.intp], targets: NDArray[np.float64], threads: int
) -> tuple[Predictions, list[int]]:
    assert batch.labels is not None
    vocabulary, regression = contents.vocabulary, contents.settings.task == "regression"
    vocabulary.observe(batch, rows, targets)
    examples = Examples(
        vocabulary.encode(batch, rows), targets, batch.labels.weights[rows], vocabulary.split_by_equality
    )
    members = [member for member in contents.members if member.records]
    jobs = [
        partial(member.learn, examples, terms)
        for member, terms in zip(contents.members, contents.terms(), strict=True)
        if member.records
    ]
    for member in contents.members:
        if not member.records:
            member.start(targets[0], contents.link)
    if not members:
        return Predictions.unready(contents.classes.names, len(rows), contents.settings.task), []

    results = run_all(jobs, threads if len(rows) >= _WORTH_THREADS else 1)
    total, drift_rows, histories = np.zeros((len(rows), contents.outputs + 1)), [], []
    for member, (votes, drifts) in zip(members, results, strict=True):
        total += votes
        drift_rows += drifts
        if regression:
            histories.append(member.errors.add(targets, votes))
    total /= len(members)
    widths = None
    if regression:
        widths = running_half_widths(histories, members[0].errors.count, total[:, 1], contents.settings.interval_level)
    values = combine(total[:, :-1], contents.link)
    return Predictions(contents.classes.names, values, np.ones(len(rows), np.bool_), widths), drift_rows


def _until_review(records: int) -> int:
    if records >= _REVIEW_EVERY // 2:
        return _REVIEW_EVERY - records % _REVIEW_EVERY
    return (1 << (records.bit_length() + 1) // 2 * 2) - records


def _review(contents: Contents) -> None:
    """Forget the features and classes that have gone, if their room is needed."""
    if (columns := contents.vocabulary.retire_stale()) is not None:
        for member, terms in zip(contents.members, contents.terms(), strict=True):
            member.learner(terms)
            member.set_columns(columns)
    contents.vocabulary.review_categories()
    before = contents.classes.names
    contents.classes.retire_stale(contents.vocabulary.records)
    if contents.classes.names != before:
        _set_classes(contents, before)
