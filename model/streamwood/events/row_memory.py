"""The rows of a table that have been seen, by the keys of their ids. An upsert does not say whether its row is new."""

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_int, kernel, step
from streamwood.events.arrays import NONE, Index, Keys, Records, link, newest_in_bucket
from streamwood.records.keys import NO_KEY

ROW = np.dtype([("key", "<u8"), ("time", "<i8"), ("mark", "<f8")])  # its first time, and the mark of its last label
UNTOUCHED = np.inf  # as a mark: the change says nothing of the label
LEAST_ROWS = 2**18  # are remembered, however old
MOST_ROWS = 12_000_000  # besides those. They are in memory, however many events may wait on disk

_FORGOTTEN_AT_ONCE = 2  # for each new row, so that a few misdated ones cannot empty the memory


class RowMemory:
    """In the order in which they were first seen. What is forgotten does not depend on the sizes of batches."""

    def __init__(self, rows: Records) -> None:
        self._rows, self._span = rows, np.array([0, len(rows)], np.int64)
        self._make_index()

    @property
    def rows(self) -> Records:
        return self._rows[self._span[0] : self._span[1]]

    def swap(self, changes: Records, first_mark: float, keep_for: int, most: int) -> tuple[NDArray[np.bool_], Records]:
        """Whether each row had been seen, and as it was then. A new one was as it is now, but with `first_mark`."""
        if self._span[1] + len(changes) > len(self._rows):
            held = self.rows
            self._rows = np.empty(len(held) + max(len(held) // 8, 2 * len(changes)), ROW)
            self._rows[: len(held)], self._span[:] = held, (0, len(held))
            self._make_index()
        seen, earlier = np.zeros(len(changes), np.bool_), changes.copy()
        earlier["mark"] = first_mark
        _swap(
            self._rows,
            self._span,
            self._index,
            changes,
            (keep_for, LEAST_ROWS, LEAST_ROWS + min(most, MOST_ROWS)),
            seen,
            earlier,
        )
        return seen, earlier

    def would_have_seen(self, keys: Keys) -> NDArray[np.bool_]:
        """If these came next. Nothing is changed."""
        seen = np.ones(len(keys), np.bool_)
        firsts = np.unique(keys, return_index=True)[1]
        _look_up(self._rows, self._span, self._index, keys[firsts], held := np.empty(len(firsts), np.bool_))
        seen[firsts] = held
        seen[keys == NO_KEY] = False
        return seen

    @classmethod
    def warm_up(cls) -> None:
        memory = cls(np.zeros(0, ROW))
        memory.swap(np.ones(1, ROW), 0.0, 1, 1)
        memory.would_have_seen(np.ones(1, np.uint64))

    def _make_index(self) -> None:
        self._index = Index.empty(len(self._rows), len(self._rows) // 2)
        _link_all(self._rows, self._span, self._index)


@kernel
def _swap(
    rows: Records,
    span: NDArray[np.int64],
    index: Index,
    changes: Records,
    limits: tuple[int, int, int],
    seen: NDArray[np.bool_],
    earlier: Records,
) -> None:
    keep_for, least, most = limits
    for place in range(len(changes)):
        change = changes[place]
        if change["key"] == NO_KEY:
            continue
        position = _find(rows, span, index, change["key"])
        if position != NONE:
            seen[place], earlier[place] = True, rows[position]
        else:
            position, span[1] = span[1], span[1] + 1
            rows[position] = earlier[place]
            link(index, change["key"], position)
            for _ in range(_FORGOTTEN_AT_ONCE):
                held = span[1] - span[0]
                if held > most or (held > least and abs(change["time"] - rows[span[0]]["time"]) > keep_for):
                    span[0] += 1
        if change["mark"] != UNTOUCHED:
            rows[position]["mark"] = change["mark"]


@kernel
def _look_up(rows: Records, span: NDArray[np.int64], index: Index, keys: Keys, held: NDArray[np.bool_]) -> None:
    for place in range(len(keys)):
        held[place] = _find(rows, span, index, keys[place]) != NONE


@step
def _find(rows: Records, span: NDArray[np.int64], index: Index, key: int) -> int:
    position = newest_in_bucket(index, key)
    while position >= span[0] and rows[position]["key"] != key:
        position = as_int(index.chain[position])
    return position if position >= span[0] else NONE


@kernel
def _link_all(rows: Records, span: NDArray[np.int64], index: Index) -> None:
    for position in range(span[0], span[1]):
        link(index, rows[position]["key"], position)
