"""The few things that decide what a change is, as arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.durations import HOUR
from streamwood.envelopes.change import CREATED, UPDATED, at
from streamwood.events.arrays import Records
from streamwood.events.decoder import Stamps
from streamwood.events.join import Join
from streamwood.events.row_memory import ROW, UNTOUCHED, RowMemory
from streamwood.events.times import NO_TIME, Times, read_times
from streamwood.records.columns import Columns
from streamwood.records.values_3 import may_be_no_label

Flags = NDArray[np.bool_]
UPSERT = ""  # as an op: the change does not say

_ABSENT = object()
_WAITS_REMEMBERED = 2


class Changelog(NamedTuple):
    """Consecutive changes of a table."""

    records: Sequence[object]  # each a `Change`, a plain row, or whatever could not be read
    stamps: Stamps = None
    direct: Flags | None = None  # asked over HTTP. Such a record is an event, and no row of the table
    is_export: bool = False  # each row is there once, as the user vouches that it was at its own time


class ChangedRows:
    def __init__(self, join: Join, log: Changelog) -> None:
        self.log, self._join, self._settings = log, join, join.settings
        settings, decoder, size = join.settings, join.decoder, len(log.records)
        self.direct = np.zeros(size, np.bool_) if log.direct is None else log.direct
        self.stamps = np.full(size, NO_TIME) if log.stamps is None else log.stamps
        self.ops = np.array([getattr(record, "op", None) or UPSERT for record in log.records], "U1")
        self.made_at = read_times([getattr(record, "made_at", None) for record in log.records], digits=False).starts
        self.keys = decoder.ids(Columns(size, {"id": self.column(settings.id_field)}), "id")
        self.times = self._times(settings.time_field, "events") if settings.time_field else Times.exact(self.stamps)
        self.label_time_field = name if (name := settings.label_time_field) != settings.time_field else None
        self.label_times = self._times(self.label_time_field, "labels").starts

        targets = [at(record, settings.target, _ABSENT) for record in log.records]
        self.marks = decoder.label_marks([None if target is _ABSENT else target for target in targets])
        self.marks[self.direct | np.array([target is _ABSENT for target in targets], np.bool_)] = UNTOUCHED
        # A column may also start at text such as NA. Where an update sets that, the decoder judges it.
        self.blank = np.array([may_be_no_label(own) and own not in settings.classes for own in targets], np.bool_)
        self.labelled = np.isfinite(self.marks) & (self.marks != decoder.default_mark) & ~self.blank

    def column(self, name: str | None) -> list[object]:
        return [at(record, name) for record in self.log.records] if name else [None] * len(self.log.records)

    def remember_in(self, memory: RowMemory) -> tuple[Flags, Records]:
        """See `RowMemory.swap`. Every row starts at the default label, also one that is created again."""
        changes, default = np.zeros(len(self.keys), ROW), self._join.decoder.default_mark
        changes["key"], changes["time"], changes["mark"] = self.keys, self.times.starts, self.marks
        keep_for, most = _WAITS_REMEMBERED * self._settings.wait_ms, self._settings.max_waiting_events
        seen, earlier = memory.swap(changes, default, keep_for, most)
        earlier["mark"][self.ops == CREATED] = default
        return seen, earlier

    def are_near(self, times: NDArray[np.int64]) -> Flags:
        """Whether these are about the rows' own times."""
        near, starts = min(self._settings.wait_ms, HOUR), self.times.starts
        close: Flags = (starts != NO_TIME) & (times > starts - near) & (times < self.times.ends + near)
        return close

    def labelled_too_soon(self, seen: Flags) -> Flags:
        """Rows that are first seen with their label, and are not known to be new. They may have been updated since."""
        told = np.maximum(self.made_at, self.label_times)
        # A history that is loaded into the table is created long after its rows' times.
        is_new = (self.ops == CREATED) & ((told <= self.times.ends + self._settings.wait_ms) | ~self._dated)
        written = np.maximum(np.where(self.made_at == NO_TIME, self.stamps, self.made_at), self.label_times)
        is_new |= (self.ops == UPSERT) & (self.log.is_export | (self._dated & self.are_near(written)))
        too_soon: Flags = self.labelled & ~is_new & ~seen & (self.ops != UPDATED)
        return too_soon

    @property
    def _dated(self) -> Flags:
        dated: Flags = (self.times.starts != NO_TIME) & (self._settings.time_field is not None)
        return dated

    def _times(self, name: str | None, source: str) -> Times:
        if name is None:
            return Times.exact(np.full(len(self.keys), NO_TIME))
        return read_times(self.column(name), self._settings.missing, self._join.decoder.known.digits.get(source))
