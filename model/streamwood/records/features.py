"""One field's values, across a batch, become arrays. The rules run once per distinct value, not once per record."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.records.columns import Values
from streamwood.records.notation import Stamp
from streamwood.records.rules import RecordRules
from streamwood.records.selection import Kind
from streamwood.records.values import Scalar, Unusable

_NUMBERS = frozenset({float, int, bool, type(None)})
_HASHABLE = _NUMBERS | {str}
_FLOAT = np.dtype(np.float64)
_LONGEST_CACHED = 64  # characters: the cache must not hold on to free text
STAMPS = np.dtype([("time", "datetime64[s]"), ("number", "f8")])  # a whole column of `Stamp`s


class Reading(NamedTuple):
    """All that decides what a value means."""

    rules: RecordRules
    missing: tuple[str, ...]

    @property
    def missing_keys(self) -> tuple[str, ...]:
        """The spellings of a missing id or entity."""
        return self.missing + self.rules.no_names


class Feature(NamedTuple):
    """A column of numbers. A field gives one; or several, if it holds dates or both kinds of value."""

    name: str
    categorical: bool
    field: str


_feature = lru_cache(maxsize=8192)(Feature)  # finding one is quicker than making it


@dataclass
class Features:
    """What a batch's fields have given."""

    numbers: dict[Feature, NDArray[np.float64]] = field(default_factory=dict)  # NaN where missing
    category_names: dict[Feature, dict[float, str]] = field(default_factory=dict)
    arrays: dict[str, NDArray[np.bool_]] = field(default_factory=dict)  # by field: the rows that hold an array
    unread: dict[str, NDArray[np.bool_]] = field(default_factory=dict)  # by field set as numeric: those with no number

    @classmethod
    def of(cls, columns: Mapping[str, Values], kinds: Mapping[str, Kind], reading: Reading) -> "Features":
        """From the fields that `kinds` names."""
        found, numeric = cls(), {}
        for name, kind in kinds.items():
            if kind != "categorical" and (numbers := as_floats(columns[name])) is not None:
                numeric[_feature(name, False, name)] = numbers
            elif kind == "any" and (calendar := _calendar(columns[name])) is not None:
                found.numbers.update({_feature(name + part, False, name): own for part, own in calendar.items()})
            else:
                found._read(name, columns[name], kind, reading)
        if numeric:  # in one go, since a call into numpy costs more than a short column does
            found.numbers.update(zip(numeric, _clean(np.array(list(numeric.values())), reading), strict=True))
        for name in reading.rules.index_names.intersection(kinds):
            if kinds[name] == "any":
                found.numbers.pop(_feature(name, False, name), None)
        return found

    def in_order(self, reading: Reading) -> list[Feature]:
        return (
            list(_sorted_without_case(tuple(self.numbers)))
            if reading.rules.sorts_without_case
            else sorted(self.numbers)
        )

    def _read(self, name: str, values: Values, kind: Kind, reading: Reading) -> None:
        uniques, index = distinct(values)
        by_feature: dict[Feature, list[float]] = {}
        arrays, unread = [], []
        for position, value in enumerate(uniques):
            parts = parts_of(name, value, kind, reading)
            if parts is None:
                arrays.append(position)
            elif not parts and kind == "numeric" and read_scalar(value, reading) is not Unusable.MISSING:
                unread.append(position)
            for feature, number, category in parts or ():
                if feature not in by_feature:
                    by_feature[feature] = [math.nan] * len(uniques)
                by_feature[feature][position] = number
                if feature.categorical:
                    self.category_names.setdefault(feature, {})[number] = category
        self.numbers.update({feature: np.array(column)[index] for feature, column in by_feature.items()})
        if arrays:
            self.arrays[name] = np.isin(index, arrays)
        if unread:
            self.unread[name] = np.isin(index, unread)


@lru_cache(maxsize=8)  # one batch usually has the same features as the last
def _sorted_without_case(features: tuple[Feature, ...]) -> list[Feature]:
    return sorted(features, key=lambda feature: (feature.name.casefold(), feature))


def as_numbers(values: Values, reading: Reading) -> NDArray[np.float64] | None:
    """The column at once, if it holds nothing but numbers and nulls."""
    numbers = as_floats(values)
    return None if numbers is None else _clean(numbers.copy(), reading)


