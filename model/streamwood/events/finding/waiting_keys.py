"""The keys of a waiting event's items and words, so that they can hear of its label."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamwood.events.arrays import Keys, Numbers
from streamwood.events.finding.pace import Pace
from streamwood.events.keyed.series import hashed
from streamwood.events.stored_arrays import Packed, packed, require, unpacked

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

    def span(self, start: int, stop: int) -> slice:
        return slice(*self.rows.searchsorted([start, stop]).tolist())


class WaitingKeys:
    def __init__(self, wait: int, pace: Pace, stored: Packed | None) -> None:
        like = {"entries": np.zeros(0, _ENTRY)}
        entries = (like if stored is None else unpacked(stored, like))["entries"]
        require((entries["number"][1:] >= entries["number"][:-1]).all())
        self._wait, self._pace, self._most = wait, pace, 1
        self._arrays = {name: entries[name].copy() for name in ("number", "key", "group")}
        self._start, self._end = 0, len(entries)

    def stored(self, keep_records: bool) -> Packed:
        entries = np.zeros(self._end - self._start if keep_records else 0, _ENTRY)
        for name in self._arrays if keep_records else ():
            entries[name] = self._held(name)
        return packed({"entries": entries})

    def limit(self, most_bytes: int) -> None:
        self._most = max(most_bytes // _ENTRY.itemsize, 1)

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
            self._arrays = {name: np.resize(self._held(name), size + size // 4 + len(kept)) for name in self._arrays}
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

    def _held(self, name: str) -> Numbers:
        return self._arrays[name][self._start : self._end]


def _code(group: str) -> int:
    return int(hashed(group)) >> 32
