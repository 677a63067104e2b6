"""Large arrays and their hash index, which grow and shrink with no pause and no second copy."""

import math
import mmap
import sys

import numpy as np
from numpy.typing import DTypeLike

from streamwood.compiled import as_int, kernel, step
from streamwood.events.arrays import NONE, Index, Keys, Records, link

INDEX_BYTES = 12  # for each row: its link, and two buckets

_LEAST_MAPPED = 1 << 18  # bytes
_MOST_SPLIT = 1 << 14  # rows by which an index grows ahead of need


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Records:
    """A large one has a mapping of its own, which Linux can resize by moving page tables. `realloc` often copies."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _LEAST_MAPPED or sys.platform != "linux":
        return np.zeros(shape, dtype)
    return np.ndarray(shape, dtype, mmap.mmap(-1, size, mmap.MAP_PRIVATE))


def resized(array: Records, rows: int) -> Records:
    """The array and its views must not be used again. New rows may hold anything."""
    shape = (rows, *array.shape[1:])
    if rows and isinstance(mapping := array.base, mmap.mmap):
        mapping.resize(math.prod(shape) * array.itemsize)
        return np.ndarray(shape, array.dtype, mapping)
    copy = zeros(shape, array.dtype)
    copy[: len(array)] = array[:rows]
    return copy


def empty_index(rows: int) -> Index:
    index = Index(zeros((rows,), np.int32), zeros((2 * rows + 1,), np.int32))
    index.buckets.fill(NONE)
    return index


def fitted(index: Index, keys: Keys, needed: int) -> Index:
    """With room for so many rows, and for no more than `keys` has. Only the buckets that come or go are relinked."""
    if needed <= len(index.chain) <= len(keys):
        return index
    rows = min(needed + min(needed // 8, _MOST_SPLIT), len(keys))
    old, new = len(index.buckets), 2 * rows + 1
    if new < old:
        _merge(Index(index.chain, index.buckets[:new]), keys, index)
    index = Index(resized(index.chain, rows), resized(index.buckets, new))
    _split(index, keys, old)
    return index


@kernel
def _split(index: Index, keys: Keys, old: int) -> None:
    """Linear hashing (Litwin, 1980): a new bucket takes its rows from the one that lacks its highest bit."""
    index.buckets[old:].fill(NONE)
    highest = 1
    for bucket in range(old, len(index.buckets)):
        while 2 * highest <= bucket:
            highest *= 2
        if bucket - highest < old:
            _relink(index, keys, index, bucket - highest)


@kernel
def _merge(index: Index, keys: Keys, old: Index) -> None:
    for bucket in range(len(index.buckets), len(old.buckets)):
        _relink(index, keys, old, bucket)


@step
def _relink(index: Index, keys: Keys, old: Index, bucket: int) -> None:
    row, old.buckets[bucket] = as_int(old.buckets[bucket]), NONE
    while row != NONE:
        following = as_int(index.chain[row])
        link(index, keys[row], row)
        row = following
