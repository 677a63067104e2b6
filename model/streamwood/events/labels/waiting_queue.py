"""The joined events in the order in which they came, in bounded memory: their frames, and the index of their ids.

From the oldest position to the newest, rows are `expired` (their frames are free), before `first` (forgotten),
`stored` (their ids are in the `IdStore`), or recent (their ids are in memory). Only `first` bears on any result.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import numpy as np

from streamwood.events.arrays import NONE, Flags, Keys, Numbers, Records
from streamwood.events.labels import bulk
from streamwood.events.labels.arena import Arena
from streamwood.events.labels.layout import (
    CURSORS,
    ENTRY,
    FETCHED,
    FRAME,
    GONE,
    MARKS,
    RECENT,
    ROW,
    ROW_BYTES,
    SPAN,
    Waiting,
)

if TYPE_CHECKING:
    from streamwood.events.labels.id_store import IdStore

FRAME_SHIFT = 12  # a frame has 4,096 rows
RECENT_IDS = 7 << 16  # that stay in memory. It is well over the settled events that are remembered
STEP = 512  # rows. Room is made for so many more than are needed, so that most small batches find it made
PART = 1 << 14  # rows that are copied at once
LEAST_GONE = 1_024  # rows that are worth closing up
IDS_IN_A_RUN = 1 << 20  # that are sorted at once
_ENTRY_FIELDS = list(ENTRY.names or ())


class WaitingQueue:
    def __init__(self, fields: int, first: int = 0) -> None:
        self.fields, self._arena, self._shift = fields, Arena(), FRAME_SHIFT
        self._ids: IdStore | None = None
        span, marks = np.zeros(1, SPAN), np.zeros(1, MARKS)
        span["end"] = marks["expired"] = marks["first"] = marks["stored"] = first
        marks["shift"] = self._shift
        rows, words = np.zeros(0, ROW), np.zeros(0, np.uint64)
        self.arrays = Waiting(span, marks, np.zeros(1, FRAME), rows, words, _no_ids(1), np.zeros(0, FETCHED))
        self.span: Records = span[0]
        self.marks: Records = marks[0]
        self._frames_end = first >> self._shift  # the number of the next frame
        self._room_end = first  # the position up to which rows can be added as things are

    @classmethod
    def of(cls, span: Records, entries: Records, entity_keys: Keys) -> Self:
        """From what `kept_part` gave."""
        queue = cls(entity_keys.shape[1])
        for start in range(0, len(entries), PART):
            rows = np.zeros(len(own := entries[start : start + PART]), ROW)
            rows[_ENTRY_FIELDS] = own
            queue._extend(rows, entity_keys[start : start + PART])
        queue.arrays.span[:] = span
        return queue

    def close(self) -> None:
        """Its files are freed at once. No kernel may be given its arrays again."""
        del self.arrays
        self._arena.close()
        if self._ids:
            self._ids.close()

    # Reading

    def __len__(self) -> int:
        return self.end - self.first

    @property
    def first(self) -> int:
        return int(self.marks["first"])

    @property
    def end(self) -> int:
        return int(self.span["end"])

    def at(self, positions: Numbers) -> tuple[Records, Keys]:
        """Copies of those rows, and of their entities' keys."""
        rows, entity_keys = np.empty(len(positions), ROW), np.empty((len(positions), self.fields), np.uint64)
        bulk.copy_out(self.arrays, positions, rows, entity_keys)
        return rows, entity_keys

    def parts(self, start: int, end: int) -> Iterator[tuple[Numbers, Records, Keys]]:
        for own in range(start, end, PART):
            positions = np.arange(own, min(own + PART, end))
            yield positions, *self.at(positions)

    def kept_part(self) -> tuple[Records, Records, Keys]:
        """The span, the entries and their entities' keys, all in memory, and without those that cannot be found."""
        span, size = self.arrays.span.copy(), 0
        entries = np.empty(len(self), ENTRY)
        entity_keys = np.empty((len(entries), self.fields), np.uint64)
        for rows, keys in self._kept(span, 0):
            own = slice(size, size := size + len(rows))
            entries[own], entity_keys[own] = rows[_ENTRY_FIELDS], keys
        return span, entries[:size], entity_keys[:size]

    def latest(self, most: int) -> tuple[Keys, Numbers]:
        """The keys and times of those among the last so many rows that can be found."""
        keys, times = [np.zeros(0, np.uint64)], [np.zeros(0, np.int64)]
        for _, rows, _ in self.parts(max(self.first, self.end - most), self.end):
            kept = self._can_be_found(rows)
            keys.append(rows["key"][kept])
            times.append(rows["time"][kept])
        return np.concatenate(keys), np.concatenate(times)

    def with_ids(self, *keys: Keys) -> Waiting:
        """The arrays, in which kernels can find these keys until `make_room` is next called."""
        if self._ids is None or self.marks["stored"] == self.marks["expired"]:
            return self.arrays
        wanted = np.sort(np.concatenate(keys))
        positions = self._ids.get(wanted)
        fetched = np.empty(len(held := (positions != NONE).nonzero()[0]), FETCHED)
        fetched["key"], fetched["position"] = wanted[held], positions[held]
        return self.arrays._replace(fetched=fetched)

    # Changing

    def make_room(self, rows: int) -> None:
        """The work is in proportion to the rows asked for, however many are held."""
        if self.end + rows <= self._room_end:
            return
        end = self.end + rows + STEP
        self._expire(min(self.first, int(self.marks["expired"]) + 2 * (rows + STEP)))
        self._store_ids(min(end - RECENT_IDS, self.end))
        self._add_frames(end)
        if end - self.marks["stored"] > len(self.arrays.recent):
            self._index_recent(end)
        self._room_end = end

    def close_up(self) -> None:
        """If thinning has left mostly gaps, the other rows move to the end. So a limit bounds the disk too."""
        if self.marks["gone"] < LEAST_GONE or 2 * self.marks["gone"] <= len(self):
            return
        span, start = self.arrays.span.copy(), self.first
        for rows, entity_keys in self._kept(span, end := self.end):
            bulk.forget_before(self.arrays, start := min(start + PART, end))
            self._extend(rows, entity_keys)
        self.arrays.span[:] = span

    def widen(self, fields: int) -> None:
        """There are further entities. Only the frames that will get more rows need room for them."""
        if fields == self.fields:
            return
        self.fields, last = fields, self.end >> self._shift
        start = max(last << self._shift, int(self.marks["expired"]))
        rows, entity_keys = self.at(np.arange(start, self.end))
        for number in range(last, self._frames_end):
            self._free_frame(number)
            self._allocate_frame(number)
        bulk.copy_in(self.arrays, start, rows, entity_keys)

    def put_back(self, rows: Records, entity_keys: Keys) -> None:
        """The next rows, as they were cut. After the last, `index_all` must be called."""
        self._add_frames(self.end + len(rows))
        bulk.copy_in(self.arrays, self.end, rows, entity_keys)
        self.span["end"] += len(rows)
        self.marks["gone"] += np.count_nonzero(rows["status"] == GONE)

    def index_all(self) -> None:
        if starts := range(self.first, end := self.end - RECENT_IDS, IDS_IN_A_RUN):
            runs = (self._newest_ids(start, min(start + IDS_IN_A_RUN, end)) for start in starts)
            self._id_store().load(runs, len(starts))
            self.marks["stored"] = end
        self._index_recent(self.end)

    def _extend(self, rows: Records, entity_keys: Keys) -> None:
        self.make_room(len(rows))
        bulk.add_entries(self.with_ids(rows["key"]), rows, entity_keys)

    def _kept(self, span: Records, base: int) -> Iterator[tuple[Records, Keys]]:
        """The rows that can be found, a PART at a time. It sets the cursors of `span` as if they began at `base`."""
        cursors = {name: int(span[0][name]) for name in CURSORS}
        for name in CURSORS:
            span[name] = base
        for positions, rows, entity_keys in self.parts(self.first, self.end):
            kept = self._can_be_found(rows)
            for name, cursor in cursors.items():
                span[name] += np.count_nonzero(kept[: max(cursor - positions[0], 0)])
            yield rows[kept], entity_keys[kept]

    def _can_be_found(self, rows: Records) -> Flags:
        found: Flags = (rows["status"] != GONE) & (rows["number"] >= self.span["oldest_number"])
        return found

    # The index

    def _id_store(self) -> "IdStore":
        from streamwood.events.labels.id_store import IdStore  # a small join need not load RocksDB

        self._ids = self._ids or IdStore()
        return self._ids

    def _newest_ids(self, start: int, end: int) -> tuple[Keys, Numbers]:
        """Of the rows whose id has not come again."""
        keys, is_newest = np.empty(end - start, np.uint64), np.empty(end - start, np.bool_)
        for positions, rows, _ in self.parts(start, end):
            own = slice(positions[0] - start, positions[-1] + 1 - start)
            keys[own], is_newest[own] = rows["key"], ~rows["has_later"]
        return keys[is_newest], is_newest.nonzero()[0] + start

    def _store_ids(self, end: int) -> None:
        if end > self.marks["stored"]:
            self._id_store().put(*self._newest_ids(int(self.marks["stored"]), end))
            self.marks["stored"] = end

    def _index_recent(self, end: int) -> None:
        size = 1 << (end - int(self.marks["stored"])).bit_length()
        self.arrays = self.arrays._replace(recent=_no_ids(size))
        bulk.link_all_recent(self.arrays)

    def _expire(self, end: int) -> None:
        start, stored = int(self.marks["expired"]), int(self.marks["stored"])
        if self._ids and end > start:  # even a recent id may be stored, for an earlier row
            self._ids.delete(self._newest_ids(start, end)[0])
        for number in range(start >> self._shift, end >> self._shift):
            self._free_frame(number)
        self.marks["expired"], self.marks["stored"] = end, max(stored, end)

    # The frames

    def _frame(self, number: int) -> Records:
        frame: Records = self.arrays.frames[number & (len(self.arrays.frames) - 1)]
        return frame

    def _add_frames(self, end: int) -> None:
        oldest, needed, held = int(self.marks["expired"]) >> self._shift, (end >> self._shift) + 1, self.arrays.frames
        if needed - oldest > len(held):  # a ring, so each frame's place in a larger one is in some copy of it
            copies = (1 << (needed - oldest).bit_length()) // len(held)
            self.arrays = self.arrays._replace(frames=np.tile(held.view(np.uint8), copies).view(FRAME))
        for number in range(self._frames_end, needed):
            self._allocate_frame(number)
            self._frame(number)["changed_groups"], self._frames_end = 0, number + 1

    def _allocate_frame(self, number: int) -> None:
        frame, data = self._frame(number), self._arena.data
        frame["start"] = self._arena.allocate(self._frame_bytes(self.fields))
        frame["fields"], frame["is_resident"] = self.fields, False
        if self._arena.data is not data:
            data = self._arena.data
            self.arrays = self.arrays._replace(rows=data.view(ROW), words=data.view(np.uint64))
            self.marks["address"] = data.ctypes.data if self._arena.is_mapped else 0
            self.arrays.frames["is_resident"], self.marks["resident"] = False, 0

    def _free_frame(self, number: int) -> None:
        frame = self._frame(number)
        self._arena.free(int(frame["start"]), self._frame_bytes(int(frame["fields"])))

    def _frame_bytes(self, fields: int) -> int:
        return (ROW_BYTES + 8 * fields) << self._shift


def _no_ids(size: int) -> Records:
    return np.full(size * RECENT.itemsize // 8, NONE, np.int64).view(RECENT)
