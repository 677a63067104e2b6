"""A forest and its join, taken through events and labels that are at hand. It ends as a worker's would."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble import Ensemble
from streamwood.ensemble.predicting import beside_truth, predict_rows
from streamwood.errors import RecordError
from streamwood.events.join import Join, Supply
from streamwood.events.pages import Page, Pages, self_contained
from streamwood.records.batch import Batch, usable_rows
from streamwood.records.columns import Columns, Values
from streamwood.records.decoder import Sent, to_columns
from streamwood.results import Lesson, Outcomes, Predictions, joined_predictions


@dataclass(frozen=True)
class Replayed:
    """Consecutive events, once all are settled or the replay has ended. `rows` and `rejected` count from the first."""

    first_row: int
    size: int
    ids: Values | None
    rows: NDArray[np.intp]  # those that were answered
    predictions: Predictions
    outcomes: Outcomes  # those of them that were settled with a label
    rejected: dict[int, RecordError]


class Taught(NamedTuple):
    lesson: Lesson
    rows: NDArray[np.int64]  # each taught record's, among all the events
    known_from: NDArray[np.int64]  # for each of them, the first event that was answered after it was learned


class LabelRejections(NamedTuple):
    first_row: int
    error: RecordError
    labels: int


class Replay:
    """Each event is answered by the forest as it is once every event that was settled by then has been learned."""

    def __init__(self, forest: Ensemble) -> None:
        self._forest, self.join = forest, Join.of(forest)
        self.label_rejections: dict[str, LabelRejections] = {}  # by code
        self._pages = Pages()
        self._events_read = self._labels_read = 0

    def run(self, events: Iterable[Sent], labels: Iterable[Sent]) -> Iterator[Replayed | Taught]:
        """At its end the forest holds the join, and with it the entities."""
        supply = partial(self._add_labels, (columns for records in labels for columns in to_columns(records)))
        for records in events:
            for columns in to_columns(records):
                yield from self._take(columns, supply)
        while self._pages:
            yield self._replayed(self._pages.pop())
        # The waiting events' labels still tell the entities, once later events reach their time.
        while self.join.labels_ahead < self.join.counts().waiting and supply() is Supply.MORE:
            pass
        self.join.store_in(self._forest)

    def _add_labels(self, labels: Iterator[Columns]) -> Supply:
        if (columns := next(labels, None)) is None:
            return Supply.ENDED
        for row, error in sorted(self.join.add_labels(columns).items()):
            known = self.label_rejections.get(error.code, LabelRejections(self._labels_read + row, error, 0))
            self.label_rejections[error.code] = known._replace(labels=known.labels + 1)
        self._labels_read += columns.size
        return Supply.MORE

    def _take(self, columns: Columns, supply: Callable[[], Supply]) -> Iterator[Replayed | Taught]:
        forest, settings = self._forest, self._forest.settings
        taken = self.join.take(columns, supply)
        (batch,) = forest.decoder.batches(taken.columns, labelled=False, noting=True)
        weights = None if settings.weight_field is None else columns.values.get(settings.weight_field)
        joined = (taken.numbers >= 0).nonzero()[0]
        new = Page(self._events_read, self_contained(batch), weights, joined, [None] * batch.size)
        self._events_read += batch.size

        unanswered, answers = _usable_rows(batch), []
        while True:
            while self._pages and self._pages.oldest.settled == len(self._pages.oldest.joined):
                yield self._replayed(self._pages.pop())
            if not self.join.releasable:
                break
            page = self._pages.oldest if self._pages else new  # a long batch settles its own first events
            predictions = yield from self._teach(page, new, unanswered, taken.settled_before[unanswered])
            answers.append(predictions)
            unanswered = unanswered[len(predictions.ready) :]
        answers.append(predict_rows(forest.contents, batch, unanswered))
        new.predictions = joined_predictions(answers, forest.classes, settings.task)
        self._pages.append(new)

    def _teach(
        self, page: Page, asking: Page, asked: NDArray[np.intp], settled_before: NDArray[np.int64]
    ) -> Generator[Taught, None, Predictions]:
        """Learn what is settled of a page. Returns the answers to those of the `asked` rows that came meanwhile."""
        first, labels = self.join.release(len(page.joined) - page.settled)
        rows = page.joined[page.settled : page.settled + len(labels)]
        page.settled += len(rows)
        for row, label in zip(rows.tolist(), labels, strict=True):
            page.labels[row] = label
        start, stop = int(rows[0]), int(rows[-1]) + 1
        meanwhile = int(settled_before.searchsorted(first + len(rows)))
        places = rows[np.maximum(settled_before[:meanwhile] - first, 0)] - start
        due = self._labelled(page, start, stop)
        lesson, predictions = self._forest.learn_while_asked(due, asking.batch, asked[:meanwhile], places)
        next_asked = np.append(asked, asking.batch.size)[places.searchsorted(np.arange(due.size), side="right")]
        yield Taught(lesson, page.first_row + np.arange(start, stop), asking.first_row + next_asked)
        return predictions

    def _labelled(self, page: Page, start: int, stop: int) -> Batch:
        """Only what is wrong with a label or a weight is among its rejections."""
        settings = self._forest.settings
        given: dict[str, Values] = {settings.target: page.labels[start:stop]}
        if page.weights is not None and settings.weight_field is not None:
            given[settings.weight_field] = page.weights[start:stop]
        (read,) = self._forest.decoder.batches(Columns(stop - start, given), noting=True)
        rejected = {row: error for row, error in read.rejected.items() if page.labels[start + row] is not None}
        return replace(page.batch.between(start, stop), labels=read.labels, rejected=rejected)

    def _replayed(self, page: Page) -> Replayed:
        assert page.predictions is not None
        batch, rows, labelled = page.batch, _usable_rows(page.batch), self._labelled(page, 0, page.batch.size)
        scored = page.predictions.of_rows(rows.searchsorted(labelled.labelled_rows()))
        outcomes = beside_truth(scored, labelled, 0, self._forest.settings.task)
        return Replayed(page.first_row, batch.size, batch.ids, rows, page.predictions, outcomes, batch.rejected)


def _usable_rows(batch: Batch) -> NDArray[np.intp]:
    return usable_rows(batch.size, batch.rejected)
