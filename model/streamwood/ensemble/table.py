"""A whole data set in memory, as `fit` needs it."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from streamwood.boosted.boosting import Labelled
from streamwood.ensemble.census import (
    choose_classes,
    choose_features,
    kept_for_later,
    settle_placeholders,
    whole_decoder,
    with_features,
)
from streamwood.ensemble.dates import DateFields
from streamwood.ensemble.outliers import without_outlying_targets
from streamwood.errors import RecordError
from streamwood.online.model_state import ModelState
from streamwood.records.batch import Batch
from streamwood.records.decoder import Sent
from streamwood.records.features import Feature
from streamwood.records.limits import MAX_CELLS
from streamwood.records.notation import Notation
from streamwood.records.rules import newest_rules
from streamwood.records.usage import TABLE_FROM
from streamwood.records.vocabulary import Vocabulary
from streamwood.settings import ModelSettings


@dataclass(frozen=True)
class TrainingTable:
    state: ModelState  # the features and classes met, and no members
    matrix: NDArray[np.float64]  # [rows, features]
    targets: NDArray[np.float64]  # [rows]; the number, or the class's index
    weights: NDArray[np.float64]  # [rows]
    rejected: dict[int, RecordError]  # by index among all the records given
    unlabelled: int
    dates: dict[str, NDArray[np.float64]]  # [rows] for each field that holds dates: numbers that sort as those do
    # What `split` starts from, since the targets have had no say in it.
    unreviewed: ModelState  # before the categories were reviewed
    hidden: dict[int, NDArray[np.float64]]  # the columns that the review took out of the matrix

    @classmethod
    def read(
        cls,
        stream: Iterable[Sent],
        settings: ModelSettings,
        foreseen: Mapping[str, Notation] = {},
        rules: int | None = None,
    ) -> "TrainingTable":
        state = ModelState.without_members(settings, rules or newest_rules())
        state.notations.take_in(foreseen)
        dates = DateFields(state)
        batches = list(kept_for_later(_decoded(state, stream, dates)))
        settle_placeholders(state, batches)
        size = sum(batch.size for batch in batches)
        rows, rejected = choose_classes(state, batches)
        if settings.task == "regression" and settings.target_reach:
            rows, wild = without_outlying_targets(state, batches, rows)
            rejected = dict(sorted((rejected | wild).items()))
        table = cls._reviewed(state, _read_rows(state, batches, rows))
        unlabelled = size - len(table.targets) - len(rejected)
        return replace(table, rejected=rejected, unlabelled=unlabelled, dates=dates.of_rows(rows))

    @classmethod
    def _reviewed(cls, unreviewed: ModelState, given: Labelled) -> "TrainingTable":
        state = deepcopy(unreviewed)
        matrix = _with_tables(state, given.matrix, given.targets)
        hidden = {column: matrix[:, column].copy() for column in _id_like_columns(state.vocabulary)}
        matrix[:, list(hidden)] = np.nan
        return cls(state, matrix, given.targets, given.weights, {}, 0, {}, unreviewed, hidden)

    def split(self, known: NDArray[np.intp], asked: NDArray[np.intp]) -> tuple["TrainingTable", Labelled]:
        """A table that owes nothing to the targets of the `asked` rows, and those as it would read them in requests."""
        table, rest = self._reviewed(self.unreviewed, self._unreviewed_rows(known)), self._unreviewed_rows(asked)
        vocabulary = table.vocabulary
        matrix = np.hstack([rest.matrix, np.empty((len(asked), len(vocabulary.sources)))])
        for column, (feature, usage) in enumerate(vocabulary.usage.items()):
            if usage.table is not None:
                matrix[:, vocabulary.columns_from(feature)] = usage.table.tell(rest.matrix[:, column].copy())
        matrix[:, _id_like_columns(vocabulary)] = np.nan
        return table, rest._replace(matrix=matrix)

    def _unreviewed_rows(self, rows: NDArray[np.intp]) -> Labelled:
        matrix = self.matrix[rows, : len(self.unreviewed.vocabulary.features)]
        for column, values in self.hidden.items():
            matrix[:, column] = values[rows]
        return Labelled(matrix, self.targets[rows], self.weights[rows])

    @property
    def vocabulary(self) -> Vocabulary:
        return self.state.vocabulary

    @property
    def categorical(self) -> NDArray[np.bool_]:
        """The columns to split by equality. A table's usual class is split by order, which halves the classes."""
        vocabulary = self.vocabulary
        return vocabulary.categorical & np.array([f not in vocabulary.sources for f in vocabulary.features], np.bool_)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.state.classes.names


