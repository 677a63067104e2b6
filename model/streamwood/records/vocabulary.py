"""The features that a model has met: which column each one has, and what is known about its values.

Whatever is admitted is admitted in the order of the records, so batch sizes leave no trace.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from streamwood.records.batch import Batch
from streamwood.records.features import Feature
from streamwood.records.limits import MAX_FIELDS
from streamwood.records.relevance import CELLS, Relevance

RECENT_VALUES = 128  # of a categorical feature, kept to tell ids and free text from categories
NAME_BYTES = 48  # of a category's name, which is kept for display only
STALE_AFTER = 50_000  # records without a feature or class, after which it may give way to a new one
_MANY_VALUES = 32  # distinct ones among the recent
_NAME_COST = NAME_BYTES + 12
_RELEVANCE_COST = 4 * CELLS + 32
_MAX_NAMES_PER_FEATURE = 1_000
_MAX_UNUSED = 50
_UNUSED_NAME_LENGTH = 64

Unused = Literal["missing", "array", "no_room"]  # why a field gave no feature
Sighting = tuple[int, str, Unused]  # the first row, the field, and why


@dataclass
class Usage:
    """What one feature has held."""

    values: int = 0
    last_seen: int = 0  # in records learned
    id_like: bool = False  # hidden from the trees, as of the last review
    many_valued: bool = False  # too many categories to split off one at a time, as of the last review
    relevant: bool = False  # many-valued and related to the target, as of the last review
    recent: bytes = b""  # the last category codes, as little-endian uint32
    names: dict[float, str] = field(default_factory=dict)  # category code -> name
    relevance: Relevance | None = None  # while it is many-valued

    @property
    def detail_bytes(self) -> int:
        return len(self.names) * _NAME_COST + (self.relevance is not None) * _RELEVANCE_COST

    def remember(self, codes: NDArray[np.float64]) -> None:
        newest = codes[-RECENT_VALUES:].astype(np.int64).astype("<u4")
        self.recent = (self.recent + newest.tobytes())[-4 * RECENT_VALUES :]

    def recent_variety(self) -> int:
        """How many of the recent values differ; 0 until there are enough to tell."""
        return len(np.unique(np.frombuffer(self.recent, "<u4"))) if len(self.recent) == 4 * RECENT_VALUES else 0

    def hardly_repeats(self) -> bool:
        return self.recent_variety() >= RECENT_VALUES - 2


class Vocabulary:
    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes  # two thirds for features, a third for details of their categories
        self.records = 0
        self.reviewed_features = 0  # usable ones at the last review; sets how many a leaf considers
        self.unused: dict[str, Unused] = {}  # by field
        self.replace_features({})

    def replace_features(self, usage: dict[Feature, Usage]) -> None:
        self.usage = usage
        self.features = list(usage)
        self.columns = {feature: column for column, feature in enumerate(usage)}
        self._fields = {feature.field for feature in usage}
        self._feature_bytes = sum(map(_cost, usage))
        self._detail_bytes = sum(known.detail_bytes for known in usage.values())

    @property
    def size_bytes(self) -> int:
        return self._feature_bytes + self._detail_bytes

    @property
    def categorical(self) -> NDArray[np.bool_]:
        return np.array([feature.categorical for feature in self.features], np.bool_)

    @property
    def split_by_equality(self) -> NDArray[np.bool_]:
        """Many categories are split by the order of their codes instead, which halves them at each level."""
        return np.array([f.categorical and not usage.many_valued for f, usage in self.usage.items()], np.bool_)

    @property
    def relevant(self) -> tuple[int, ...]:
        """The columns of the many-valued features that are related to the target."""
        return tuple(column for column, usage in enumerate(self.usage.values()) if usage.relevant)

    def categories_up_to(self, column: int, code: float) -> list[str]:
        """Those that such a split sends left, as far as their names are kept."""
        return sorted(name for own, name in self.usage[self.features[column]].names.items() if own <= code)

    def category_name(self, column: int, code: float) -> str:
        """A category's name, or its hash if there was no room to keep the name."""
        return self.usage[self.features[column]].names.get(code, f"#{int(code):012x}")

    def encode(self, batch: Batch, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """Rows of a batch in this vocabulary's columns. Features that it does not know are left out."""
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

    def observe(self, batch: Batch, rows: NDArray[np.intp], targets: NDArray[np.float64]) -> None:
        """Take in rows that are about to be learned."""
        given = batch.take(rows)
        present = ~np.isnan(given)
        if present.all():
            width = len(batch.features)
            counts, firsts, after_lasts = [len(rows)] * width, [0] * width, [0] * width
        else:
            by_feature = present.T.copy()  # numpy reduces along rows many times faster
            counts, firsts = np.count_nonzero(by_feature, axis=1).tolist(), by_feature.argmax(axis=1).tolist()
            after_lasts = by_feature[:, ::-1].argmax(axis=1).tolist()
        held = {feature: position for position, feature in enumerate(batch.features) if counts[position]}

        unused = _valueless(batch, rows, present, self._fields) if len(self.unused) < _MAX_UNUSED else []
        for first, feature in sorted((firsts[held[feature]], feature) for feature in held.keys() - self.usage.keys()):
            if not self._admit(feature):
                unused.append((first, feature.field, "no_room"))
        self._note_unused(unused)

        self.records += len(rows)
        unnamed = []
        for feature, position in held.items():
            if (usage := self.usage.get(feature)) is not None:
                usage.values += counts[position]
                usage.last_seen = self.records - after_lasts[position]
                if usage.relevance:
                    usage.relevance.add(given[:, position], targets)
                if feature.categorical:
                    usage.remember(given[present[:, position], position])
                    if (
                        self._has_room_for_name(usage)
                        and not batch.category_names[feature].keys() <= usage.names.keys()
                    ):
                        unnamed += [(row, feature, code) for row, code in _first_rows(given[:, position])]
        for _, feature, code in sorted(unnamed):
            self._name(self.usage[feature], code, batch.category_names[feature][code])

    def review_categories(self) -> None:
        """Keep ids and free text from the trees, and show again the features that have begun to repeat."""
        for usage in self.usage.values():
            self._detail_bytes -= usage.detail_bytes
            usage.id_like, usage.many_valued = usage.hardly_repeats(), usage.recent_variety() > _MANY_VALUES
            if usage.id_like:
                usage.names.clear()
            if usage.id_like or not usage.many_valued:
                usage.relevance = None
            elif self._detail_bytes + usage.detail_bytes + _RELEVANCE_COST <= self.limit_bytes // 3:
                usage.relevance = usage.relevance or Relevance()
            usage.relevant = usage.relevance is not None and usage.relevance.review()
            self._detail_bytes += usage.detail_bytes
        self.reviewed_features = sum(not usage.id_like for usage in self.usage.values())

    def retire_stale(self) -> NDArray[np.intp] | None:
        """Only when room is short. If any were retired, returns each old column's new one, or -1."""
        before = self.features
        if len(before) > 0.9 * MAX_FIELDS or self._feature_bytes > self.limit_bytes // 2:
            self.replace_features(
                {
                    feature: usage
                    for feature, usage in self.usage.items()
                    if self.records - usage.last_seen < STALE_AFTER
                }
            )
        return None if len(self.features) == len(before) else self.columns_of(before)

    def columns_of(self, features: Iterable[Feature]) -> NDArray[np.intp]:
        return np.array([self.columns.get(feature, -1) for feature in features], np.intp)

    def _admit(self, feature: Feature) -> bool:
        if len(self.features) >= MAX_FIELDS or self._feature_bytes + _cost(feature) > self.limit_bytes * 2 // 3:
            return False
        self.columns[feature] = len(self.features)
        self.features.append(feature)
        self.usage[feature] = Usage()
        self._fields.add(feature.field)
        self._feature_bytes += _cost(feature)
        return True

    def _has_room_for_name(self, usage: Usage) -> bool:
        in_budget = self._detail_bytes + _NAME_COST <= self.limit_bytes // 3
        return in_budget and not usage.id_like and len(usage.names) < _MAX_NAMES_PER_FEATURE

    def _name(self, usage: Usage, code: float, name: str) -> None:
        if code not in usage.names and self._has_room_for_name(usage):
            usage.names[code] = name[:NAME_BYTES].encode()[:NAME_BYTES].decode(errors="ignore")
            self._detail_bytes += _NAME_COST

    def _note_unused(self, sightings: list[Sighting]) -> None:
        for _, name, reason in sorted(sightings):
            name = name[:_UNUSED_NAME_LENGTH]
            if len(self.unused) < _MAX_UNUSED and self.unused.get(name, "missing") == "missing":
                self.unused[name] = reason


def _valueless(batch: Batch, rows: NDArray[np.intp], present: NDArray[np.bool_], known: set[str]) -> list[Sighting]:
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
        if mentioned[first] and not present[first, own].any():
            found.append((first, name, "missing"))
    return found


def _first_rows(codes: NDArray[np.float64]) -> Iterator[tuple[int, float]]:
    """Each distinct code, with the row where it first comes."""
    distinct, rows = np.unique(codes, return_index=True)
    there = ~np.isnan(distinct)
    return zip(rows[there].tolist(), distinct[there].tolist(), strict=True)


def _cost(feature: Feature) -> int:
    return 40 + len(feature.name.encode()) + len(feature.field.encode()) + 4 * RECENT_VALUES * feature.categorical
