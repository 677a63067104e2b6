"""What the fields of a source, an array's items or an event hold: numbers, dates, categories or text.

Each value speaks for itself, and fields are admitted in the order of the rows, so batch sizes leave no trace.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import date
from functools import lru_cache
from hashlib import blake2b
from itertools import chain, islice, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from streamwood.events.arrays import Numbers, Reals, Records
from streamwood.events.times import moment_of
from streamwood.records.columns import Columns, Values
from streamwood.records.features import STAMPS, Reading, as_numbers, distinct, read_scalar
from streamwood.records.local_dates import evident_date
from streamwood.records.notation import Notation, Stamp
from streamwood.records.notations import Notations
from streamwood.records.selection import Kind
from streamwood.records.values import Unusable, hash_text, iso_moment
from streamwood.records.values_3 import is_placeholder

Holds = Literal["number", "date", "category", "length", "words"]
Room = Mapping[Holds, int]

MOST_CHARACTERS = 10_000  # of a text, that words are taken from
_LEAST_WORDS = 3  # in some value of a field, for that field to be text
_MOST_NAMES, _LONGEST_NAME = 256, 128  # of one field's categories. The others go by their hashes
_MOST_LEFT_OUT = 8
_MOST_TAGS = 64  # of an array in a table's row, or in an item
_LONGEST_CACHED = 64
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{1,2}|\w+|[^\w\s]")  # some scripts have no spaces


class FieldPart(Struct, frozen=True, array_like=True):
    """One thing that a field gives."""

    field: str
    holds: Holds
    name: str  # the field's own, for the first of its number and its category


class _Value(NamedTuple):
    number: float = math.nan
    date: float = math.nan  # in milliseconds since 1970
    category: float = math.nan
    length: float = math.nan
    text: str = ""
    is_prose: bool = False
    is_placeholder: bool = False


class Fields(Struct):
    parts: list[FieldPart] = []
    names: dict[str, dict[int, str]] = {}  # of each field's categories, by their codes
    notations: dict[str, Notation] = {}
    left_out: list[str] = []

    def read(
        self, columns: Columns, kinds: Mapping[str, Kind], reading: Reading, room: Room, words: int, learning: bool
    ) -> dict[FieldPart, Records]:
        """In the order in which they were admitted. So many `words` of a text are kept, as hashes with 0 for none."""
        rows = np.arange(columns.size) if learning else None
        plain = Notations(self.notations).rewritten(columns.values, kinds, reading, rows)
        known, found = {(part.field, part.holds): part for part in self.parts}, {}
        full = {holds for holds, count in Counter(part.holds for part in self.parts).items() if count >= room[holds]}
        for name, kind in kinds.items():
            field = _Field(plain[name], kind, reading)
            for holds in room:
                is_known = (name, holds) in known
                if is_known or (learning and (holds not in full or len(self.left_out) < _MOST_LEFT_OUT)):
                    first, values = field.part(holds, is_known, words)
                    if values is not None:
                        found[name, holds] = first, values, field
        for _, name, holds in sorted((own[0], *key) for key, own in found.items() if key not in known):
            self._admit(name, holds, room)
        read = {}
        for part in self.parts:
            if (part.field, part.holds) in found:
                first, read[part], field = found[part.field, part.holds]
                if learning and part.holds == "category":
                    self._note_names(part.field, field.categories_from(first))
        return read

    def named(self, field: str, codes: Reals) -> list[str | None]:
        names = self.names.get(field, {})
        return [None if code != code else names.get(int(code)) or hash_text(code) for code in codes.tolist()]

    def without_names(self) -> "Fields":
        """They may be people's. A forest reads a category's hash as it does its name."""
        return Fields(self.parts, {}, self.notations, self.left_out)

    def _admit(self, field: str, holds: Holds, room: Room) -> None:
        if sum(part.holds == holds for part in self.parts) < room[holds]:
            is_plain = holds in ("number", "category") and not any(part.name == field for part in self.parts)
            self.parts.append(FieldPart(field, holds, field if is_plain else f"{field}.{_ENDINGS.get(holds, holds)}"))
        elif holds not in ("length", "words") and field not in self.left_out and len(self.left_out) < _MOST_LEFT_OUT:
            self.left_out.append(field)

    def _note_names(self, field: str, categories: Iterator[_Value]) -> None:
        names = self.names.setdefault(field, {})
        for value in categories:
            if len(names) >= _MOST_NAMES:
                return
            if len(value.text) <= _LONGEST_NAME:
                names[int(value.category)] = value.text


_ENDINGS = {"date": "days_before"}


class _Field:
    """One field's values in one batch."""

    def __init__(self, values: Values, kind: Kind, reading: Reading) -> None:
        self._whole = _whole_columns(values, kind, reading)
        self._values: list[_Value] = []
        self._index: Numbers = np.zeros(0, np.int64)
        if self._whole is None:
            uniques, self._index = distinct(list(values))
            self._values = [(_cached_value if _is_short(each) else _value)(each, kind, reading) for each in uniques]

    def part(self, holds: Holds, is_known: bool, words: int) -> tuple[int, Records | None]:
        """With the row from which the field holds that; None if it does not here."""
        if self._whole is not None:
            values = self._whole.get(holds)
            held = np.zeros(0, np.bool_) if values is None else ~np.isnan(values)
            return (int(held.argmax()), values) if held.any() else (0, None)
        shown = next((place for place, value in enumerate(self._values) if _shows(value, holds)), None)
        if shown is None and not is_known:
            return 0, None
        first = 0 if is_known else int((self._index == shown).argmax())
        if holds == "words":
            table = np.zeros((len(self._values), words), np.uint32)
            for place, value in enumerate(self._values):
                own = _words_of(value.text, words)
                table[place, : len(own)] = own
        else:
            table = np.array([getattr(value, holds) for value in self._values], np.float64)
        by_row = table[self._index]
        by_row[:first] = 0 if holds == "words" else np.nan
        return first, by_row

    def categories_from(self, row: int) -> Iterator[_Value]:
        values = map(self._values.__getitem__, dict.fromkeys(self._index[row:].tolist()))
        return (value for value in values if not math.isnan(value.category))


