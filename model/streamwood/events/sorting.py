"""Files need no sorting: their rows are put in the order of their times here. Equal times keep their order."""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, count, islice
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamwood.events.decoder import carried_on
from streamwood.events.spool import VALUE_BYTES, Spool
from streamwood.records.columns import Columns
from streamwood.records.decoder import to_columns

BATCH_ROWS = 4096
_RUN_BYTES = 32 << 20  # are put in order in memory at a time
_BLOCKS = 256  # to a run. While the runs are merged, one block of each is in memory
_SAMPLE = 16  # rows of a batch, for its size
_DEEPEST = 4

Row = TypeVar("Row")
Numbers = NDArray[np.int64]
_Entry = tuple[int, int, Any]  # a key, a place and a row
_spool_keys = count()


class SortableRows(NamedTuple, Generic[Row]):
    keys: Numbers
    places: Numbers  # where each row stood before it was sorted
    rows: Sequence[Row]


class ExternalSort(Generic[Row]):
    """A stable merge sort of rows by their keys, in bounded memory. Several may share a spool, and so its bound."""

    def __init__(self, spool: Spool[Any] | None = None) -> None:
        self._spool = Spool[Any]() if spool is None else spool
        self._batches = deque[tuple[int, int]]()  # each one's key in the spool, and its size
        self._in_order, self._last_key = True, np.iinfo(np.int64).min
        self.rows = 0

    def add(self, keys: Numbers, rows: Sequence[Row]) -> None:
        if len(rows):
            self._in_order &= bool(self._last_key <= keys[0] and (keys[:-1] <= keys[1:]).all())
            size = size_of(rows)
            self._batches.append((self._put((keys, self.rows, rows), size), size))
            self._last_key, self.rows = keys[-1], self.rows + len(rows)

    def __iter__(self) -> Iterator[SortableRows[Row]]:
        """It can be asked for once."""
        if self._in_order:
            while self._batches:
                keys, first, rows = self._spool.pop(self._batches.popleft()[0])
                yield SortableRows(keys, first + np.arange(len(keys)), rows)
            return
        total = sum(size for _, size in self._batches)
        runs = [self._next_run() for _ in iter(self._batches.__len__, 0)]
        merged = heapq.merge(*runs)  # no two places are equal, so rows are never compared
        while entries := list(islice(merged, min(BATCH_ROWS, 1 + self.rows * _RUN_BYTES // total))):
            keys, places, rows = zip(*entries, strict=True)
            yield SortableRows(np.array(keys, np.int64), np.array(places, np.int64), list(rows))

    def _next_run(self) -> Iterator[_Entry]:
        entries, size = list[_Entry](), 0
        while self._batches and size < _RUN_BYTES:
            key, own = self._batches.popleft()
            keys, first, rows = self._spool.pop(key)
            entries += zip(keys.tolist(), count(first), rows, strict=False)
            size += own
        entries.sort(key=itemgetter(0))
        step = 1 + len(entries) // _BLOCKS
        blocks = [self._put(entries[at : at + step], size // _BLOCKS) for at in range(0, len(entries), step)]
        return chain.from_iterable(map(self._spool.pop, blocks))

    def _put(self, item: object, size: int) -> int:
        self._spool.put(key := next(_spool_keys), item, size)
        return key


class Unsorted:
    """All the events or all the labels, read once. Only their times have to fit in memory."""

    def __init__(self, batches: Iterable[Sequence[object]], times_of: Callable[[Columns], Numbers]) -> None:
        self._spool, self._batches, times = Spool[Sequence[object]](), 0, [np.zeros(0, np.int64)]
        for records in filter(len, batches):
            times += map(times_of, to_columns(records))
            self._spool.put(self._batches, records, size_of(records))
            self._batches += 1
        self.times = np.concatenate(times)

    def as_given(self) -> Iterator[Columns]:
        return (columns for batch in range(self._batches) for columns in to_columns(self._spool.get(batch)))

    @cached_property
    def order(self) -> Numbers:
        """The rows, earliest first. One without a time stays after the row before it."""
        return carried_on(self.times).argsort(kind="stable")

    def in_time_order(self) -> Iterator[tuple[Columns, Numbers]]:
        """Each batch, with the places that its rows had in the source. It can be asked for once."""
        rows, start = self.order, 0
        for records in reordered(map(self._spool.pop, range(self._batches)), carried_on(self.times)):
            for columns in to_columns(records):
                yield columns, rows[start : (start := start + columns.size)]


def reordered(batches: Iterable[Sequence[Row]], keys: Numbers) -> Iterator[Sequence[Row]]:
    """The rows of all the batches, in the order of their keys."""
    if (keys[:-1] <= keys[1:]).all():
        yield from batches
        return
    sort, start = ExternalSort[Row](), 0
    for batch in batches:
        sort.add(keys[start : (start := start + len(batch))], batch)
    yield from (each.rows for each in sort)


def size_of(rows: Sequence[object]) -> int:
    """About what they take in memory, arrays and long text included."""
    sample = range(0, len(rows), 1 + len(rows) // _SAMPLE)
    return sum(_size_of_one(rows[at], _DEEPEST) for at in sample) * len(rows) // len(sample)


def _size_of_one(value: object, depth: int) -> int:
    if isinstance(value, str | bytes):
        return VALUE_BYTES + len(value)
    inner = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return VALUE_BYTES + (sum(_size_of_one(each, depth - 1) for each in inner) if depth else 0)
