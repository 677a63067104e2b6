"""A forest and its join, taken through events and labels that are at hand. It ends as a worker's would."""

from collections import deque
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble import Ensemble
from streamwood.ensemble.predicting import beside_truth, predict_rows
from streamwood.errors import RecordError
from streamwood.events.arrays import Records
from streamwood.events.changes.files import inputs_of
from streamwood.events.join import JOIN_KEY, Join, MoreLabels, Taken
from streamwood.events.pages import PAGE_EVENTS, Page, end_to_end
from streamwood.events.replay_sources import Batches, RejectedRows, SourceReader, note_rejections
from streamwood.events.served import Served, served_features
from streamwood.events.sorting import BATCH_ROWS, Numbers, Unsorted
from streamwood.events.spool import VALUE_BYTES, Spool
from streamwood.events.times import NO_TIME
from streamwood.events.waiting import WaitingRecords
from streamwood.records.batch import Batch, usable_rows
from streamwood.records.columns import Columns, Values
from streamwood.records.decoder import to_columns
from streamwood.records.selection import DELAY_FIELD, WEIGHT_FIELD
from streamwood.records.wire import decode_all
from streamwood.results import LearnResult, Outcomes, Predictions, joined_predictions


@dataclass(frozen=True)
class Replayed:
    """Events that are consecutive in time, once all are settled or the replay has ended."""

    first: int  # how many events were earlier
    source_rows: Numbers  # where each stands in its source. The other rows count from the first of these events
    ids: Values | None
    times: Numbers
    rows: NDArray[np.intp]  # those that got a prediction
    predictions: Predictions
    outcomes: Outcomes  # those of them that were learned
    rejected: dict[int, RecordError]
    features: Served  # if the replay keeps them


class Taught(NamedTuple):
    result: LearnResult
    batch: Batch
    source_rows: Numbers  # of each taught record; -1 for one that was waiting in the model
    known_from: Numbers  # for each of them, how many events were predicted before it was learned


class _Unsettled(NamedTuple):
    first: int  # as in `Replayed`, whose key in the spool it is
    first_number: int
    joined: NDArray[np.intp]  # the rows that have the numbers from that on
    source_rows: Numbers
    labels: NDArray[Any]  # by row


