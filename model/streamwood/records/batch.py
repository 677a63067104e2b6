"""Columns become a matrix of numbers, with the labels beside it: the form that a model learns from and answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import RecordError
from streamwood.records.columns import Columns, Mentions, Values
from streamwood.records.costs import stakes_of
from streamwood.records.features import Feature, Features, Reading
from streamwood.records.keys import SOURCE_KEY, read_keys, tags_of
from streamwood.records.labels import Labels, read_labels, read_weights
from streamwood.records.notations import Notations
from streamwood.records.placeholders import settle_features, settled_labels
from streamwood.records.selection import DELAY_FIELD, WEIGHT_FIELD, Kind, Selection, treatments
from streamwood.results import Predictions
from streamwood.settings import MAX_DELAY, ModelSettings


@dataclass(frozen=True)
class Batch:
    size: int
    rejected: dict[int, RecordError]
    features: list[Feature]  # sorted
    matrix: NDArray[np.float64]  # [size, features]; NaN where missing; categories are hashes
    category_names: dict[Feature, dict[float, str]]
    arrays: dict[str, NDArray[np.bool_]]  # by field: the rows where it holds an array
    unread: dict[str, NDArray[np.bool_]]  # by field that is set as numeric: the rows where it holds text
    sparse: dict[str, Mentions]
    fields: list[str]  # those that the settings let in
    ids: Values | None
    labels: Labels | None  # read for labelled records only
    delays: NDArray[np.float64] | None = None  # NaN for the records that tell of none
    stakes: NDArray[np.float64] | None = None  # under costs: as `Predictions` holds them
    owners: NDArray[np.uint32] | None = None  # [size, entities]: their tags, for the sample

    def mentions(self, field: str) -> NDArray[np.bool_]:
        """The rows that name one of `fields`, even as null."""
        return self.sparse[field]() if field in self.sparse else np.ones(self.size, np.bool_)

    def take(self, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """Ascending rows of the matrix; a view, if there is no gap between them."""
        gapless = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        return self.matrix[rows[0] : rows[-1] + 1] if gapless else self.matrix[rows]

    def between(self, start: int, stop: int) -> "Batch":
        rows, labels = slice(start, stop), self.labels
        return replace(
            self,
            size=stop - start,
            rejected={row - start: error for row, error in self.rejected.items() if start <= row < stop},
            matrix=self.matrix[rows],
            arrays={name: held[rows] for name, held in self.arrays.items()},
            unread={name: held[rows] for name, held in self.unread.items()},
            sparse={name: partial(self._mentions_in, name, rows) for name in self.sparse},
            ids=None if self.ids is None else self.ids[rows],
            labels=labels and replace(labels, targets=labels.targets[rows], weights=labels.weights[rows]),
            delays=None if self.delays is None else self.delays[rows],
            stakes=None if self.stakes is None else self.stakes[rows],
            owners=None if self.owners is None else self.owners[rows],
        )

    def with_stakes(self, predictions: Predictions, rows: NDArray[np.intp]) -> Predictions:
        """They are for those rows."""
        return predictions if self.stakes is None else replace(predictions, stakes=self.stakes[rows])

    def _mentions_in(self, field: str, rows: slice) -> NDArray[np.bool_]:
        return self.mentions(field)[rows]

    def listed_ids(self) -> Sequence[object]:
        if self.ids is None:
            return [None] * self.size
        return self.ids.tolist() if isinstance(self.ids, np.ndarray) else self.ids

    def labelled_rows(self) -> NDArray[np.intp]:
        """The records that there is something to learn from."""
        assert self.labels is not None, "the batch was read as requests"
        return usable_rows(self.size, self.rejected, self.labels)


def usable_rows(size: int, rejected: Iterable[int], labels: Labels | None = None) -> NDArray[np.intp]:
    usable = np.ones(size, np.bool_) if labels is None else ~np.isnan(labels.targets) & (labels.weights > 0)
    usable[list(rejected)] = False
    return usable.nonzero()[0]


def encode(
    columns: Columns, settings: ModelSettings, reading: Reading, notations: Notations, labelled: bool, noting: bool
) -> Batch:
    """While `noting`, the records that can be used add to `notations`."""
    size, values, rejected = columns.size, columns.values, dict(columns.rejected)
    labels = None
    if labelled:
        numeric = (settings.weight_field, settings.target if settings.task == "regression" else None)
        own: dict[str, Kind] = {name: "numeric" for name in numeric if name in values}
        rows = usable_rows(size, rejected) if noting else None
        given = notations.rewritten(values, own, reading, rows)
        weights = None if settings.weight_field is None else given.get(settings.weight_field)
        targets = settled_labels(given.get(settings.target, [None] * size), settings, reading, notations, rows)
        labels = read_labels(targets, weights, settings, reading, rejected)
        if settings.label_wait and WEIGHT_FIELD in values:
            labels.weights[:] *= read_weights(values[WEIGHT_FIELD], WEIGHT_FIELD, reading, rejected)
    kinds = treatments(tuple(values), Selection.of(settings))
    rows = usable_rows(size, rejected, labels) if noting else None
    found = Features.of(notations.rewritten(values, kinds, reading, rows), kinds, reading)
    settle_features(found, kinds, reading, notations, rows)
    features = found.in_order(reading)
    matrix = np.array([found.numbers[feature] for feature in features]).reshape(len(features), size).T.copy()
    return Batch(
        *(size, rejected, features, matrix, found.category_names, found.arrays, found.unread, columns.sparse),
        fields=list(kinds),
        ids=values.get(settings.id_field),
        labels=labels,
        delays=_delays(values[DELAY_FIELD]) if labelled and DELAY_FIELD in values else None,
        stakes=stakes_of(columns, settings, reading, notations),
        owners=_owners(columns, settings.entities) if labelled and settings.entities else None,
    )


def _owners(columns: Columns, entities: Sequence[str]) -> NDArray[np.uint32]:
    keys = [read_keys(columns.values.get(name, [None] * columns.size), (), SOURCE_KEY) for name in entities]
    return tags_of(np.column_stack(keys)).astype(np.uint32)


def _delays(values: Values) -> NDArray[np.float64]:
    """What is no count of records is passed over, and its record is learned all the same."""
    listed = values.tolist() if isinstance(values, np.ndarray) else values
    return np.array([own if type(own) in (int, float) and 0 <= own <= MAX_DELAY else np.nan for own in listed], float)
