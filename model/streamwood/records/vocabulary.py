"""The features that a model has met: which column each one has, and what is known about its values.

Whatever is admitted is admitted in the order of the records, so batch sizes leave no trace.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import median_low
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.records.batch import Batch
from streamwood.records.features import Feature
from streamwood.records.limits import MAX_FIELDS
from streamwood.records.relevance import RELEVANCE_BYTES, Relevance
from streamwood.records.selection import Selection, treatment
from streamwood.records.target_encoding import TargetEncoding, share_room, table_features
from streamwood.records.turnover import SCARCE, WAITING_BYTES, Newcomers, gone_at_review, repeated, stopped
from streamwood.records.usage import MANY_VALUES, NAME_BYTES, NAME_COST, RECENT_VALUES, Usage
from streamwood.records.values import hash_text
from streamwood.settings import ModelSettings

MAX_NAMES_PER_FEATURE = 1_000
SWEEP_EVERY = 256  # records
_FLOOD = 32  # scarce features; fewer can wait for a review
_MAX_UNUSED = 50
_UNUSED_NAME_LENGTH = 64

Unused = Literal["missing", "array", "no_room", "scarce"]  # why a field gave no feature
Sighting = tuple[int, str, Unused]  # the first row, the field, and why
Rows = tuple[Batch, NDArray[np.intp]]


class InterleavedRequests(NamedTuple):
    """Requests that come while a stretch is being learned."""

    batch: Batch
    rows: NDArray[np.intp]
    moments: NDArray[np.intp]  # ascending: how many rows of the stretch are learned before each


class Vocabulary:
    def __init__(self, settings: ModelSettings, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes  # two thirds for features and tables, a third for details of categories
        self.of_classes = settings.task == "classification"
        self._selection = Selection.of(settings)
        self.records = 0
        self.reviewed_features = 0  # usable ones at the last review; sets how many a leaf considers
        self.unused: dict[str, Unused] = {}  # by field
        self.newcomers = Newcomers.within(limit_bytes // 32)
        self.replace_features({})

    def replace_features(self, usage: dict[Feature, Usage]) -> None:
        self.usage = usage
        self.features = list(usage)
        self.columns = {feature: column for column, feature in enumerate(usage)}
        self.fields = {feature.field for feature in usage}
        self._feature_bytes = sum(map(feature_cost, usage))
        self._tables = {feature: known.table for feature, known in usage.items() if known.table is not None}
        self._table_room = sum(known.table_bytes(when_full=True) for known in usage.values())
        # Each column that a table gives, and the feature whose table it is.
        self.sources = {given: source for source in self._tables for given in table_features(source, self.of_classes)}
        self._detail_bytes = sum(known.detail_bytes for known in usage.values())

    @property
    def size_bytes(self) -> int:
        tables = sum(self.usage[feature].table_bytes(when_full=False) for feature in self._tables)
        return self._feature_bytes + tables + self._detail_bytes + self.newcomers.size_bytes

    @property
    def feature_room(self) -> int:
        """The bytes that features and their tables share."""
        return self.limit_bytes * 2 // 3 - self.newcomers.limit * WAITING_BYTES

    @property
    def room_for_tables(self) -> int:
        """Some room is always left for new features."""
        return min(self.limit_bytes // 2, max(self.feature_room - self._feature_bytes, 0) * 3 // 4)

    @property
    def categorical(self) -> NDArray[np.bool_]:
        return np.array([feature.categorical for feature in self.features], np.bool_)

    @property
    def split_by_equality(self) -> NDArray[np.bool_]:
        """Many categories are split by the order of their codes instead, which halves them at each level."""
        return np.array([f.categorical and not usage.many_valued for f, usage in self.usage.items()], np.bool_)

    @property
    def relevant(self) -> tuple[int, ...]:
        """The columns that should have a lookup tree."""
        return tuple(column for column, usage in enumerate(self.usage.values()) if usage.relevant)

    def categories_up_to(self, column: int, code: float) -> list[str]:
        """Those that such a split sends left, as far as their names are kept."""
        if not (names := self.usage[self.features[column]].names):
            return [f"{hash_text(0)} to {hash_text(code)}"]
        return sorted(name for own, name in names.items() if own <= code)

    def category_name(self, column: int, code: float) -> str:
        """A category's name, or its hash if the name is not kept."""
        return self.usage[self.features[column]].names.get(code, hash_text(code))

    def is_declared_categorical(self, feature: Feature) -> bool:
        return treatment(feature.field, self._selection) == "categorical"

    def is_entity(self, feature: Feature) -> bool:
        return feature.field in self._selection.entities

    def values_of(self, feature: Feature) -> int:
        return self.usage[feature].values if feature in self.usage else 0

    def holds_dates(self, field: str) -> bool:
        """More of them than of numbers."""
        return self.values_of(Feature(f"{field}.year", False, field)) > self.values_of(Feature(field, False, field))

    def numbers_or_dates(self, field: str) -> int:
        return sum(self.values_of(Feature(name, False, field)) for name in (field, f"{field}.year"))

    def is_of_another_kind(self, feature: Feature) -> bool:
        """Than most of its field's values have been."""
        usage = self.usage.get(feature)
        return usage is None or (feature.categorical and usage.values < self.numbers_or_dates(feature.field))

    # Reading rows

    def encode(self, batch: Batch, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """Rows of a batch in this vocabulary's columns. Features that it does not know are left out."""
        matrix = self.arrange(batch, rows)
        for source, table in self._tables.items():
            matrix[:, self.columns_from(source)] = table.tell(batch_column(batch, rows, source))
        return matrix

    def learn(
        self,
        batch: Batch,
        rows: NDArray[np.intp],
        targets: NDArray[np.float64],
        asked: InterleavedRequests | None = None,
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Take in a stretch of rows. `targets` are numbers, or the codes of classes.

        Returns the rows, and the `asked` rows if there are any, in this vocabulary's columns. Each is
        encoded as it would be at its own moment in the stretch. (It may also hold a feature that is
        admitted later in the stretch, which no tree can have used yet.)
        """
        batch, rows = self._observe(batch, rows, targets)
        matrix = self.arrange(batch, rows)
        asked_matrix = np.empty((0, len(self.features))) if asked is None else self.arrange(asked.batch, asked.rows)
        for source, table in self._tables.items():
            told = () if asked is None else (batch_column(asked.batch, asked.rows, source), asked.moments)
            columns = self.columns_from(source)
            matrix[:, columns], asked_matrix[:, columns] = table.learn(
                batch_column(batch, rows, source), targets, *told
            )
        return matrix, asked_matrix

    def arrange(self, batch: Batch, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """As `encode`, but with the tables' columns left empty."""
        given = batch.take(rows)
        shown = [
            n for n, feature in enumerate(batch.features) if feature in self.usage and not self.usage[feature].id_like
        ]
        columns = [self.columns[batch.features[position]] for position in shown]
        if len(shown) == len(batch.features) and columns == list(range(len(self.features))):
            return given
        matrix = np.full((len(given), len(self.features)), np.nan)
        matrix[:, columns] = given[:, shown]
        return matrix

    def _observe(self, batch: Batch, rows: NDArray[np.intp], targets: NDArray[np.float64]) -> Rows:
        """Returns the rows again, without the values whose features were not yet admitted when they came."""
        unused = _valueless(batch, rows, self.fields) if len(self.unused) < _MAX_UNUSED else []
        if new := [position for position, feature in enumerate(batch.features) if feature not in self.usage]:
            batch, rows = self._admit_new(batch, rows, new, unused)
        self.note_unused(unused)

        given = batch.take(rows)
        present = ~np.isnan(given)
        if present.all():
            width = len(batch.features)
            counts, after_lasts = [len(rows)] * width, [0] * width
        else:
            by_feature = present.T.copy()  # numpy reduces along rows many times faster
            counts = np.count_nonzero(by_feature, axis=1).tolist()
            after_lasts = by_feature[:, ::-1].argmax(axis=1).tolist()
        held = {feature: position for position, feature in enumerate(batch.features) if counts[position]}

        self.records += len(rows)
        unnamed = []
        for feature, position in held.items():
            if (usage := self.usage.get(feature)) is not None:
                usage.values += counts[position]
                usage.last_seen = self.records - after_lasts[position]
                if usage.relevance:
                    usage.relevance.add(given[:, position], targets, self.of_classes)
                if feature.categorical:
                    usage.remember(given[present[:, position], position])
                    if (
                        self._has_room_for_name(usage)
                        and not batch.category_names[feature].keys() <= usage.names.keys()
                    ):
                        unnamed += [(row, feature, code) for row, code in _first_rows(given[:, position])]
        for _, feature, code in sorted(unnamed):
            if (name := batch.category_names[feature].get(code)) is not None:
                self._name(self.usage[feature], code, name)
        return batch, rows

    def _admit_new(self, batch: Batch, rows: NDArray[np.intp], new: list[int], unused: list[Sighting]) -> Rows:
        """`new` are the positions of the batch's unknown features. Those that are refused are added to `unused`."""
        present = ~np.isnan(batch.take(rows)[:, new])
        firsts, held = present.argmax(axis=0), present.any(axis=0)
        if self.newcomers.is_wary(self.records + 1):  # a feature's second record then matters too
            hopeful = np.array([self._has_room_for(batch.features[position]) for position in new])
            present &= hopeful
            present[firsts[held], held] = True
            sighted_rows, sighted = present.nonzero()
        else:
            sighted_rows, sighted = firsts[held], np.flatnonzero(held)
        too_early = []
        for row, position in sorted(zip(sighted_rows.tolist(), np.take(new, sighted).tolist(), strict=True)):
            feature = batch.features[position]
            if feature not in self.usage and (reason := self._apply(feature, self.records + row + 1)) is not None:
                unused.append((row, feature.field, reason))
                too_early.append((row, position))
        if too_early := [(row, position) for row, position in too_early if batch.features[position] in self.usage]:
            matrix = batch.take(rows).copy()
            matrix[tuple(zip(*too_early, strict=True))] = np.nan
            return replace(batch, matrix=matrix), np.arange(len(rows))
        return batch, rows

    def _apply(self, feature: Feature, now: int) -> Unused | None:
        """Admit a feature, or say why not."""
        if not self._has_room_for(feature):
            return "no_room"
        earlier = self.newcomers.call(_key(feature), now)
        if not earlier.values and self.newcomers.is_wary(now):
            self.newcomers.put_back(_key(feature), 1, now)
            self.newcomers.beware(now)
            return "scarce"
        self.columns[feature] = len(self.features)
        self.features.append(feature)
        self.usage[feature] = Usage(**vars(earlier))
        self.fields.add(feature.field)
        self._feature_bytes += feature_cost(feature)
        return None

    def _has_room_for(self, *features: Feature) -> bool:
        needed = self._feature_bytes + self._table_room + sum(map(feature_cost, features))
        return len(self.features) + len(features) <= MAX_FIELDS and needed <= self.feature_room

    def _has_room_for_name(self, usage: Usage) -> bool:
        in_budget = self._detail_bytes + NAME_COST <= self.limit_bytes // 3
        return in_budget and not usage.id_like and len(usage.names) < MAX_NAMES_PER_FEATURE

    def _name(self, usage: Usage, code: float, name: str) -> None:
        if code not in usage.names and self._has_room_for_name(usage):
            usage.names[code] = name[:NAME_BYTES].encode()[:NAME_BYTES].decode(errors="ignore")
            self._detail_bytes += NAME_COST

    def note_unused(self, sightings: list[Sighting]) -> None:
        for _, name, reason in sorted(sightings):
            name = name[:_UNUSED_NAME_LENGTH]
            if len(self.unused) < _MAX_UNUSED and self.unused.get(name, "missing") == "missing":
                self.unused[name] = reason

    # Between stretches. Whatever changes `features` here changes the columns of the trees too.

    def may_need_sweep(self, batch: Batch) -> bool:
        """False only if no row of the batch can lead to a state in which `sweep` does anything."""
        return any(feature not in self.usage for feature in batch.features) or self._is_crowded()

    def sweep(self) -> None:
        """Forget a flood of junk without waiting for a review: it slows every record, and may keep real fields out."""
        if not self._is_crowded():
            return
        own, short = self._own_usage(), self._is_short_of_room()
        scarce = max(SCARCE, median_low(usage.values for usage in own.values())) if short else SCARCE
        junk = stopped(own, self.records, SWEEP_EVERY, scarce)
        staying = repeated(own) - repeated({feature: own[feature] for feature in junk})
        if len(junk) > (staying if short else max(_FLOOD, 4 * staying)):
            self._forget(junk)
            self._count_usable()

    def review(self, until_next: int) -> None:
        """Forget the features that have gone, and judge the categorical ones anew."""
        wary = self.newcomers.is_wary(self.records)
        if gone := gone_at_review(self._own_usage(), self.records, self._is_short_of_room(), wary):
            self._forget(gone)
        self.review_categories(until_next)
        if not self.newcomers.is_wary(self.records) and not self._is_short_of_room():
            self.unused = {name: why for name, why in self.unused.items() if why in ("missing", "array")}

    def review_categories(self, new_categories: int) -> None:
        """Hide ids and free text, and give tables to the features that deserve one, with room for more categories."""
        self._review_tables(new_categories)
        own = {feature: usage for feature, usage in self._own_usage().items() if feature.categorical}
        for feature, usage in own.items():
            usage.review(self.is_declared_categorical(feature))
        self._detail_bytes = sum(usage.detail_bytes for usage in self.usage.values())
        for feature in sorted(own, key=lambda feature: own[feature].id_like):  # likely ids come last
            if own[feature].many_valued:
                self.start_test(feature)
        self._count_usable()

    def start_test(self, feature: Feature) -> Relevance | None:
        """The feature's test of relevance, if there is room for one. Names, which are for display only, make way."""
        usage, room = self.usage[feature], self.limit_bytes // 3
        if usage.relevance is None:
            tests = RELEVANCE_BYTES * (1 + sum(other.relevance is not None for other in self.usage.values()))
            if tests > (room // 2 if usage.id_like else room):
                return None
            usage.relevance = Relevance()
            self._detail_bytes += RELEVANCE_BYTES
            while self._detail_bytes > room:
                max((other.names for other in self.usage.values()), key=len).popitem()
                self._detail_bytes -= NAME_COST
        return usage.relevance

    def columns_of(self, features: Iterable[Feature]) -> NDArray[np.intp]:
        return np.array([self.columns.get(feature, -1) for feature in features], np.intp)

    def columns_from(self, source: Feature) -> NDArray[np.intp]:
        """The columns that a feature's table gives."""
        return self.columns_of(table_features(source, self.of_classes))

    def _review_tables(self, new_categories: int) -> None:
        for source, usage in self._own_usage().items():
            given = table_features(source, self.of_classes)
            if usage.relevance is None or not usage.deserves_table():
                if usage.table is not None:
                    usage.table = None
                    self.replace_features({f: known for f, known in self.usage.items() if f not in given})
                continue
            sample = usage.relevance.sample
            if usage.table is None and self._has_room_for(*given):
                usage.table = TargetEncoding.starting_from(sample, self.of_classes)
                self.replace_features(self.usage | {feature: Usage() for feature in given})
            if usage.table is not None and self.of_classes:
                usual_class = self.usage[given[-1]]
                usual_class.many_valued = usual_class.relevant = len(np.unique(sample)) > MANY_VALUES
        if self._tables:
            share_room(list(self._tables.values()), self.room_for_tables, new_categories)
            self.replace_features(self.usage)

    def _own_usage(self) -> dict[Feature, Usage]:
        """Of the features that records hold, as opposed to those that tables give."""
        return {feature: usage for feature, usage in self.usage.items() if feature not in self.sources}

    def _is_short_of_room(self) -> bool:
        room = self.feature_room - self._table_room
        return len(self.features) > 0.9 * MAX_FIELDS or self._feature_bytes > max(0.75 * room, 0)

    def _is_crowded(self) -> bool:
        return self._is_short_of_room() or sum(usage.values <= SCARCE for usage in self.usage.values()) > _FLOOD

    def _forget(self, features: list[Feature]) -> None:
        gone = {feature: self.usage[feature] for feature in features}
        self.replace_features({f: usage for f, usage in self.usage.items() if self.sources.get(f, f) not in gone})
        self.newcomers.take_back([(_key(feature), usage) for feature, usage in gone.items()], len(self.usage))

    def _count_usable(self) -> None:
        self.reviewed_features = sum(not usage.id_like for usage in self.usage.values())


def batch_column(batch: Batch, rows: NDArray[np.intp], feature: Feature) -> NDArray[np.float64]:
    if feature not in batch.features:
        return np.full(len(rows), np.nan)
    return batch.matrix[:, batch.features.index(feature)][rows]


def feature_cost(feature: Feature) -> int:
    return 48 + len(feature.name.encode()) + len(feature.field.encode()) + 4 * RECENT_VALUES * feature.categorical


def _key(feature: Feature) -> str:
    return f"{feature.categorical:d}{feature.name}"


def _valueless(batch: Batch, rows: NDArray[np.intp], known: set[str]) -> list[Sighting]:
    """Fields that hold arrays, and new fields that are first seen empty."""
    found: list[Sighting] = [
        (int(held[rows].argmax()), name, "array") for name, held in batch.arrays.items() if held[rows].any()
    ]
    positions: dict[str, list[int]] = {name: [] for name in batch.fields if name not in known}
    for position, feature in enumerate(batch.features):
        if feature.field in positions:
            positions[feature.field].append(position)
    for name, own in positions.items():
        mentioned = batch.mentions(name)[rows]
        first = int(mentioned.argmax())
        if mentioned[first] and np.isnan(batch.matrix[rows[first], own]).all():
            found.append((first, name, "missing"))
    return found


def _first_rows(codes: NDArray[np.float64]) -> Iterator[tuple[int, float]]:
    """Each distinct code, with the row where it first comes."""
    distinct, rows = np.unique(codes, return_index=True)
    there = ~np.isnan(distinct)
    return zip(rows[there].tolist(), distinct[there].tolist(), strict=True)