def shuffled_order(settings: ModelSettings, rows: int) -> NDArray[np.intp]:
    """The order in which the tables of categories are filled. The last rows see them as a request would."""
    return np.random.default_rng(settings.seed).permutation(rows)


def _decoded(state: ModelState, stream: Iterable[Sent], dates: DateFields) -> Iterator[Batch]:
    for columns in chain.from_iterable(map(state.decoder.columns, stream)):
        dates.add(columns)
        yield from whole_decoder(state).batches(columns, noting=True)


def _id_like_columns(vocabulary: Vocabulary) -> list[int]:
    return [column for column, usage in enumerate(vocabulary.usage.values()) if usage.id_like]


def _read_rows(state: ModelState, batches: list[Batch], chosen_rows: list[NDArray[np.intp]]) -> Labelled:
    """`batches` is emptied on the way, to free their memory."""
    vocabulary, chosen = state.vocabulary, choose_features(state.vocabulary, batches, chosen_rows)
    matrix = np.full((sum(map(len, chosen_rows)), len(chosen)), np.nan)
    targets, weights = np.empty((2, len(matrix)))
    for all_rows in chosen_rows:
        batch = with_features(batches.pop(0), chosen)
        assert batch.labels is not None
        step = 1 + MAX_CELLS // (len(chosen) + 1)
        for rows in (all_rows[start : start + step] for start in range(0, len(all_rows), step)):
            places = slice(vocabulary.records, vocabulary.records + len(rows))
            if state.settings.task == "regression":
                targets[places] = batch.labels.targets[rows]
            else:
                state.classes.observe(batch.labels, rows, np.ones(len(rows), np.bool_))
                targets[places] = state.classes.indices(batch.labels, rows)
            weights[places] = batch.labels.weights[rows]
            part, _ = vocabulary.learn(batch, rows, state.coded(targets[places]))
            matrix[places, : part.shape[1]] = part  # features that come later are missing from it
    return Labelled(matrix, targets, weights)


def _with_tables(state: ModelState, matrix: NDArray[np.float64], targets: NDArray[np.float64]) -> NDArray[np.float64]:
    """Review the categories, and add the columns of the tables that they earn.

    The rows are taken in a shuffled order. In a sorted file, the earlier targets would give away a row's place.
    """
    vocabulary = state.vocabulary
    order = shuffled_order(state.settings, len(matrix))
    coded = state.coded(targets[order])
    categories: dict[Feature, int] = {}
    for column, feature in enumerate(vocabulary.features):
        if feature.categorical and (count := len(np.unique(matrix[:, column]))) > TABLE_FROM:
            categories[feature] = count
    most = 0
    for feature in sorted(categories, key=categories.__getitem__):  # likely ids come last
        if (test := vocabulary.start_test(feature)) is not None:
            test.add(matrix[order, vocabulary.columns[feature]], coded, vocabulary.of_classes)
            most = categories[feature] if vocabulary.usage[feature].deserves_table() else most
    vocabulary.review_categories(most)
    if not vocabulary.sources:
        return matrix
    matrix = np.hstack([matrix, np.empty((len(matrix), len(vocabulary.sources)))])
    for feature in categories:
        if (table := vocabulary.usage[feature].table) is not None:
            told, _ = table.learn(matrix[order, vocabulary.columns[feature]], coded)
            matrix[np.ix_(order, vocabulary.columns_from(feature))] = told
    return matrix
