"""Arrays as raw bytes. A large one is stored in pieces, so that it is never held three times."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.format import dtype_to_descr
from numpy.typing import DTypeLike

from streamwood.events.arrays import Records

_PIECE = 1 << 22  # bytes

Pieces = list[Any]
Packed = dict[str, list[Any]]  # by name: an array's type, its shape and its pieces


def pieces_of(array: Records) -> Pieces:
    data = array.reshape(-1).view(np.uint8).data
    return [data[start : start + _PIECE] for start in range(0, len(data), _PIECE)]


def array_of(pieces: Pieces, dtype: DTypeLike, *shape: int) -> Records:
    """It owns its memory, so it can grow in place. The pieces are let go one by one. With no shape, it is flat."""
    size, item = sum(map(len, pieces)), np.dtype(dtype).itemsize
    require(size == item * np.prod(shape) if shape else size % item == 0)
    array = np.empty(shape or size // item, dtype)
    data, end = array.reshape(-1).view(np.uint8), size
    while pieces:
        piece = np.frombuffer(pieces.pop(), np.uint8)
        data[end - len(piece) : end] = piece
        end -= len(piece)
    return array


def packed(arrays: Mapping[str, Records]) -> Packed:
    return {
        name: [dtype_to_descr(array.dtype), array.shape, pieces_of(np.ascontiguousarray(array))]
        for name, array in sorted(arrays.items())
    }


def unpacked(stored: Packed, like: Mapping[str, Records]) -> dict[str, Records]:
    """Those that `like` names must be there, with that type and width."""
    arrays = {}
    for name, (described, shape, pieces) in stored.items():
        fields = described if isinstance(described, str) else [(*own[:2], *map(tuple, own[2:])) for own in described]
        require(not (dtype := np.dtype(fields)).hasobject and len(shape))
        arrays[name] = array_of(pieces, dtype, *shape)
    require(all((arrays[name].dtype, arrays[name].shape[1:]) == (a.dtype, a.shape[1:]) for name, a in like.items()))
    return arrays


def require(condition: object) -> None:
    if not condition:
        raise ValueError