def _shows(value: _Value, holds: Holds) -> bool:
    """`NA` is a category only in a field that has shown others. A length alone is that of an array."""
    if holds == "words" or (holds == "length" and value.text):
        return value.is_prose
    return not value.is_placeholder and not math.isnan(getattr(value, holds))


def _whole_columns(values: Values, kind: Kind, reading: Reading) -> dict[Holds, Reals] | None:
    if kind == "categorical":
        return None
    if (numbers := as_numbers(values, reading)) is not None:
        return {"number": numbers}
    if isinstance(values, np.ndarray) and values.dtype == STAMPS:
        return {"date": _milliseconds(values["time"]), "number": values["number"].copy()}
    return {"date": _milliseconds(values)} if isinstance(values, np.ndarray) and values.dtype.kind == "M" else None


def _milliseconds(times: Records) -> Reals:
    return np.where(np.isnat(times), np.nan, times.astype("datetime64[ms]").astype(np.int64))


def _is_short(value: object) -> bool:
    return type(value) is str and len(value) <= _LONGEST_CACHED


def _value(value: Any, kind: Kind, reading: Reading) -> _Value:
    scalar, rules = read_scalar(value, reading), reading.rules
    if isinstance(scalar, Unusable):
        is_array = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
        if not is_array:
            return _Value()
        tags = " ".join(item for item in value[:_MOST_TAGS] if isinstance(item, str))
        return _Value(length=len(value), text=tags, is_prose=bool(tags))  # their words tell what they are
    if kind != "categorical":
        number = rules.forced_number(scalar) if kind == "numeric" else rules.plain_number(scalar)
        if number is not None or kind == "numeric":
            return _Value(number + 0.0) if number is not None and math.isfinite(number) else _Value()
        day = iso_moment(scalar) or evident_date(scalar) if isinstance(scalar, str) else scalar
        if isinstance(day, date):
            return _Value(day.number if isinstance(day, Stamp) else math.nan, moment_of(day)[0])
    text = rules.canonical(scalar)[0]
    is_prose = kind == "any" and sum(map(str.isalpha, _WORD.findall(text, 0, MOST_CHARACTERS))) >= _LEAST_WORDS
    lacks = kind == "any" and is_placeholder(text)
    return _Value(math.nan, math.nan, rules.code(text), len(text), text, is_prose, lacks)


_cached_value = lru_cache(maxsize=1 << 14)(_value)


def _words_of(text: str, most: int) -> list[int]:
    """Its words and marks, and then each beside the next."""
    words = _WORD.findall(text[:MOST_CHARACTERS].casefold())
    both = chain(words, map(" ".join, pairwise(["", *words[:most]])))
    return list(map(_word_hash, islice(dict.fromkeys(both), most)))


@lru_cache(maxsize=1 << 15)
def _word_hash(word: str) -> int:
    return int.from_bytes(blake2b(word.encode(), digest_size=4).digest(), "little") or 1
