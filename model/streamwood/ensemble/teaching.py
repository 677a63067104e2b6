"""Taking a forest through a batch of labelled records.

The batch is cut into stretches, at every new class and at fixed record counts. Whatever changes the shape of the
model happens between stretches, so it happens at the same record however the stream was batched.
"""

from collections.abc import Callable, Iterable, Iterator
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
from streamwood.records.vocabulary import SWEEP_EVERY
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
            elif contents.vocabulary.records % SWEEP_EVERY == 0:
                _change_columns(contents, contents.vocabulary.sweep)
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
        rows = pending[: _longest_stretch(contents, batch)]
        if contents.settings.task == "regression":
            taken, targets = len(rows), labels.targets[rows]
        else:
            taken, rows, targets = _classes_of(contents, labels, rows, refused)
        if len(rows):
            yield rows, targets
        pending = pending[taken:]


def no_room_for_class(contents: Contents) -> RecordError:
    return RecordError(
        "too_many_classes",
        f"The model has {len(contents.classes.usage)} classes and no room for another. If {contents.settings.target!r} "
        "is a number, set task to regression; otherwise merge rare classes or raise model_memory_mb.",
    )


def scarce_class(contents: Contents) -> RecordError:
    return RecordError(
        "too_many_classes",
        f"Many values of {contents.settings.target!r} hardly ever come again, so a class is learned only once it does. "
        "If it is a number, set task to regression; otherwise correct the labels or merge rare classes.",
    )


def _longest_stretch(contents: Contents, batch: Batch) -> int:
    if not all(member.records for member in contents.members):
        return 1
    vocabulary = contents.vocabulary
    width = len(vocabulary.features) + len(batch.features) + contents.outputs * len(contents.members)
    longest = min(_until_review(vocabulary.records), 1 + MAX_CELLS // (width + 1), batch.size)
    until_sweep = SWEEP_EVERY - vocabulary.records % SWEEP_EVERY
    return until_sweep if until_sweep < longest and vocabulary.may_need_sweep(batch) else longest


def _classes_of(
    contents: Contents, labels: Labels, rows: NDArray[np.intp], refused: dict[int, RecordError]
) -> tuple[int, NDArray[np.intp], NDArray[np.float64]]:
    """How many of the rows are dealt with; those of them that are to be learned; and their classes."""
    classes = contents.classes
    indices = classes.indices(labels, rows)
    if indices[0] < 0:
        new = rows[: np.append(indices >= 0, True).argmax()]
        return _refuse_until_admitted(contents, labels, new, refused), rows[:0], np.empty(0)
    taken, error = len(rows), None
    for place in (indices < 0).nonzero()[0].tolist():  # junk that trickles in need not end the stretch
        name, _ = labels.spellings[int(labels.targets[rows[place]])]
        if not classes.turn_away_stranger(name, place):
            taken = place
            break
        refused[int(rows[place])] = error = error or _refusal(contents)
    rows, indices = rows[:taken], indices[:taken]
    classes.observe(labels, rows, indices >= 0)
    return taken, rows[indices >= 0], indices[indices >= 0].astype(np.float64)


def _refuse_until_admitted(
    contents: Contents, labels: Labels, rows: NDArray[np.intp], refused: dict[int, RecordError]
) -> int:
    """Go through rows of new classes, as long as the classes stay the same. Returns how many were refused."""
    classes, before = contents.classes, contents.classes.names
    for count, row in enumerate(rows.tolist()):
        admitted = classes.apply(*labels.spellings[int(labels.targets[row])])
        if not admitted:
            refused[row] = _refusal(contents)
        if admitted or len(classes.usage) != len(before):
            _set_classes(contents, before)
            return count + (not admitted)
    return len(rows)


def _refusal(contents: Contents) -> RecordError:
    return no_room_for_class(contents) if contents.classes.full else scarce_class(contents)


def _set_classes(contents: Contents, before: tuple[str, ...]) -> None:
    sources = positions_in(before, contents.classes.names)
    for member in contents.members:
        member.set_classes(sources, contents.link)


def _learn_stretch(
    contents: Contents, batch: Batch, rows: NDArray[np.intp], targets: NDArray[np.float64], threads: int
) -> tuple[Predictions, list[int]]:
    assert batch.labels is not None
    vocabulary, regression = contents.vocabulary, contents.settings.task == "regression"
    matrix, _ = vocabulary.learn(batch, rows, contents.coded(targets))
    examples = Examples(matrix, targets, batch.labels.weights[rows], vocabulary.split_by_equality)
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
    """Forget the features and classes that have gone, and judge the categories anew."""
    _change_columns(contents, partial(contents.vocabulary.review, _until_review(contents.vocabulary.records)))
    before = contents.classes.names
    contents.classes.review()
    if contents.classes.names != before:
        _set_classes(contents, before)


def _change_columns(contents: Contents, change: Callable[[], None]) -> None:
    """Make a change to the vocabulary, and have the trees follow. Columns added at the end need nothing."""
    before, all_terms = list(contents.vocabulary.features), contents.terms()
    change()
    if contents.vocabulary.features[: len(before)] != before:
        columns = contents.vocabulary.columns_of(before)
        for member, terms in zip(contents.members, all_terms, strict=True):
            member.learner(terms)
            member.set_columns(columns)
