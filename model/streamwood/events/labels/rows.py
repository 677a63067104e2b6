"""The waiting events' rows, as the kernels reach them. A row keeps its position, however many come and go."""

import mmap

import numpy as np
from numba import types

from streamwood.compiled import as_int, step, subroutine
from streamwood.events.arrays import NONE, Keys, Record
from streamwood.events.labels.layout import GONE, GROUPS, ROW_BYTES, WAITING, Waiting

_AROUND = 1 << 16  # bytes. With the page that is wanted, Linux maps its neighbours

if hasattr(mmap, "MADV_DONTNEED"):
    _madvise = types.ExternalFunction("madvise", types.intc(types.intp, types.intp, types.intc))
    _DONT_NEED = mmap.MADV_DONTNEED
else:
    _madvise, _DONT_NEED = step(lambda address, size, advice: 0), 0


@step
def frame_of(queue: Waiting, position: int) -> Record:
    return queue.frames[(position >> queue.marks[0]["shift"]) & (len(queue.frames) - 1)]


@step
def row_at(queue: Waiting, position: int) -> Record:
    """Whoever changes it calls `note_change`."""
    marks, frame = queue.marks[0], frame_of(queue, position)
    if not frame["is_resident"]:
        _make_resident(queue, position)
    return queue.rows[frame["start"] // ROW_BYTES + (position & ((1 << marks["shift"]) - 1))]


@step
def get_entity_keys(queue: Waiting, position: int, keys: Keys) -> None:
    """Of a row that was just reached. It has none for the entities that were added after its frame."""
    start, fields = _first_word(queue, position), frame_of(queue, position)["fields"]
    for field in range(len(keys)):
        keys[field] = queue.words[start + field] if field < fields else np.uint64(0)


@step
def set_entity_keys(queue: Waiting, position: int, keys: Keys) -> None:
    start = _first_word(queue, position)
    for field in range(frame_of(queue, position)["fields"]):
        queue.words[start + field] = keys[field] if field < len(keys) else np.uint64(0)


@step
def _first_word(queue: Waiting, position: int) -> int:
    frame, size = frame_of(queue, position), 1 << queue.marks[0]["shift"]
    return as_int((frame["start"] + size * ROW_BYTES) // 8 + (position & (size - 1)) * frame["fields"])


@step
def note_change(queue: Waiting, position: int) -> None:
    """So that the next segment has it. A row that was never cut will be in it anyway."""
    marks = queue.marks[0]
    if position < marks["cut"] and not row_at(queue, position)["is_changed"]:
        row_at(queue, position)["is_changed"] = True
        marks["changed"] += 1
        group = ((position & ((1 << marks["shift"]) - 1)) * GROUPS) >> marks["shift"]
        frame_of(queue, position)["changed_groups"] |= 1 << group


@step
def forget_first(queue: Waiting) -> None:
    marks = queue.marks[0]
    row = row_at(queue, marks["first"])
    marks["changed"] -= row["is_changed"]
    marks["gone"] -= row["status"] == GONE
    marks["first"] += 1


@step
def find(queue: Waiting, key: int) -> int:
    """The position of the newest row with this key. Its batch's keys must have been fetched."""
    position = _newest(queue, key)
    while position >= queue.marks[0]["first"]:
        row = row_at(queue, position)
        if row["number"] < queue.span[0]["oldest_number"]:
            break
        if row["status"] != GONE:
            return position
        position = as_int(row["earlier"])
    return NONE


@subroutine
def first_from(queue: Waiting, low: int, high: int, time: float) -> int:
    """The first of these positions whose row is not earlier, or `high`. Their times are in order, or nearly."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if row_at(queue, middle)["time"] < time else (low, middle)
    return low


@step
def append(queue: Waiting, key: int, time: int) -> int:
    span, position = queue.span[0], add_row(queue, key)
    row = row_at(queue, position)
    row["number"], row["time"], row["label"] = span["next_number"], time, np.nan
    row["told"], row["stands_for"], row["risk"], row["weight"], row["status"] = 0, 1.0, 0, 1.0, WAITING
    span["next_number"], span["waiting"] = span["next_number"] + 1, span["waiting"] + 1
    return position


@step
def add_row(queue: Waiting, key: int) -> int:
    """The caller fills in its entry."""
    marks, position, earlier = queue.marks[0], as_int(queue.span[0]["end"]), _newest(queue, key)
    if earlier >= marks["expired"]:
        row_at(queue, earlier)["has_later"] = True
    row = row_at(queue, position)
    row["key"], row["earlier"] = key, earlier if earlier >= marks["first"] else NONE
    row["is_changed"] = row["has_later"] = False
    queue.span[0]["end"] += 1
    link_recent(queue, key, position)
    return position


@step
def link_recent(queue: Waiting, key: int, position: int) -> None:
    mask = len(queue.recent) - 1
    own, bucket = queue.recent[position & mask], queue.recent[as_int(key) & mask]
    own["key"], own["chain"] = key, bucket["newest"]
    bucket["newest"] = position


@step
def _newest(queue: Waiting, key: int) -> int:
    recent, fetched, mask = queue.recent, queue.fetched, len(queue.recent) - 1
    position = as_int(recent[as_int(key) & mask]["newest"])
    while position >= queue.marks[0]["stored"]:
        if recent[position & mask]["key"] == key:
            return position
        position = as_int(recent[position & mask]["chain"])
    low, high = 0, len(fetched)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if fetched[middle]["key"] < key else (low, middle)
    return as_int(fetched[low]["position"]) if low < len(fetched) and fetched[low]["key"] == key else NONE


@subroutine
def _make_resident(queue: Waiting, position: int) -> None:
    """In place of the frame that has been so for longest. Its pages go back to the system, which keeps their data."""
    marks, frame = queue.marks[0], frame_of(queue, position)
    frame["is_resident"] = True
    if marks["address"]:
        marks["turn"] = (marks["turn"] + 1) % len(marks["resident"])
        oldest = marks["resident"][marks["turn"]]
        if oldest[2]:
            frame_of(queue, oldest[0])["is_resident"] = False
            start = max(oldest[1] - _AROUND, 0) // _AROUND * _AROUND
            end = min(oldest[2] + _AROUND, len(queue.rows) * ROW_BYTES)
            _madvise(marks["address"] + start, end - start, np.intc(_DONT_NEED))
        size = (ROW_BYTES + 8 * frame["fields"]) << marks["shift"]
        oldest[0], oldest[1], oldest[2] = position, frame["start"], frame["start"] + size
