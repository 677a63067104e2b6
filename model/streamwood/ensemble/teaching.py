"""Taking a forest through a batch of labelled records.

The batch is cut into stretches, at every new class and at fixed record counts. Whatever changes the shape of the
model happens between stretches, so it happens at the same record however the stream was batched.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble.predicting import predict_rows
from streamwood.ensemble.stretch import Stretch, learn_stretch
from streamwood.ensemble.wild import within_fence
from streamwood.errors import RecordError
from streamwood.online.contents import Contents
from streamwood.online.lateness import rounded_delay
from streamwood.online.workspace import Examples
from streamwood.records.batch import Batch
from streamwood.records.classes import positions_in
from streamwood.records.labels import Labels
from streamwood.records.limits import MAX_CELLS
from streamwood.records.vocabulary import SWEEP_EVERY, Asked
from streamwood.results import Lesson, Outcomes, Predictions, joined_outcomes, joined_predictions

_REVIEW_EVERY = 8_192  # records; before the first such count, at each power of four


def teach(contents: Contents, batches: Iterable[Batch], threads: int) -> Lesson:
    tally = _Tally(contents)
    for batch in batches:
        refused = dict(batch.rejected)
        for rows, targets in _stretches(contents, batch, refused, tally):
            predictions, drifts = _learn(contents, batch, rows, targets, None, threads)
            tally.add(Outcomes(rows, batch.with_stakes(predictions, rows), targets), drifts)
        tally.end_batch(batch, refused)
    return tally.lesson()


def teach_while_asked(
    contents: Contents, batch: Batch, asked: Batch, asked_rows: NDArray[np.intp], places: NDArray[np.intp], threads: int
) -> tuple[Lesson, Predictions]:
    """Answer each of `asked_rows` just before the row of `batch` at its place is learned. Both ascend.

    That is how labels come when they are late. The lesson's own outcomes hold no predictions.
    """
    task, labelled = contents.settings.task, batch.labelled_rows()
    tally, refused, answers, dealt_with, answered = _Tally(contents), dict(batch.rejected), [], 0, 0
    coming = _stretches(contents, batch, refused, tally)
    while True:
        # Moving on to a stretch can change the forest, so whatever is asked before its first row goes first.
        first = labelled[dealt_with] if dealt_with < len(labelled) else batch.size
        now = slice(answered, answered := max(int(places.searchsorted(first, side="right")), answered))
        answers.append(predict_rows(contents, asked, asked_rows[now]))
        if (stretch := next(coming, None)) is None:
            break
        rows, targets = stretch
        now = slice(answered, answered := int(places.searchsorted(rows[-1], side="right")))
        meanwhile = Asked(asked, asked_rows[now], rows.searchsorted(places[now]))
        unanswered = Predictions.unready(contents.classes.names, len(rows), task)
        predictions, drifts = _learn(contents, batch, rows, targets, meanwhile, threads)
        answers.append(asked.with_stakes(predictions, meanwhile.rows))
        tally.add(Outcomes(rows, unanswered, targets), drifts)
        dealt_with = int(labelled.searchsorted(rows[-1])) + 1
    answers.append(predict_rows(contents, asked, asked_rows[answered:]))
    tally.end_batch(batch, refused)
    return tally.lesson(), joined_predictions(answers, contents.classes.names, task)


class _Tally:
    """Adds up what became of the records, stretch by stretch."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self._offset = contents, 0
        self._warnings_before = self._warnings()
        self._parts: list[Outcomes] = []
        self._rejected: dict[int, RecordError] = {}
        self._drift_rows: list[int] = []
        self._restarts: list[int] = []
        self._ids: list[object] = []

    def add(self, outcomes: Outcomes, drifts: list[int]) -> None:
        self._parts.append(replace(outcomes, rows=outcomes.rows + self._offset))
        self._drift_rows += self._parts[-1].rows[sorted(drifts)].tolist()

    def note_restart(self, row: int) -> None:
        self._restarts.append(self._offset + row)

    def end_batch(self, batch: Batch, refused: dict[int, RecordError]) -> None:
        self._rejected.update({self._offset + row: refused[row] for row in sorted(refused)})
        self._offset += batch.size
        self._ids += batch.listed_ids()

    def lesson(self) -> Lesson:
        outcomes = joined_outcomes(self._parts, self._contents.classes.names, self._contents.settings.task)
        unlabelled = self._offset - len(outcomes.rows) - len(self._rejected)
        warnings = self._warnings() - self._warnings_before
        return Lesson(outcomes, self._rejected, unlabelled, self._drift_rows, warnings, self._restarts, self._ids)

    def _warnings(self) -> int:
        return sum(member.timeline.warnings for member in self._contents.members)


def _stretches(
    contents: Contents, batch: Batch, refused: dict[int, RecordError], tally: _Tally
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float64]]]:
    """Rows and their targets. Each stretch must be learned before the next is asked for."""
    pending, labels = batch.labelled_rows(), batch.labels
    assert labels is not None
    while len(pending):
        rows = pending[: _longest_stretch(contents, batch)]
        if batch.delays is not None:
            rows = rows[: _under_one_delay(contents, batch.delays[rows])]
        if contents.settings.task == "regression":
            taken, rows, starts_over = within_fence(contents, labels, rows, refused)
            targets = labels.targets[rows]
        else:
            (taken, rows, targets), starts_over = _classes_of(contents, labels, rows, refused), False
        if len(rows):
            yield rows, targets
        if starts_over:
            contents.start_over(labels.targets[pending[taken]])
            tally.note_restart(int(pending[taken]))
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
    if contents.members and (refit := contents.members[0].refit) is not None:
        longest = min(longest, max(refit.next_event - contents.members[0].records, 1))
    until_sweep = SWEEP_EVERY - vocabulary.records % SWEEP_EVERY
    return until_sweep if until_sweep < longest and vocabulary.may_need_sweep(batch) else longest


def _under_one_delay(contents: Contents, delays: NDArray[np.float64]) -> int:
    """Take up the delay that the first record tells of. Returns how many come before one that would change it."""
    for row in np.isfinite(delays).nonzero()[0].tolist():
        if contents.would_follow(delays[row]):
            if row:
                return int(row)
            contents.set_delay(rounded_delay(delays[row]))
    return len(delays)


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


def _learn(
    contents: Contents,
    batch: Batch,
    rows: NDArray[np.intp],
    targets: NDArray[np.float64],
    asked: Asked | None,
    threads: int,
) -> tuple[Predictions, list[int]]:
    assert batch.labels is not None
    vocabulary = contents.vocabulary
    matrix, asked_matrix = vocabulary.learn(batch, rows, contents.coded(targets), asked)
    moments = None if asked is None else asked.moments
    first_asked = (rows[:0] if moments is None else moments).searchsorted(np.arange(len(rows) + 1))
    weights = batch.labels.weights[rows]
    examples = Examples(matrix, targets, weights, vocabulary.split_by_equality, asked_matrix, first_asked)
    owners = None if batch.owners is None else batch.owners[rows]
    learned = learn_stretch(contents, Stretch(examples, moments, owners), threads)
    if _until_review(vocabulary.records - 1) == 1:
        _review(contents)
    elif vocabulary.records % SWEEP_EVERY == 0:
        _change_columns(contents, vocabulary.sweep)
    return learned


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
