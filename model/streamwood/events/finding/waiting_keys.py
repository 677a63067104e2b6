"""The keys of a waiting event's items and words, so that they can hear of its label."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamwood.events.arrays import Flags, Keys, Numbers, Records
from streamwood.events.finding.pace import Allowance
from streamwood.events.growing import resized, zeros
from streamwood.events.keyed.series import hashed, pairs_with
from streamwood.events.stored_arrays import Packed, Unread, packed_in_parts, require, stretches, unread_rows

_ENTRY = np.dtype([("number", "<i8"), ("key", "<u8"), ("group", "<u4")])


class Listed(NamedTuple):
    """Any number of keys for each of some rows."""

    rows: Numbers  # ascending
    keys: Keys

    def between(self, start: int, stop: int) -> "Listed":
        own = self.span(start, stop)
        return Listed(self.rows[own] - start, self.keys[own])

    def beside(self, other: "Listed") -> "Listed":
        order = (rows := np.concatenate([self.rows, other.rows])).argsort(kind="stable")
        return Listed(rows[order], np.concatenate([self.keys, other.keys])[order])

    def only(self, kept: Flags) -> "Listed":
        return Listed(self.rows[kept], self.keys[kept])

    def span(self, start: int, stop: int) -> slice:
        return slice(*self.rows.searchsorted([start, stop]).tolist())


class WaitingKeys:
    def __init__(self, wait: int, pace: Allowance, stored: Packed | None) -> None:
        size, unread = (0, Unread.of([])) if stored is None else unread_rows(stored["entries"], _ENTRY)
        self._wait, self._pace, self._most = wait, pace, 1
        self._arrays = {name: zeros((size,), _ENTRY[name]) for name in ("number", "key", "group")}
        self._start, self._end = 0, size
        for rows in stretches(size):
            entries = unread.fill(np.empty(rows.stop - rows.start, _ENTRY))
            for name, array in self._arrays.items():
                array[rows] = entries[name]
        require((self._held("number")[1:] >= self._held("number")[:-1]).all())

    def stored(self, keep_records: bool) -> Packed:
        size = self._end - self._start if keep_records else 0
        return {"entries": packed_in_parts(_ENTRY, size, map(self._entries, stretches(size)))}

    def _entries(self, rows: slice) -> Records:
        entries = np.empty(rows.stop - rows.start, _ENTRY)
        for name in self._arrays:
            entries[name] = self._held(name)[rows]
        return entries

    def limit(self, most_bytes: int) -> None:
        self._most = max(most_bytes // _ENTRY.itemsize, 1)
        self.drop_before(0)

    @property
    def size_bytes(self) -> int:
        return (self._end - self._start) * _ENTRY.itemsize

    def add(self, groups: Mapping[str, Listed], numbers: Numbers, moments: Numbers) -> None:
        """Without room for all, an even share of the events is kept. One that does not wait has the number -1."""
        if not groups:
            return
        names = sorted(groups)
        rows = np.concatenate([groups[name].rows for name in names])
        costs = np.bincount(rows, minlength=len(numbers)) * (numbers >= 0)
        kept = self._pace.admit(moments, costs, self._most, self._wait)[rows].nonzero()[0]
        kept = kept[rows[kept].argsort(kind="stable")]
        new = {
            "number": numbers[rows],
            "key": np.concatenate([groups[name].keys for name in names]),
            "group": np.repeat([_code(name) for name in names], [len(groups[name].rows) for name in names]),
        }
        if self._end + len(kept) > len(self._arrays["key"]):
            size = self._end - self._start
            for name, array in self._arrays.items():
                array[:size] = self._held(name)
                self._arrays[name] = resized(array, size + size // 8 + len(kept))
            self._start, self._end = 0, size
        for name, array in self._arrays.items():
            array[self._end : self._end + len(kept)] = new[name][kept]
        self._end += len(kept)

    def of(self, numbers: Numbers, before_numbers: Numbers, names: list[str]) -> dict[str, Listed]:
        """The keys of these events, by group. Each is asked for just before the event with that other number."""
        held = self._held("number")
        if not len(held) or not len(numbers):
            return {}
        starts, ends = held.searchsorted(numbers), held.searchsorted(numbers, side="right")
        counts = np.where(held.searchsorted(before_numbers) - ends < self._most, ends - starts, 0)
        rows = np.repeat(np.arange(len(numbers)), counts)
        places = np.arange(len(rows)) + (starts - counts.cumsum() + counts)[rows]
        keys, groups = self._held("key")[places], self._held("group")[places]
        return {name: Listed(rows[own], keys[own]) for name in names if (own := groups == _code(name)).any()}

    def drop_before(self, number: int) -> None:
        """Also the events that the limit has put out of reach, as in an outage of the labels."""
        held = self._held("number")
        if len(held) > self._most:
            number = max(number, int(held[-self._most - 1]))
        self._start += int(held.searchsorted(number))

    def forget(self, keys: Keys) -> None:
        """These entities, and their pairs. The entries keep their places, in no group."""
        held = self._held("key").view(np.uint64)
        theirs = np.isin(held, keys) | pairs_with(held, keys)
        held[theirs] = self._held("group")[theirs] = 0

    def _held(self, name: str) -> Numbers:
        return self._arrays[name][self._start : self._end]


def _code(group: str) -> int:
    return int(hashed(group)) >> 32
