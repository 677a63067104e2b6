"""Arrays with a row for each key. When there is no more room, a key that has not been used for long makes way."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_int, kernel, step
from streamwood.events.arrays import NONE, Flags, Index, Keys, Numbers, Records, link, newest_in_bucket, unlink
from streamwood.events.growing import INDEX_BYTES, empty_index, fitted, resized
from streamwood.events.stored_arrays import Packed, packed, require, unpacked

READ, WRITE = range(2)  # only a write makes a row

_STATE = np.dtype([(name, "<i8") for name in ("rows", "hand", "uses", "forgotten")])
_CANDIDATES = 32
_OWN_BYTES = 16 + INDEX_BYTES  # for each row: its key, its last use and its share of the index


class _Directory(NamedTuple):
    state: Records
    keys: Keys
    last_uses: Numbers
    by_key: Index


class Slots:
    def __init__(self, blank: Mapping[str, Records], stored: Packed | None = None) -> None:
        """`blank` has arrays of no rows. A stored one may have more arrays, which no kernel reads."""
        own = {"keys": np.zeros(0, np.uint64), "last_uses": np.zeros(0, np.int64)}
        like = {**own, **blank}
        held = {name: array.copy() for name, array in like.items()} if stored is None else unpacked(stored, like)
        state = held.pop("state", np.zeros(1, _STATE))
        require(state.dtype == _STATE and state.shape == (1,) and state["hand"] >= 0)
        require(all(len(array) == state["rows"] for array in held.values()))
        self._directory = _Directory(state, held.pop("keys"), held.pop("last_uses"), Index.empty(0, 0))
        self.arrays, self._most_bytes = held, 2**62
        self._index()

    def stored(self, arrays: Mapping[str, Records] | None = None) -> Packed:
        """With these `arrays` in place of its own, if any are given."""
        own = self._directory
        by_row = {"keys": own.keys, "last_uses": own.last_uses, **(arrays or self.arrays)}
        return packed({"state": own.state} | {name: array[: self.size] for name, array in by_row.items()})

    def place(self, keys: Keys, kinds: NDArray[np.uint8]) -> tuple[Numbers, Flags]:
        """Each key's row in its turn, or NONE; and whether that row is new, and so has yet to be cleared."""
        most = self._most_rows
        if (needed := min(self.size + int(np.count_nonzero(kinds)), most)) > len(self._directory.by_key.chain):
            self._resize(needed, min(needed + needed // 8, most) if needed > self.capacity else self.capacity)
        rows, are_new = np.empty(len(keys), np.int64), np.zeros(len(keys), np.bool_)
        _place(self._directory, most, keys, kinds, rows, are_new)
        return rows, are_new

    def find(self, keys: Keys) -> Numbers:
        """It counts as no use."""
        _find(self._directory, keys, rows := np.empty(len(keys), np.int64))
        return rows

    def part(self, keys: Keys) -> "Slots":
        """A copy that holds only these, and has no limit."""
        rows, part = np.unique(self.find(keys)), Slots({})
        part._directory, part.arrays = self._directory._replace(state=self._directory.state.copy()), self.arrays
        part._keep(rows[rows != NONE])
        return part

    def add_array(self, name: str, array: Records) -> None:
        """It has `capacity` rows."""
        self.arrays[name] = array
        self.limit(self._most_bytes)

    def limit(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        if (surplus := self.size - (most := self._most_rows)) > 0:
            self._drop(np.full(surplus, NONE, np.int64))
            self._directory.state["forgotten"] += surplus
        if self.capacity > most:
            self._resize(self.size, most)

    def remove(self, rows: Numbers) -> None:
        """NONE stands for no row."""
        self._drop(np.unique(rows[rows != NONE])[::-1].copy())

    def _drop(self, holes: Numbers) -> None:
        if size := self.size:
            _forget(self._directory, holes)
            for array in self.arrays.values():
                _fill_holes(array[:size].view(np.uint8).reshape(size, array[:1].nbytes), holes)

    @property
    def keys(self) -> Keys:
        """By row."""
        return self._directory.keys[: self.size]

    @property
    def capacity(self) -> int:
        return len(self._directory.keys)

    @property
    def size(self) -> int:
        return int(self._directory.state[0]["rows"])

    @property
    def size_bytes(self) -> int:
        return self.size * self._row_bytes

    @property
    def forgotten(self) -> int:
        return int(self._directory.state[0]["forgotten"])

    @property
    def _row_bytes(self) -> int:
        return _OWN_BYTES + sum(array.itemsize * max(array.shape[1:], default=1) for array in self.arrays.values())

    @property
    def _most_rows(self) -> int:
        return max(self._most_bytes // self._row_bytes, 1)

    def _keep(self, rows: Numbers) -> None:
        own = self._directory
        own.state["rows"] = len(rows)
        self._directory = own._replace(keys=own.keys[rows], last_uses=own.last_uses[rows])
        self.arrays = {name: array[rows] for name, array in self.arrays.items()}
        self._index()

    def _resize(self, needed: int, capacity: int) -> None:
        state, keys, last_uses, by_key = self._directory
        if capacity != len(keys):
            keys, last_uses = resized(keys, capacity), resized(last_uses, capacity)
            self.arrays = {name: resized(array, capacity) for name, array in self.arrays.items()}
        self._directory = _Directory(state, keys, last_uses, fitted(by_key, keys, needed))

    def _index(self) -> None:
        self._directory = self._directory._replace(by_key=empty_index(self.capacity))
        _link_all(self._directory)


def in_turn(written_before: Numbers, read_for: Numbers) -> tuple[Numbers, NDArray[np.uint8]]:
    """The order of some writes and then some reads, given the event that each is for; and the kind of each turn."""
    order = np.concatenate([2 * written_before, 2 * read_for + 1]).argsort(kind="stable")
    return order, (order < len(written_before)).view(np.uint8)


@kernel
def _place(own: _Directory, most: int, keys: Keys, kinds: NDArray[np.uint8], rows: Numbers, are_new: Flags) -> None:
    state = own.state[0]
    for turn in range(len(keys)):
        row = _row_of(own, keys[turn])
        if row == NONE and kinds[turn] == WRITE:
            if state["rows"] < most:
                row = as_int(state["rows"])
                state["rows"] += 1
            else:
                row = _least_used(own)
                unlink(own.by_key, own.keys[row], row)
                state["forgotten"] += 1
            own.keys[row], are_new[turn] = keys[turn], True
            link(own.by_key, keys[turn], row)
        if row != NONE:
            state["uses"] += 1
            own.last_uses[row] = state["uses"]
        rows[turn] = row


@kernel
def _forget(own: _Directory, holes: Numbers) -> None:
    """The last row moves into each hole. They descend; or each is NONE, and is set to a row that is little used."""
    state = own.state[0]
    for turn in range(len(holes)):
        row, last = _least_used(own) if holes[turn] == NONE else holes[turn], state["rows"] - 1
        unlink(own.by_key, own.keys[row], row)
        if row != last:
            unlink(own.by_key, own.keys[last], last)
            own.keys[row], own.last_uses[row] = own.keys[last], own.last_uses[last]
            link(own.by_key, own.keys[row], row)
        holes[turn], state["rows"] = row, last


@kernel
def _fill_holes(rows: NDArray[np.uint8], holes: Numbers) -> None:
    for turn in range(len(holes)):
        for byte in range(rows.shape[1]):
            rows[holes[turn], byte] = rows[len(rows) - 1 - turn, byte]


@kernel
def _find(own: _Directory, keys: Keys, rows: Numbers) -> None:
    for turn in range(len(keys)):
        rows[turn] = _row_of(own, keys[turn])


@kernel
def _link_all(own: _Directory) -> None:
    for row in range(own.state[0]["rows"]):
        link(own.by_key, own.keys[row], row)


@step
def _row_of(own: _Directory, key: int) -> int:
    row = newest_in_bucket(own.by_key, key)
    while row != NONE and own.keys[row] != key:
        row = as_int(own.by_key.chain[row])
    return row


@step
def _least_used(own: _Directory) -> int:
    """Of the next few rows."""
    state, best = own.state[0], NONE
    for _ in range(_CANDIDATES):
        row = state["hand"] = state["hand"] + 1 if state["hand"] + 1 < state["rows"] else 0
        if best == NONE or own.last_uses[row] < own.last_uses[best]:
            best = row
    return best
