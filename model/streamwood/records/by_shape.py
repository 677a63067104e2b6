"""Nested JSON straight to columns. Making a dict of each object can cost as much as learning the record.

So the shape that most of a batch has is compiled into a msgspec type, which parses into slots and refuses any other
shape. The records that it refuses go the ordinary way. Either way gives the same columns.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamwood.records.columns import Columns, Values
from streamwood.records.flatten import flatten
from streamwood.records.limits import MAX_CELLS
from streamwood.records.wire import MAX_RECORD_BYTES

LEAST_RECORDS = 128  # in a batch, for a look at its shape to pay
_SAMPLE = 8
_NO_OBJECT = int | float | str | bool | list[Any] | None
_REFUSALS = (TypeError, ValueError, RecursionError)

Shape: TypeAlias = tuple[tuple[str, "Shape | None"], ...]  # an object's keys, each with the object that it holds
Ordinary = Callable[[Sequence[bytes | None]], Iterator[Columns]]


class _Parser(NamedTuple):
    decode: Callable[[Any], Any]
    leaves: Callable[[Any], tuple[Any, ...]]  # of what `decode` gives
    names: list[str]  # of those leaves


def shaped_columns(values: Sequence[bytes | None], ordinary: Ordinary) -> Columns | None:
    """None unless these are mostly nested JSON objects of one shape."""
    if len(values) < LEAST_RECORDS or max(map(len, filter(None, values)), default=0) > MAX_RECORD_BYTES:
        return None
    if (parser := _parser_for(values[:: len(values) // _SAMPLE][:_SAMPLE])) is None:
        return None
    decode, leaves, names = parser
    if len(names) * len(values) > MAX_CELLS:
        return None
    cells: list[Any] = []
    blank, misfits = [None] * len(names), []
    for row, value in enumerate(values):
        try:
            cells += leaves(decode(value))
        except _REFUSALS:
            cells += blank
            misfits.append(row)
    columns = {name: cells[start :: len(names)] for start, name in enumerate(names)}
    if not misfits:
        return Columns(len(values), dict[str, Values](columns))
    others = next(ordinary([values[row] for row in misfits]))
    if others.size < len(misfits) or len(others.values.keys() - columns.keys()) * len(values) > MAX_CELLS:
        return None  # too scattered for one batch
    return _patched(len(values), columns, misfits, others)


def _patched(size: int, columns: dict[str, list[Any]], rows: list[int], others: Columns) -> Columns:
    """`others` take their places, at `rows`."""
    shaped = set(columns)

    def mentions(name: str) -> NDArray[np.bool_]:
        found = np.full(size, name in shaped)
        found[rows] = others.sparse[name]() if name in others.sparse else name in others.values
        return found

    for name, values in others.values.items():
        column = columns.setdefault(name, [None] * size)
        for row, value in zip(rows, values, strict=True):
            column[row] = value
    rejected = {rows[row]: error for row, error in others.rejected.items()}
    return Columns(size, dict[str, Values](columns), {name: partial(mentions, name) for name in columns}, rejected)


def _parser_for(sample: Sequence[Any]) -> _Parser | None:
    shapes: Counter[Shape] = Counter()
    for value in sample:
        with suppress(*_REFUSALS):
            record = msgspec.json.decode(value, type=dict)
            if dict in map(type, record.values()) and len(flatten(record)) > 1:  # it raises for a shape past a limit
                shapes[_shape_of(record)] += 1
    return next((_compiled(shape) for shape, count in shapes.most_common(1) if 2 * count >= len(sample)), None)


def _shape_of(record: dict[str, Any]) -> Shape:
    """The keys' order counts: msgspec finds a key at once only where it expects it."""
    return tuple((key, _shape_of(value) if type(value) is dict else None) for key, value in record.items())


@lru_cache(maxsize=8)
def _compiled(shape: Shape) -> _Parser | None:
    paths: dict[str, str] = {}  # by dotted name. Slots are numbered, since a key need not be a Python name

    def struct(own: Shape, name: str, path: str) -> type:
        fields: list[tuple[str, Any]] = []
        for number, (key, inner) in enumerate(own):
            slot = f"f{number}"
            if inner is None:
                paths[name + key] = path + slot
            fields.append((slot, _NO_OBJECT if inner is None else struct(inner, f"{name}{key}.", f"{path}{slot}.")))
        keys = {slot: key for (slot, _), (key, _) in zip(fields, own, strict=True)}
        return msgspec.defstruct("Object", fields, rename=keys, forbid_unknown_fields=True, gc=False)

    try:
        decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(struct(shape, "", ""))
    except ValueError:  # msgspec takes no key with a quote, a backslash or a control character
        return None
    return _Parser(decoder.decode, attrgetter(*paths.values()), list(paths))
