"""The waiting events' rows as a log: each segment has the rows that are new, or have changed, since the one before."""

import struct
import zlib
from collections import deque
from collections.abc import Iterable

import numpy as np

from streamwood.events.arrays import Keys, Numbers, Records
from streamwood.events.labels import bulk
from streamwood.events.labels.layout import CURSORS, ENTRY, GONE, ROW
from streamwood.events.labels.waiting_queue import WaitingQueue
from streamwood.storage.envelope import damaged

SEGMENT_BYTES = 900_000  # fits a broker's default limit
_MOST_GROUPS = 1_024  # of changed rows in a segment. Each may be a page that has to be fetched
_HEADER = struct.Struct("<qqIII")  # its number, its first new row's position, new rows, changed rows, entity fields
_CHECKSUM_BYTES = 4
_NEW = (*(ENTRY.names or ()), "earlier")
_CHANGED = tuple(name for name in ENTRY.names or () if name != "key")


class Segments:
    def __init__(self, queue: WaitingQueue) -> None:
        self._queue = queue
        self._ends = deque[int]()  # for each of the latest, a position past all its rows
        self._next = 0

    @property
    def needed(self) -> range:
        while self._ends and self._ends[0] <= self._queue.first:
            self._ends.popleft()
        return range(self._next - len(self._ends), self._next)

    @property
    def uncut(self) -> int:
        marks = self._queue.marks
        return self._queue.end - int(max(marks["cut"], marks["first"])) + int(marks["changed"])

    def cut(self, least: int) -> bytes | None:
        if self.uncut < max(least, 1):
            return None
        queue, start = self._queue, max(int(self._queue.marks["cut"]), self._queue.first)
        room, new_bytes = SEGMENT_BYTES - _HEADER.size - _CHECKSUM_BYTES, _size(_NEW) + 8 * queue.fields
        end = min(queue.end, start + room // new_bytes)
        positions = self._take_changes((room - (end - start) * new_bytes) // (_size(_CHANGED) + 8))
        (new, entity_keys), (changed, _) = queue.at(np.arange(start, end)), queue.at(positions)
        # Column by column, which compresses better.
        columns = (*(new[name] for name in _NEW), entity_keys, positions, *(changed[name] for name in _CHANGED))
        header = _HEADER.pack(self.needed.stop, start, len(new), len(changed), queue.fields)
        data = b"".join([header, *(column.tobytes() for column in columns)])
        queue.marks["cut"], self._next = end, self._next + 1
        self._ends.append(end)
        return data + _checksum(data)

    def start_anew(self) -> None:
        while self._queue.marks["changed"]:
            self._take_changes(1 << 16)
        self._queue.marks["cut"] = self._next = 0
        self._ends.clear()

    def read(self, span: Records, needed: range, segments: Iterable[bytes]) -> None:
        """Into a queue that is empty, and starts at the right position."""
        queue, self._next, unread = self._queue, needed.start, iter(segments)
        _require(all(0 <= queue.first <= span[0][cursor] <= span[0]["end"] for cursor in CURSORS))
        while self._next < needed.stop:
            data = memoryview(next(unread, b""))
            body = data[:-_CHECKSUM_BYTES]
            _require(len(body) >= _HEADER.size and data[-_CHECKSUM_BYTES:] == _checksum(body))
            if (number := _HEADER.unpack_from(body)[0]) >= self._next:
                _require(number == self._next)
                self._apply(body)
        _require(queue.end == span[0]["end"])
        queue.arrays.span[:], queue.marks["cut"] = span, queue.end
        queue.index_all()

    @classmethod
    def warm_up(cls) -> None:
        span = WaitingQueue(1).arrays.span
        span["end"] = 1
        queue = WaitingQueue.of(span, np.zeros(1, ENTRY), np.zeros((1, 1), np.uint64))
        cls(WaitingQueue(1)).read(span, range(1), [cls(queue).cut(1) or b""])
        bulk.take_changes(queue.arrays, np.empty(0, np.int64), 0)
        bulk.forget_before(queue.arrays, 0)

    def _take_changes(self, most: int) -> Numbers:
        positions = np.empty(min(most, int(self._queue.marks["changed"])), np.int64)
        count = bulk.take_changes(self._queue.arrays, positions, _MOST_GROUPS) if len(positions) else 0
        return positions[:count]

    def _apply(self, body: memoryview) -> None:
        queue, (start, new, entity_keys, positions, changed) = self._queue, _parsed(body)
        forgotten = max(queue.first - start, 0)
        _require(start + forgotten == queue.end and entity_keys.shape[1] <= queue.fields)
        _require((new["earlier"] < np.arange(start, start + len(new))).all() and (positions < start).all())
        _require((new["status"] <= GONE).all() and (changed["status"] <= GONE).all())
        queue.put_back(new[forgotten:], entity_keys[forgotten:])
        bulk.put_changes(queue.arrays, positions[held := positions >= queue.first], changed[held])
        self._ends.append(queue.end)
        self._next += 1


def _parsed(body: memoryview) -> tuple[int, Records, Keys, Numbers, Records]:
    _, start, new_count, changed_count, fields = _HEADER.unpack_from(body)
    sizes = new_count * (_size(_NEW) + 8 * fields) + changed_count * (_size(_CHANGED) + 8)
    _require(len(body) == _HEADER.size + sizes)
    new, changed, offset = np.zeros(new_count, ROW), np.zeros(changed_count, ROW), _HEADER.size
    entity_keys, positions = np.empty((new_count, fields), "<u8"), np.empty(changed_count, "<i8")
    for column in (*(new[name] for name in _NEW), entity_keys, positions, *(changed[name] for name in _CHANGED)):
        column[:] = np.frombuffer(body, column.dtype, column.size, offset).reshape(column.shape)
        offset += column.nbytes
    return start, new, entity_keys, positions, changed


def _require(condition: object) -> None:
    if not condition:
        raise damaged("join", "a segment of its waiting events is missing, or is not as it was written")


def _size(names: tuple[str, ...]) -> int:
    return sum(ROW[name].itemsize for name in names)


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES, "little")
