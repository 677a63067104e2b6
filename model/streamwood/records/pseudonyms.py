"""Entities' ids are written as pseudonyms: the hashes that a model goes by, and no more.

A pseudonym is read exactly as its id is, as a category and as a key. Whoever knows an id can work out its pseudonym.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple, Self

import msgspec

from streamwood.errors import RecordError
from streamwood.records.columns import Columns, Values
from streamwood.records.features import Reading, distinct, read_scalar
from streamwood.records.keys import NO_KEY, SOURCE_KEY, read_key
from streamwood.records.values import Unusable, is_pseudonym
from streamwood.records.wire import decode_all, encode_json, encode_messagepack, is_messagepack


class Pseudonym(NamedTuple):
    code: int  # as a category
    entity_key: int
    source_key: int  # in a table or a stream

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(int(text[1:13], 16), int(text[13:29], 16), int(text[29:], 16))

    def __str__(self) -> str:
        return f"#{self.code:012x}{self.entity_key:016x}{self.source_key:016x}"


def pseudonym_of(value: object, kind: int, reading: Reading, as_spelt: bool) -> object:
    """`kind` is that of the entity's keys. A value that names nobody stays as it is."""
    if (key := read_key(value, reading.missing_keys, kind, as_spelt)) == NO_KEY or is_pseudonym(value):
        return value
    scalar = read_scalar(value, reading)
    code = 0 if isinstance(scalar, Unusable) else int(reading.rules.code(reading.rules.canonical(scalar)[0]))
    return str(Pseudonym(code, key, read_key(value, reading.missing_keys, SOURCE_KEY, as_spelt)))


class Pseudonyms:
    """For some fields, each with its kind of key. They may be nested, or inside an array."""

    def __init__(self, kinds: Mapping[str, int], reading: Reading, as_spelt: bool) -> None:
        self._kinds, self._reading, self._as_spelt = kinds, reading, as_spelt
        self._remembered = lru_cache(1 << 16)(self._made)
        self._steps: dict[str, dict[str, str]] = defaultdict(dict)  # by an object's name: the keys that lead to one
        for name in kinds:
            parts = name.split(".")
            for start, stop in combinations(range(len(parts) + 1), 2):
                self._steps[".".join(parts[:start])][".".join(parts[start:stop])] = ".".join(parts[:stop])

    def in_columns(self, columns: Columns) -> Columns:
        names = self._steps[""].keys() & columns.values.keys()
        hidden = {name: self._in_column(name, columns.values[name]) for name in names}
        return replace(columns, values=columns.values | hidden) if hidden else columns

    def in_record(self, record: Any, name: str = "") -> Any:
        """A copy."""
        hidden = dict(record)
        for key, inner in self._steps.get(name, {}).items():
            if key in hidden:
                hidden[key] = self._in_value(hidden[key], inner)
        return hidden

    def in_payloads(self, payloads: Sequence[bytes | None]) -> list[bytes | None]:
        """Each in its own encoding. One that cannot be written again is left empty."""
        if not self._kinds:
            return list(payloads)
        return list(map(self._in_payload, payloads, decode_all(payloads)[0]))

    def _in_payload(self, payload: bytes | None, record: object) -> bytes | None:
        if type(record) is not dict:
            return payload and None
        try:
            return (encode_messagepack if is_messagepack(payload) else encode_json)(self.in_record(record))
        except (RecordError, TypeError, ValueError, OverflowError, RecursionError):
            return b""

    def _in_column(self, name: str, values: Values) -> Values:
        uniques, index = distinct(values)
        return list(map([self._in_value(value, name) for value in uniques].__getitem__, index.tolist()))

    def _in_value(self, value: object, name: str) -> object:
        if type(value) is str and value[:1] == "[":  # an array as its JSON text
            with suppress(ValueError, RecursionError):
                return encode_json(self._in_value(msgspec.json.decode(value), name)).decode()
        if type(value) is list or type(value) is tuple:
            return [self._in_item(item, name) for item in value]
        return self._in_item(value, name)

    def _in_item(self, value: object, name: str) -> object:
        if isinstance(value, dict):
            return self.in_record(value, name)
        if name not in self._kinds:
            return value
        return (self._remembered if type(value) is str or type(value) is int else self._made)(value, name)

    def _made(self, value: object, name: str) -> object:
        return pseudonym_of(value, self._kinds[name], self._reading, self._as_spelt)


class Erasure(msgspec.Struct, frozen=True, array_like=True):
    """An entity that is to be forgotten."""

    field: str
    pseudonym: str
    at_ms: int  # when that was asked for

    def __post_init__(self) -> None:
        if not is_pseudonym(self.pseudonym):
            raise ValueError("that is no pseudonym")

    @property
    def hashes(self) -> Pseudonym:
        return Pseudonym.parse(self.pseudonym)