def distinct(values: Values) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct values, and each row's index among them."""
    if len(values) == 1:
        return list(values), np.zeros(1, np.intp)
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        uniques, index = np.unique(values, return_inverse=True)
        return list(uniques), index
    types = set(map(type, values))
    if not types <= _HASHABLE or len(types & {bool, int, float}) > 1:  # to a dict, True, 1 and 1.0 are one key
        return list(values), np.arange(len(values))
    positions = {value: position for position, value in enumerate(dict.fromkeys(values))}
    return list(positions), np.fromiter(map(positions.__getitem__, values), np.intp, len(values))


def read_scalar(value: object, reading: Reading) -> Scalar | Unusable:
    """The rules' scalar, with numeric spellings of missing, such as -200, matched by value."""
    scalar = reading.rules.scalar(value, reading.missing)
    if isinstance(scalar, Unusable) or not (codes := missing_numbers(reading)):
        return scalar
    return Unusable.MISSING if reading.rules.plain_number(scalar) in codes else scalar


def as_floats(values: Values) -> NDArray[np.float64] | None:
    if type(values) is np.ndarray and values.dtype is _FLOAT:
        return values
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return values.astype(np.float64, copy=False)
    if _NUMBERS.issuperset(map(type, values)):
        with suppress(OverflowError):
            return np.asarray(values, dtype=np.float64)
    return None


def _calendar(values: Values) -> dict[str, NDArray[np.float64]] | None:
    """What the rules' `calendar_parts` gives, for a whole column of numpy's times; by the ends of the names."""
    if isinstance(values, np.ndarray) and values.dtype == STAMPS:
        return (_calendar(values["time"]) or {}) | {"": values["number"]}
    if not isinstance(values, np.ndarray) or values.dtype.kind != "M":
        return None
    minutes, days, months, years = (values.astype(f"datetime64[{unit}]") for unit in "mDMY")
    known = ~np.isnat(values)
    if (
        not known.any()
        or not 1 <= 1970 + years[known].min().astype(int) <= 1970 + years[known].max().astype(int) <= 9999
    ):
        return None
    hour, minute = np.divmod((minutes - days).astype(np.int64), 60)
    parts = {
        "year": years.astype(np.int64) + 1970,
        "month": months.astype(np.int64) % 12 + 1,
        "day": (days - months).astype(np.int64) + 1,
        "weekday": (days.astype(np.int64) + 3) % 7,
        "hour": hour + minute / 60,
    }
    return {f".{part}": np.where(known, numbers, np.nan) for part, numbers in parts.items()}


def _clean(numbers: NDArray[np.float64], reading: Reading) -> NDArray[np.float64]:
    """In place: NaN for whatever counts as missing."""
    numbers += 0.0  # -0.0 becomes 0.0
    numbers[np.isinf(numbers)] = np.nan
    if codes := missing_numbers(reading):
        numbers[np.isin(numbers, codes)] = np.nan
    return numbers


@lru_cache(maxsize=16)
def missing_numbers(reading: Reading) -> list[float]:
    return [number for number in map(reading.rules.plain_number, reading.missing) if number is not None]


def parts_of(name: str, value: object, kind: Kind, reading: Reading) -> list[tuple[Feature, float, str]] | None:
    """The (feature, number, category name) that one value gives; None for an array."""
    cached = type(value) is str and len(value) <= _LONGEST_CACHED
    return (_cached_parts if cached else _parts)(name, value, kind, reading)


def _parts(name: str, value: object, kind: Kind, reading: Reading) -> list[tuple[Feature, float, str]] | None:
    scalar, rules = read_scalar(value, reading), reading.rules
    if isinstance(scalar, Unusable):
        return None if scalar is Unusable.ARRAY else []
    if kind != "categorical":
        number = rules.forced_number(scalar) if kind == "numeric" else rules.plain_number(scalar)
        if number is not None and math.isfinite(number):
            return [(_feature(name, False, name), number + 0.0, "")]
        if number is not None or kind == "numeric":
            return []
        if calendar := rules.calendar_parts(scalar):
            parts = [(_feature(f"{name}.{part}", False, name), float(number), "") for part, number in calendar.items()]
            return [*parts, (_feature(name, False, name), scalar.number, "")] if isinstance(scalar, Stamp) else parts
    category, _ = rules.canonical(scalar)
    return [(_feature(name, True, name), rules.code(category), category)]


_cached_parts = lru_cache(maxsize=8192)(_parts)