class Replay:
    """Each event is predicted by the forest as it is once every outcome that was known by then has been learned."""

    def __init__(self, forest: Ensemble, waiting: WaitingRecords | None = None, keep_features: bool = False) -> None:
        """`waiting` holds the records of the events that wait in the forest's join. It is kept up to date."""
        self._forest, self.join, self.keep_features = forest, Join.of(forest), keep_features
        self.waiting = WaitingRecords.taken_from(forest.state.extra) if waiting is None else waiting
        self.label_rejections: dict[str, RejectedRows] = {}  # by code
        self.source_rows = np.zeros(0, np.int64)  # of all the events, in the order of their times
        self.predicted = 0
        self._unsettled, self._spool = deque[_Unsettled](), Spool[Replayed]()

    def run(
        self, events: Batches, labels: Batches | None, sources: Mapping[str, Batches] | None = None
    ) -> Iterator[Replayed | Taught]:
        """All are read at once, and put in order. At the end the forest holds the join, and with it the entities.

        Without `labels`, the events are the changes of a table that holds its labels too.
        `sources` are the rows of tables and streams, by name. Those that the join has had before may come again.
        """
        decoder = self.join.decoder
        if sources and JOIN_KEY in self._forest.state.extra:
            self.join.reread_sources()
        self.sources = SourceReader(self.join, sources or {})
        events, labels, self.changes = inputs_of(self.join, events, labels)
        all_events = Unsorted(events, decoder.event_times)
        all_labels = Unsorted(labels, lambda columns: decoder.label_times(columns)[1])
        _place_timeless(all_labels, all_events, self.join)
        self.source_rows = all_events.order
        return self._steps(all_events, partial(self._add_labels, all_labels.in_time_order(), all_labels.times))

    def _steps(self, all_events: Unsorted, more_labels: MoreLabels) -> Iterator[Replayed | Taught]:
        join, more_rows = self.join, self.sources.more_rows
        for columns, source_rows in all_events.in_time_order():
            for taken in join.take(columns, more_labels, more_rows=more_rows):
                yield from self._take(taken, source_rows[taken.rows])
                yield from self._settled(join.first_open)
        while more_labels():  # they take effect once later events reach their time
            pass
        join.catch_up(more_labels, ended=True, more_rows=more_rows)
        (nobody,) = self._forest.decoder.batches(Columns(0, {}), labelled=False)
        yield from self._learn_and_predict(nobody, 0)
        yield from self._settled(join.next_number)
        self.waiting.drop_before(join.first_open)
        join.store_in(self._forest)

    def _add_labels(self, labels: Iterator[tuple[Columns, Numbers]], times: Numbers) -> bool:
        if (found := next(labels, None)) is None:
            return False
        columns, rows = found
        note_rejections(self.label_rejections, self.join.add_labels(columns, stand_ins=times[rows]), rows)
        return True

    def _take(self, taken: Taken, source_rows: Numbers) -> Iterator[Taught]:
        task, size, first = self._forest.settings.task, taken.columns.size, self.predicted
        (batch,) = self._forest.decoder.batches(taken.columns, labelled=False, noting=True)
        unready, joined = Predictions.unready((), size, task), (taken.numbers >= 0).nonzero()[0]
        if page := Page.of_joined(taken.numbers, _flat_records(taken), taken.added, unready):
            for start in range(page.first, page.end, PAGE_EVENTS):
                self.waiting.add(page.between(start, min(start + PAGE_EVENTS, page.end)))
        if size:
            first_number = self.join.next_number - len(joined)
            self._unsettled.append(_Unsettled(first, first_number, joined, source_rows, np.full(size, None)))

        predictions = yield from self._learn_and_predict(batch, taken.rows.start)
        predictions = budget.decide(predictions, self.join.settings) if (budget := self.join.budget) else predictions
        self.predicted += size
        rows = usable_rows(size, batch.rejected)
        self.join.note_predictions(taken, _at_rows(predictions, rows, size))
        self.waiting.drop_before(self.join.first_open)
        if size:
            nothing = Outcomes(rows[:0], predictions.of_rows(rows[:0]), np.zeros(0))
            features = served_features(taken.columns, batch) if self.keep_features else {}
            about = first, source_rows, batch.ids, taken.times
            done = Replayed(*about, rows, predictions, nothing, batch.rejected, features)
            row_bytes = VALUE_BYTES + sum(VALUE_BYTES if own.dtype == object else 8 for own in features.values())
            self._spool.put(first, done, predictions.values.nbytes + size * row_bytes)

    def _learn_and_predict(self, asked: Batch, first_row: int) -> Generator[Taught, None, Predictions]:
        """All the outcomes there are, each just before the row at which it was known."""
        forest, join, unanswered, parts = self._forest, self.join, usable_rows(asked.size, asked.rejected), []
        while len(due := join.outcomes[:BATCH_ROWS]):
            held, results = self._results(due)
            join.release(len(due), lost=len(due) - len(held))
            for columns in results:
                own, held = held[: columns.size], held[columns.size :]
                (batch,) = forest.decoder.batches(columns, noting=True)
                before = np.maximum(own["row"] - first_row, 0)
                meanwhile, unanswered = np.split(unanswered, [unanswered.searchsorted(before[-1])])
                result, predictions = forest.learn_while_asked(
                    batch, asked, meanwhile, before.searchsorted(meanwhile, side="right")
                )
                parts.append(predictions)
                yield Taught(result, batch, self._note_labels(own, batch), self.predicted + before)
        parts.append(predict_rows(forest.state, asked, unanswered))
        return joined_predictions(parts, forest.classes, forest.settings.task)

    def _results(self, outcomes: Records) -> tuple[Records, Iterator[Columns]]:
        """Those whose records are held, and the records with their features and labels."""
        gathered, settings = list(self.waiting.gather(outcomes["number"])), self._forest.settings
        places = np.fromiter(chain.from_iterable(own for own, _ in gathered), np.intp)
        if not len(places):
            return outcomes[:0], iter(())
        order = places.argsort()
        (payloads, added), held = end_to_end([page for _, page in gathered], order), outcomes[places[order]]
        given: dict[str, Values] = {settings.target: self.join.labels_of(held)}
        given[DELAY_FIELD] = np.where(held["delay"] > 0, held["delay"], np.nan)
        if (held["weight"] != 1).any():
            given[WEIGHT_FIELD] = held["weight"]
        records = [decode_all([each])[0][0] if type(each) is bytes else each for each in payloads]

        def parts() -> Iterator[Columns]:
            start = 0
            for columns in to_columns(records):
                rows = slice(start, start := start + columns.size)
                served = self.join.with_features(columns, {name: values[rows] for name, values in added.items()})
                yield replace(served, values=served.values | {name: values[rows] for name, values in given.items()})

        return held, parts()

    def _note_labels(self, outcomes: Records, batch: Batch) -> Numbers:
        """Keep the labels of those that can be learned beside their predictions. Returns their rows in the source."""
        numbers, source_rows = outcomes["number"], np.full(len(outcomes), -1)
        labels, learned = np.full(len(outcomes), None), batch.labelled_rows()
        labels[learned] = np.array(self.join.labels_of(outcomes[learned]), object)
        firsts = np.array([each.first_number for each in self._unsettled], np.int64)
        owners = firsts.searchsorted(numbers, side="right") - 1
        for index in np.unique(owners[owners >= 0]).tolist():
            owner, own = self._unsettled[index], owners == index
            rows = owner.joined[numbers[own] - owner.first_number]
            owner.labels[rows], source_rows[own] = labels[own], owner.source_rows[rows]
        return source_rows

    def _settled(self, before_number: int) -> Iterator[Replayed]:
        settings, unsettled = self._forest.settings, self._unsettled
        while unsettled and unsettled[0].first_number + len(unsettled[0].joined) <= before_number:
            labels, done = unsettled[0].labels, self._spool.pop(unsettled.popleft().first)
            (read,) = self._forest.decoder.batches(Columns(len(labels), {settings.target: labels.tolist()}))
            scored = done.predictions.of_rows(done.rows.searchsorted(read.labelled_rows()))
            yield replace(done, outcomes=beside_truth(scored, read, 0, settings.task))


