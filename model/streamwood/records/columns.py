"""One field's values, across a batch, become arrays. The rules run once per distinct value, not once per record."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.records import values as rules
from streamwood.records.selection import Kind
from streamwood.records.values import Unusable

Values = Sequence[Any] | NDArray[Any]

_NUMBERS = frozenset({float, int, bool, type(None)})
_HASHABLE = _NUMBERS | {str}
_LONGEST_CACHED = 64  # characters: the cache must not hold on to free text


class Feature(NamedTuple):
    """A column of numbers. A field gives one; or several, if it holds dates or both kinds of value."""

    name: str
    categorical: bool
    field: str


@dataclass
class Columns:
    """What the fields read so far have given."""

    numbers: dict[Feature, NDArray[np.float64]] = field(default_factory=dict)  # NaN where missing
    category_names: dict[Feature, dict[float, str]] = field(default_factory=dict)
    arrays: dict[str, NDArray[np.bool_]] = field(default_factory=dict)  # by field: the rows that hold an array

    def read(self, name: str, values: Values, kind: Kind, missing: tuple[str, ...]) -> None:
        if kind != "categorical" and (numbers := as_numbers(values, missing)) is not None:
            self.numbers[Feature(name, False, name)] = numbers
            return
        uniques, index = distinct(values)
        by_feature: dict[Feature, list[float]] = {}
        arrays = []
        for position, value in enumerate(uniques):
            cached = type(value) is str and len(value) <= _LONGEST_CACHED
            parts = (_cached_parts if cached else _parts)(name, value, kind, missing)
            if parts is None:
                arrays.append(position)
            for feature, number, category in parts or ():
                if feature not in by_feature:
                    by_feature[feature] = [math.nan] * len(uniques)
                by_feature[feature][position] = number
                if feature.categorical:
                    self.category_names.setdefault(feature, {})[number] = category
        self.numbers.update({feature: np.array(column)[index] for feature, column in by_feature.items()})
        if arrays:
            self.arrays[name] = np.isin(index, arrays)


def as_numbers(values: Values, missing: tuple[str, ...]) -> NDArray[np.float64] | None:
    """The column at once, if it holds nothing but numbers and nulls."""
    typed = isinstance(values, np.ndarray) and values.dtype.kind in "fiub"
    if typed or _NUMBERS.issuperset(map(type, values)):
        with suppress(OverflowError):
            return cleaned(np.asarray(values, dtype=np.float64), missing)
    return None


def cleaned(numbers: NDArray[np.float64], missing: tuple[str, ...]) -> NDArray[np.float64]:
    """A copy with NaN for whatever counts as missing."""
    numbers = np.add(numbers, 0.0, order="C")  # -0.0 becomes 0.0
    numbers[np.isinf(numbers)] = np.nan
    if codes := _missing_numbers(missing):
        numbers[np.isin(numbers, codes)] = np.nan
    return numbers


def distinct(values: Values) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct values, and each row's index among them."""
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        uniques, index = np.unique(values, return_inverse=True)
        return list(uniques), index
    types = set(map(type, values))
    if not types <= _HASHABLE or len(types & {bool, int, float}) > 1:  # to a dict, True, 1 and 1.0 are one key
        return list(values), np.arange(len(values))
    positions = {value: position for position, value in enumerate(dict.fromkeys(values))}
    return list(positions), np.fromiter(map(positions.__getitem__, values), np.intp, len(values))


def read_scalar(value: object, missing: tuple[str, ...]) -> rules.Scalar | Unusable:
    """`values.scalar`, with numeric spellings of missing, such as -200, matched by value."""
    scalar = rules.scalar(value, missing)
    if isinstance(scalar, Unusable) or not (codes := _missing_numbers(missing)):
        return scalar
    return Unusable.MISSING if rules.plain_number(scalar) in codes else scalar


@lru_cache(maxsize=16)
def _missing_numbers(missing: tuple[str, ...]) -> list[float]:
    return [number for number in map(rules.plain_number, missing) if number is not None]


def _parts(name: str, value: object, kind: Kind, missing: tuple[str, ...]) -> list[tuple[Feature, float, str]] | None:
    """The (feature, number, category name) that one value gives; None for an array."""
    scalar = read_scalar(value, missing)
    if isinstance(scalar, Unusable):
        return None if scalar is Unusable.ARRAY else []
    if kind != "categorical":
        number = rules.forced_number(scalar) if kind == "numeric" else rules.plain_number(scalar)
        if number is not None and math.isfinite(number):
            return [(Feature(name, False, name), number + 0.0, "")]
        if number is not None or kind == "numeric":
            return []
        if calendar := rules.calendar_parts(scalar):
            return [(Feature(f"{name}.{part}", False, name), float(number), "") for part, number in calendar.items()]
    category, _ = rules.canonical(scalar)
    return [(Feature(name, True, name), rules.category_code(category), category)]


_cached_parts = lru_cache(maxsize=8192)(_parts)
