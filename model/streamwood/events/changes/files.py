"""A table's changes that are all at hand, as the events and the labels of a replay."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.envelopes.opening import Opener, Passed
from streamwood.events.arrays import Keys
from streamwood.events.changes.events import Kind, as_event, kinds_of
from streamwood.events.changes.labels import labels_in
from streamwood.events.changes.rows import ChangedRows, Changelog
from streamwood.events.join import Join
from streamwood.events.sorting import Numbers, size_of
from streamwood.events.spool import Spool
from streamwood.records.keys import NO_KEY

Batches = Iterable[Sequence[object]]


class Inputs(NamedTuple):
    events: Batches
    labels: Batches  # to be read after the events
    changes: "ChangeFile | None"


def inputs_of(join: Join, events: Batches, labels: Batches | None) -> Inputs:
    """Without `labels`, the events are the changes of a table that holds its labels too."""
    if labels is not None and join.settings.envelope != "debezium":
        return Inputs(events, labels, None)
    changes = ChangeFile(join, events, holds_labels=labels is None)
    return Inputs(changes.events(), changes.labels() if labels is None else labels, changes)


class ChangeFile:
    """It is read once, as a pipe has to be."""

    def __init__(self, join: Join, batches: Batches, holds_labels: bool) -> None:
        self._join, self._batches, self._holds_labels = join, batches, holds_labels
        self._opener = Opener(join.settings, "table", None)
        self._labels: list[Sequence[object]] = []
        self._event_rows = [np.zeros(0, np.int64)]
        self.size = 0  # the changes that have been read

    @property
    def event_rows(self) -> Numbers:
        """Where each event stands among the changes."""
        return np.concatenate(self._event_rows)

    def events(self) -> Iterator[Sequence[object]]:
        for places, log in self._logs():
            kinds = kinds_of(self._join, log, self._holds_labels)
            if self._holds_labels:
                self._labels.append(labels_in(self._join, log)[1])
            rows = (kinds == Kind.EVENT).nonzero()[0]
            self._event_rows.append(places[rows])
            yield [as_event(log.records[row], self._join.settings, self._holds_labels) for row in rows.tolist()]

    def labels(self) -> Iterator[Sequence[object]]:
        while self._labels:
            yield self._labels.pop(0)

    def _logs(self) -> Iterator[tuple[Numbers, Changelog]]:
        if not self._holds_labels:
            yield from self._opened()
            return
        spool, keys, marks = Spool[tuple[Numbers, Changelog]](), [np.zeros(0, np.uint64)], [np.zeros(0)]
        for number, (places, log) in enumerate(self._opened()):
            rows = ChangedRows(self._join, log)
            keys.append(rows.keys)
            marks.append(rows.marks)
            spool.put(number, (places, log), size_of(log.records))
        is_export = not _some_label_changes(np.concatenate(keys), np.concatenate(marks))
        for places, log in map(spool.pop, range(len(keys) - 1)):
            yield places, log._replace(is_export=is_export)

    def _opened(self) -> Iterator[tuple[Numbers, Changelog]]:
        """A file's reader has opened most. The rows of a CSV file or a data frame come as they are."""
        for records in self._batches:
            opened = list(map(self._opener.open, records))
            places = [place for place, row in enumerate(opened) if not isinstance(row, Passed)]
            first, self.size = self.size, self.size + len(opened)
            if places:
                yield first + np.array(places), Changelog([opened[place] for place in places])


def _some_label_changes(keys: Keys, marks: NDArray[np.float64]) -> bool:
    order = keys.argsort(kind="stable")
    keys, marks = keys[order], np.nan_to_num(marks[order], nan=np.inf, posinf=np.inf)
    return bool(((keys[1:] == keys[:-1]) & (keys[1:] != NO_KEY) & (marks[1:] != marks[:-1])).any())