def _place_timeless(labels: Unsorted, events: Unsorted, join: Join) -> None:
    """A label that does not say when it was known is known at the end of its event's wait. Any sooner could leak."""
    if not len(timeless := (labels.times == NO_TIME).nonzero()[0]) or not len(events.times):
        return
    settings, decoder = join.settings, join.decoder
    wanted = np.concatenate([decoder.ids(columns, settings.label_id_field) for columns in labels.as_given()])[timeless]
    keys = np.concatenate([decoder.ids(columns, settings.id_field) for columns in events.as_given()])
    order = keys.argsort(kind="stable")
    found = order[keys[order].searchsorted(wanted).clip(max=len(keys) - 1)]
    times = events.times[found]
    labels.times[timeless] = np.where((keys[found] == wanted) & (times != NO_TIME), times + settings.wait_ms, NO_TIME)


def _flat_records(taken: Taken) -> list[dict[str, Any]]:
    """Each event's own fields."""
    own = {name: column for name, column in taken.columns.values.items() if name not in taken.added}
    listed = (c.tolist() if isinstance(c, np.ndarray) and c.dtype.kind not in "mM" else c for c in own.values())
    records = [dict(zip(own, row, strict=False)) for row in zip(*listed, strict=True)]
    for name in own.keys() & taken.columns.sparse.keys():
        for row in (~taken.columns.sparse[name]()).nonzero()[0].tolist():
            del records[row][name]
    return records


def _at_rows(predictions: Predictions, rows: NDArray[np.intp], size: int) -> Predictions:
    """The other rows are not ready."""
    if len(rows) == size or predictions.half_widths is not None:
        return predictions
    places, nothing = np.full(size, len(rows)), Predictions.unready(predictions.classes, 1, "classification")
    places[rows] = np.arange(len(rows))
    return joined_predictions([predictions, nothing], predictions.classes, "classification").of_rows(places)
