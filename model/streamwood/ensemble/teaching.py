"""Taking a forest through a batch of labelled records.

The batch is cut into stretches, at every new class and at fixed record counts. Whatever changes the shape of the
model happens between stretches, so it happens at the same record however the stream was batched.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble.outliers import within_fence
from streamwood.ensemble.predicting import predict_rows
from streamwood.ensemble.stretch import Stretch, learn_stretch
from streamwood.errors import RecordError
from streamwood.online.lateness import rounded_delay
from streamwood.online.model_state import ModelState
from streamwood.online.workspace import Examples
from streamwood.records.batch import Batch
from streamwood.records.classes import positions_in
from streamwood.records.labels import Labels
from streamwood.records.limits import MAX_CELLS
from streamwood.records.vocabulary import SWEEP_EVERY, InterleavedRequests
from streamwood.results import LearnResult, Outcomes, Predictions, joined_outcomes, joined_predictions

_REVIEW_EVERY = 8_192  # records; before the first such count, at each power of four


def teach(state: ModelState, batches: Iterable[Batch], threads: int) -> LearnResult:
    tally = _Tally(state)
    for batch in batches:
        refused = dict(batch.rejected)
        for rows, targets in _stretches(state, batch, refused, tally):
            predictions, drifts = _learn(state, batch, rows, targets, None, threads)
            tally.add(Outcomes(rows, batch.with_stakes(predictions, rows), targets), drifts)
        tally.end_batch(batch, refused)
    return tally.result()


def teach_while_asked(
    state: ModelState, batch: Batch, asked: Batch, asked_rows: NDArray[np.intp], places: NDArray[np.intp], threads: int
) -> tuple[LearnResult, Predictions]:
    """Answer each of `asked_rows` just before the row of `batch` at its place is learned. Both ascend.

    That is how labels come when they are late. The result's own outcomes hold no predictions.
    """
    task, labelled = state.settings.task, batch.labelled_rows()
    tally, refused, answers, dealt_with, answered = _Tally(state), dict(batch.rejected), [], 0, 0
    coming = _stretches(state, batch, refused, tally)
    while True:
        # Moving on to a stretch can change the forest, so whatever is asked before its first row goes first.
        first = labelled[dealt_with] if dealt_with < len(labelled) else batch.size
        now = slice(answered, answered := max(int(places.searchsorted(first, side="right")), answered))
        answers.append(predict_rows(state, asked, asked_rows[now]))
        if (stretch := next(coming, None)) is None:
            break
        rows, targets = stretch
        now = slice(answered, answered := int(places.searchsorted(rows[-1], side="right")))
        meanwhile = InterleavedRequests(asked, asked_rows[now], rows.searchsorted(places[now]))
        unanswered = Predictions.unready(state.classes.names, len(rows), task)
        predictions, drifts = _learn(state, batch, rows, targets, meanwhile, threads)
        answers.append(asked.with_stakes(predictions, meanwhile.rows))
        tally.add(Outcomes(rows, unanswered, targets), drifts)
        dealt_with = int(labelled.searchsorted(rows[-1])) + 1
    answers.append(predict_rows(state, asked, asked_rows[answered:]))
    tally.end_batch(batch, refused)
    return tally.result(), joined_predictions(answers, state.classes.names, task)


class _Tally:
    """Adds up what became of the records, stretch by stretch."""

    def __init__(self, state: ModelState) -> None:
        self._state, self._offset = state, 0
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

    def result(self) -> LearnResult:
        outcomes = joined_outcomes(self._parts, self._state.classes.names, self._state.settings.task)
        unlabelled = self._offset - len(outcomes.rows) - len(self._rejected)
        warnings = self._warnings() - self._warnings_before
        return LearnResult(outcomes, self._rejected, unlabelled, self._drift_rows, warnings, self._restarts, self._ids)

    def _warnings(self) -> int:
        return sum(member.timeline.warnings for member in self._state.members)


def _stretches(
    state: ModelState, batch: Batch, refused: dict[int, RecordError], tally: _Tally
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float64]]]:
    """Rows and their targets. Each stretch must be learned before the next is asked for."""
    pending, labels = batch.labelled_rows(), batch.labels
    assert labels is not None
    while len(pending):
        rows = pending[: _longest_stretch(state, batch)]
        if batch.delays is not None:
            rows = rows[: _under_one_delay(state, batch.delays[rows])]
        if state.settings.task == "regression":
            taken, rows, starts_over = within_fence(state, labels, rows, refused)
            targets = labels.targets[rows]
        else:
            (taken, rows, targets), starts_over = _classes_of(state, labels, rows, refused), False
        if len(rows):
            yield rows, targets
        if starts_over:
            state.start_over(labels.targets[pending[taken]])
            tally.note_restart(int(pending[taken]))
        pending = pending[taken:]


def no_room_for_class(state: ModelState) -> RecordError:
    return RecordError(
        "too_many_classes",
        f"The model has {len(state.classes.usage)} classes and no room for another. If {state.settings.target!r} "
        "is a number, set task to regression; otherwise merge rare classes or raise model_memory_mb.",
    )


def scarce_class(state: ModelState) -> RecordError:
    return RecordError(
        "too_many_classes",
        f"Many values of {state.settings.target!r} hardly ever come again, so a class is learned only once it does. "
        "If it is a number, set task to regression; otherwise correct the labels or merge rare classes.",
    )


def _longest_stretch(state: ModelState, batch: Batch) -> int:
    if not all(member.records for member in state.members):
        return 1
    vocabulary = state.vocabulary
    width = len(vocabulary.features) + len(batch.features) + state.outputs * len(state.members)
    longest = min(_until_review(vocabulary.records), 1 + MAX_CELLS // (width + 1), batch.size)
    if state.members and (refit := state.members[0].refit) is not None:
        longest = min(longest, max(refit.next_event - state.members[0].records, 1))
    until_sweep = SWEEP_EVERY - vocabulary.records % SWEEP_EVERY
    return until_sweep if until_sweep < longest and vocabulary.may_need_sweep(batch) else longest


def _under_one_delay(state: ModelState, delays: NDArray[np.float64]) -> int:
    """Take up the delay that the first record tells of. Returns how many come before one that would change it."""
    for row in np.isfinite(delays).nonzero()[0].tolist():
        if state.would_follow(delays[row]):
            if row:
                return int(row)
            state.set_delay(rounded_delay(delays[row]))
    return len(delays)


def _classes_of(
    state: ModelState, labels: Labels, rows: NDArray[np.intp], refused: dict[int, RecordError]
) -> tuple[int, NDArray[np.intp], NDArray[np.float64]]:
    """How many of the rows are dealt with; those of them that are to be learned; and their classes."""
    classes = state.classes
    indices = classes.indices(labels, rows)
    if indices[0] < 0:
        new = rows[: np.append(indices >= 0, True).argmax()]
        return _refuse_until_admitted(state, labels, new, refused), rows[:0], np.empty(0)
    taken, error = len(rows), None
    for place in (indices < 0).nonzero()[0].tolist():  # junk that trickles in need not end the stretch
        name, _ = labels.spellings[int(labels.targets[rows[place]])]
        if not classes.turn_away_stranger(name, place):
            taken = place
            break
        refused[int(rows[place])] = error = error or _refusal(state)
    rows, indices = rows[:taken], indices[:taken]
    classes.observe(labels, rows, indices >= 0)
    return taken, rows[indices >= 0], indices[indices >= 0].astype(np.float64)


def _refuse_until_admitted(
    state: ModelState, labels: Labels, rows: NDArray[np.intp], refused: dict[int, RecordError]
) -> int:
    """Go through rows of new classes, as long as the classes stay the same. Returns how many were refused."""
    classes, before = state.classes, state.classes.names
    for count, row in enumerate(rows.tolist()):
        admitted = classes.apply(*labels.spellings[int(labels.targets[row])])
        if not admitted:
            refused[row] = _refusal(state)
        if admitted or len(classes.usage) != len(before):
            _set_classes(state, before)
            return count + (not admitted)
    return len(rows)


def _refusal(state: ModelState) -> RecordError:
    return no_room_for_class(state) if state.classes.full else scarce_class(state)


def _set_classes(state: ModelState, before: tuple[str, ...]) -> None:
    sources = positions_in(before, state.classes.names)
    for member in state.members:
        member.set_classes(sources, state.link)


def _learn(
    state: ModelState,
    batch: Batch,
    rows: NDArray[np.intp],
    targets: NDArray[np.float64],
    asked: InterleavedRequests | None,
    threads: int,
) -> tuple[Predictions, list[int]]:
    assert batch.labels is not None
    vocabulary = state.vocabulary
    matrix, asked_matrix = vocabulary.learn(batch, rows, state.coded(targets), asked)
    moments = None if asked is None else asked.moments
    first_asked = (rows[:0] if moments is None else moments).searchsorted(np.arange(len(rows) + 1))
    weights = batch.labels.weights[rows]
    examples = Examples(matrix, targets, weights, vocabulary.split_by_equality, asked_matrix, first_asked)
    owners = None if batch.owners is None else batch.owners[rows]
    learned = learn_stretch(state, Stretch(examples, moments, owners), threads)
    if _until_review(vocabulary.records - 1) == 1:
        _review(state)
    elif vocabulary.records % SWEEP_EVERY == 0:
        _change_columns(state, vocabulary.sweep)
    return learned


def _until_review(records: int) -> int:
    if records >= _REVIEW_EVERY // 2:
        return _REVIEW_EVERY - records % _REVIEW_EVERY
    return (1 << (records.bit_length() + 1) // 2 * 2) - records


def _review(state: ModelState) -> None:
    """Forget the features and classes that have gone, and judge the categories anew."""
    _change_columns(state, partial(state.vocabulary.review, _until_review(state.vocabulary.records)))
    before = state.classes.names
    state.classes.review()
    if state.classes.names != before:
        _set_classes(state, before)


def _change_columns(state: ModelState, change: Callable[[], None]) -> None:
    """Make a change to the vocabulary, and have the trees follow. Columns added at the end need nothing."""
    before, all_configs = list(state.vocabulary.features), state.member_configs()
    change()
    if state.vocabulary.features[: len(before)] != before:
        columns = state.vocabulary.columns_of(before)
        for member, config in zip(state.members, all_configs, strict=True):
            member.learner(config)
            member.set_columns(columns)
