"""The arguments of the join's calls as MessagePack, and back with the types that they had. It is data only."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import IO, Any
from uuid import UUID

import msgpack
import numpy as np

from streamwood.envelopes.change import Change
from streamwood.errors import RecordError
from streamwood.events.changes.rows import Changelog
from streamwood.records.columns import Columns, Values
from streamwood.records.limits import MAX_NESTING
from streamwood.records.pseudonyms import Pseudonyms

_NATIVE = frozenset({type(None), bool, int, float, str, bytes})
_DEEPEST = 4 * MAX_NESTING  # nothing reads this far into a value, and MessagePack would refuse a much deeper one
_ARRAY, _FOREIGN, _OTHER, _FIRST_TEXT = range(4)  # extension codes
# What a decoder can give beside JSON's own types, each as text and back. An int is here only if it is too large.
_AS_TEXT: dict[type, tuple[Callable[[Any], str], Callable[[str], object]]] = {
    int: (hex, lambda text: int(text, 16)),
    datetime: (datetime.isoformat, datetime.fromisoformat),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (lambda span: str(span // timedelta(microseconds=1)), lambda text: timedelta(microseconds=int(text))),
    Decimal: (str, Decimal),
    UUID: (str, UUID),
}
_KINDS = list(_AS_TEXT)


def packed(call: Sequence[object]) -> bytes:
    data: bytes = msgpack.packb(call, default=_extension, unicode_errors="surrogatepass")
    return data


def calls_in(file: IO[bytes]) -> Any:
    """An iterator."""
    return msgpack.Unpacker(
        file,
        ext_hook=_extended,
        strict_map_key=False,
        unicode_errors="surrogatepass",
        read_size=1 << 16,
        max_buffer_size=0,
    )


def of_columns(columns: Columns) -> list[object]:
    """The join does not ask which records name a field, nor in what words one was refused."""
    values = {name: _plain_column(column) for name, column in columns.values.items()}
    return [columns.size, values, {row: error.code for row, error in columns.rejected.items()}]


def to_columns(stored: list[Any]) -> Columns:
    size, values, codes = stored
    return Columns(size, values, rejected={row: RecordError(code, "") for row, code in codes.items()})


def of_log(log: Changelog, pseudonyms: Pseudonyms) -> list[object]:
    changes = [
        [_plain(pseudonyms.in_record(row), 0), getattr(row, "op", None), _plain(getattr(row, "made_at", None), 0)]
        if isinstance(row, dict)
        else None
        for row in log.records
    ]
    return [changes, log.stamps, log.direct, log.is_export]


def to_log(stored: list[Any]) -> Changelog:
    changes, *rest = stored
    return Changelog([change and Change.of(*change) for change in changes], *rest)


def _plain_column(column: Values) -> object:
    if isinstance(column, np.ndarray) and not column.dtype.hasobject:
        return column
    return _plain(list(column), 0)


def _plain(value: Any, depth: int) -> object:
    if type(value) in _NATIVE or type(value) in _AS_TEXT:
        return value
    if isinstance(value, msgpack.ExtType):  # a record's own must not pass for one of ours
        return msgpack.ExtType(_FOREIGN, bytes([value.code]) + value.data)
    if isinstance(value, list | tuple) and depth < _DEEPEST:
        return value if _NATIVE.issuperset(map(type, value)) else [_plain(each, depth + 1) for each in value]
    if isinstance(value, dict) and depth < _DEEPEST:
        if _NATIVE.issuperset(map(type, value.values())):
            return value
        return {key: _plain(each, depth + 1) for key, each in value.items()}
    return msgpack.ExtType(_OTHER, b"")


def _extension(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return msgpack.ExtType(_ARRAY, msgpack.packb([value.dtype.str, value.shape, value.tobytes()]))
    if isinstance(value, np.generic):
        return value.item()
    return msgpack.ExtType(_FIRST_TEXT + _KINDS.index(type(value)), _AS_TEXT[type(value)][0](value).encode())


def _extended(code: int, data: bytes) -> object:
    if code == _ARRAY:
        dtype, shape, items = msgpack.unpackb(data)
        return np.frombuffer(items, dtype).reshape(shape).copy()
    if code == _FOREIGN:
        return msgpack.ExtType(data[0], data[1:])
    if code == _OTHER:  # as unusable as what it stands for
        return object()
    return _AS_TEXT[_KINDS[code - _FIRST_TEXT]][1](data.decode())
