"""Arrays as raw bytes. A large one is stored and read in pieces, so that it is never held twice."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.lib.format import dtype_to_descr
from numpy.typing import DTypeLike

from streamwood.events.arrays import Records
from streamwood.events.growing import zeros

PIECE = 1 << 22  # bytes
_STRETCH = 1 << 15  # rows

Pieces = list[Any]
Packed = dict[str, list[Any]]  # by name: an array's type, its shape and its pieces


class Unread:
    """An array's bytes, which are read once and in order."""

    def __init__(self, size: int, pieces: Iterator[bytes]) -> None:
        self.size, self._pieces, self._piece = size, pieces, np.zeros(0, np.uint8)

    @classmethod
    def of(cls, pieces: "Pieces | Unread") -> "Unread":
        """Those of a list are let go one by one."""
        if isinstance(pieces, Unread):
            return pieces
        return cls(sum(map(len, pieces)), (pieces.pop(0) for _ in range(len(pieces))))

    def fill(self, array: Records) -> Records:
        data = array.reshape(-1).view(np.uint8)
        require(len(data) <= self.size)
        self.size -= len(data)
        while len(data):
            piece = self._piece if len(self._piece) else np.frombuffer(next(self._pieces), np.uint8)
            count = min(len(data), len(piece))
            data[:count] = piece[:count]
            data, self._piece = data[count:], piece[count:] if count < len(piece) else np.zeros(0, np.uint8)
        return array


def pieces_of(array: Records) -> Pieces:
    data = array.reshape(-1).view(np.uint8).data
    return [data[start : start + PIECE] for start in range(0, len(data), PIECE)]


def array_of(pieces: Pieces | Unread, dtype: DTypeLike, *shape: int) -> Records:
    """It owns its memory, so it can grow in place. With no shape, it is flat."""
    unread = Unread.of(pieces)
    return unread.fill(np.empty(_checked(unread, dtype, shape), dtype))


def rows_of(pieces: Pieces | Unread, dtype: DTypeLike, *shape: int) -> Records:
    """The same, for `growing.resized`."""
    unread = Unread.of(pieces)
    return unread.fill(zeros(_checked(unread, dtype, shape), dtype))


def _checked(unread: Unread, dtype: DTypeLike, shape: tuple[int, ...]) -> tuple[int, ...]:
    item = np.dtype(dtype).itemsize
    shape = tuple(map(int, shape)) or (unread.size // item,)
    require(unread.size == item * math.prod(shape))
    return shape


def packed(arrays: Mapping[str, Records]) -> Packed:
    return {
        name: [dtype_to_descr(array.dtype), array.shape, pieces_of(np.ascontiguousarray(array))]
        for name, array in sorted(arrays.items())
    }


def unpacked(stored: Packed, like: Mapping[str, Records]) -> dict[str, Records]:
    """Those that `like` names must be there, with that type and width."""
    arrays = {}
    for name, (described, shape, pieces) in stored.items():
        require(len(shape))
        arrays[name] = rows_of(pieces, _dtype(described), *shape)
    require(all((arrays[name].dtype, arrays[name].shape[1:]) == (a.dtype, a.shape[1:]) for name, a in like.items()))
    return arrays


def _dtype(described: Any) -> np.dtype[Any]:
    fields = described if isinstance(described, str) else [(*own[:2], *map(tuple, own[2:])) for own in described]
    require(not (dtype := np.dtype(fields)).hasobject)
    return dtype


# An array that is stored in another form than it is held in is converted a stretch at a time.


def stretches(rows: int) -> Iterator[slice]:
    return (slice(start, min(start + _STRETCH, rows)) for start in range(0, rows, _STRETCH))


def packed_in_parts(dtype: np.dtype[Any], rows: int, parts: Iterable[Records]) -> list[Any]:
    """Each part is made only as it is written."""
    return [dtype_to_descr(dtype), (rows,), (piece for part in parts for piece in pieces_of(part))]


def unread_rows(stored: list[Any], dtype: np.dtype[Any]) -> tuple[int, Unread]:
    described, (rows,), pieces = stored
    unread = Unread.of(pieces)
    require(_dtype(described) == dtype and unread.size == rows * dtype.itemsize)
    return rows, unread


def require(condition: object) -> None:
    if not condition:
        raise ValueError
