"""Flatten many records at once. Each field is lifted out of all of them in one pass, which runs in C.

`flatten` says what the result must be. It also takes over wherever a record may have to be renamed or refused.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain, repeat, starmap
from operator import is_not, itemgetter
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import RecordError
from streamwood.records.columns import Columns, Mentions, Values
from streamwood.records.flatten import NEVER_NESTED, flatten_all, is_plain_name, not_an_object
from streamwood.records.limits import MAX_CELLS, MAX_FIELDS, MAX_NESTING
from streamwood.records.selection import Selection, treatment

_SAMPLE = 16  # records looked at to guess which fields are always numbers
_FEW_FIELDS = 256  # more than this, and the columns must not be mostly empty
_NOTHING: dict[str, Any] = {}  # stands in for an object that a record lacks
_PACKED: set[type] = {float}
_OBJECTS = {dict}

Objects = Sequence[dict[Any, Any]]  # the objects at one place in the records, one for each record
_Column = tuple[str, str, Values]  # a key of those objects, its dotted name, and its values


class _Irregular(Exception):
    """These records cannot be flattened together."""


class _Fields(NamedTuple):
    names: dict[str, str]  # dotted, by key
    numeric: list[str]  # the keys whose values need not be kept as they were sent, if they are all numbers


def flat_columns(records: Sequence[Any], selection: Selection, refused: dict[int, RecordError]) -> Iterator[Columns]:
    """The records in order, in as many parts as it takes to keep each small. `refused` are known to be unusable."""
    try:
        objects, rejected = _objects_among(records)
        columns = _Flattening(selection).columns(objects, rejected | refused)
    except _Irregular:
        flats, rejected = flatten_all(records)
        yield from _in_halves(flats, selection, rejected | refused)
    else:
        yield columns


def _objects_among(records: Sequence[Any]) -> tuple[Objects, dict[int, RecordError]]:
    kinds = set(map(type, records))
    if kinds <= _OBJECTS:
        return records, {}
    _require_plain_dicts(kinds)
    rejected = {row: not_an_object(record) for row, record in enumerate(records) if type(record) is not dict}
    return [record if type(record) is dict else _NOTHING for record in records], rejected


def _in_halves(flats: Objects, selection: Selection, rejected: dict[int, RecordError]) -> Iterator[Columns]:
    """Flat records are irregular only by having few fields in common, so one alone never is."""
    try:
        columns = _Flattening(selection).columns(flats, rejected)
    except _Irregular:
        middle = len(flats) // 2
        for start, stop in ((0, middle), (middle, len(flats))):
            own = {row - start: error for row, error in rejected.items() if start <= row < stop}
            yield from _in_halves(flats[start:stop], selection, own)
    else:
        yield columns


class _Flattening:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._values: dict[str, Values] = {}
        self._sparse: dict[str, Mentions] = {}
        self._fields = self._sparse_fields = self._sparse_values = 0

    def columns(self, records: Objects, rejected: dict[int, RecordError]) -> Columns:
        places = [("", records, 1)] if records else []
        for prefix, objects, depth in places:
            if depth > MAX_NESTING:
                raise _Irregular
            places += [(name + ".", inner, depth + 1) for name, inner in self._open(prefix, objects)]
        return Columns(len(records), self._values, self._sparse, rejected)

    def _open(self, prefix: str, objects: Objects) -> Iterator[tuple[str, Objects]]:
        """Keep these objects' plain values, and give the objects inside them."""
        columns = self._alike(prefix, objects)
        sparse = columns is None
        for key, name, values in self._unalike(prefix, objects) if columns is None else columns:
            kinds = _PACKED if isinstance(values, np.ndarray) else set(map(type, values))
            if kinds == _OBJECTS:
                yield name, cast(Objects, values)
                continue
            if not kinds <= NEVER_NESTED:
                _require_plain_dicts(kinds)
            if dict in kinds:
                yield name, [value if type(value) is dict else _NOTHING for value in values]
                if not _holds_value(objects, key).any():
                    continue
                values = [None if type(value) is dict else value for value in values]
            if name in self._values:
                raise _Irregular
            self._values[name] = values
            if sparse or dict in kinds:
                self._sparse[name] = partial(_holds_value, objects, key)

    def _alike(self, prefix: str, objects: Objects) -> list[_Column] | None:
        """None unless all the objects have the same keys, as they usually do."""
        if len(set(map(len, objects))) > 1:
            return None
        names, numeric = self._name(prefix, tuple(objects[0]))
        try:
            for sample in objects[:: 1 + len(objects) // _SAMPLE]:
                numeric = [key for key in numeric if type(sample[key]) in (float, int)]
            numbers = _packed(objects, numeric)
            columns: list[_Column] = [
                (key, name, numbers[key] if key in numbers else list(map(itemgetter(key), objects)))
                for key, name in names.items()
            ]
        except KeyError:
            return None
        self._fields += len(names)
        return columns

    def _unalike(self, prefix: str, objects: Objects) -> list[_Column]:
        keys = tuple(dict.fromkeys(chain.from_iterable(objects)))
        self._sparse_fields += len(keys)
        self._sparse_values += sum(map(len, objects))
        cells = self._sparse_fields * len(objects)
        if cells > MAX_CELLS or (self._sparse_fields > _FEW_FIELDS and cells > 16 * self._sparse_values):
            raise _Irregular
        names = self._name(prefix, keys).names
        self._fields += len(names)
        return [(key, name, list(map(dict.get, objects, repeat(key)))) for key, name in names.items()]

    def _name(self, prefix: str, keys: tuple[Any, ...]) -> _Fields:
        if self._fields + len(keys) > MAX_FIELDS:
            raise _Irregular
        return _fields_of(prefix, keys, self._selection)


@lru_cache(maxsize=32)
def _fields_of(prefix: str, keys: tuple[Any, ...], selection: Selection) -> _Fields:
    if not all(type(key) is str and is_plain_name(prefix + key) for key in keys):
        raise _Irregular
    names = {key: prefix + key for key in keys}
    return _Fields(names, [key for key in keys if treatment(names[key], selection) in ("numeric", "any")])


def _packed(objects: Objects, keys: list[str]) -> dict[str, NDArray[np.float64]]:
    """`struct` refuses text, nulls and objects, so it checks as it converts. If it does, nothing is packed."""
    if len(keys) < 2:
        return {}
    try:
        packed = b"".join(starmap(struct.Struct(f"{len(keys)}d").pack, map(itemgetter(*keys), objects)))
    except (struct.error, OverflowError):
        return {}
    return dict(zip(keys, np.frombuffer(packed).reshape(-1, len(keys)).T, strict=True))


def _require_plain_dicts(kinds: set[type]) -> None:
    if any(kind is not dict and issubclass(kind, Mapping) for kind in kinds - NEVER_NESTED):
        raise _Irregular


def _holds_value(objects: Objects, key: str) -> NDArray[np.bool_]:
    kinds = map(type, map(dict.get, objects, repeat(key), repeat(_NOTHING)))
    return np.fromiter(map(is_not, kinds, repeat(dict)), np.bool_, len(objects))
