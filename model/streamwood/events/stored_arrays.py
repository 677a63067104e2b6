"""Arrays as raw bytes. A large one is stored in pieces, so that it is never held three times."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from streamwood.events.arrays import Records

_PIECE = 1 << 22  # bytes

Pieces = list[Any]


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


def require(condition: object) -> None:
    if not condition:
        raise ValueError
