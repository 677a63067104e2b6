"""Entries in the order of their times, with a hash index: the waiting events, or the labels that came early."""

import numpy as np

from streamwood.compiled import as_int, kernel, step
from streamwood.events.layout import ENTRY, NONE, SPAN, Queue, Records

_LEAST_ROOM = 1_024


def new_queue(fields: int) -> Queue:
    return queue_of(np.zeros(1, SPAN), np.zeros(0, ENTRY), np.zeros((0, fields), np.int32))


def queue_of(span: Records, entries: Records, slots: Records) -> Queue:
    queue = Queue(span, entries, slots, np.empty(len(entries), np.int32), empty_buckets(len(entries) // 2))
    _link_all(queue)
    return queue


def with_room(queue: Queue, room: int, keep_from: int) -> Queue:
    """Forget the entries before a number, if that is needed to make room. The queue given is used up."""
    span = queue.span[0]
    if span["end"] - span["base"] + room <= len(queue.entries):
        return queue
    _shift(queue, max(keep_from - span["base"], 0))
    kept = int(span["end"] - span["base"])
    size = kept + max(kept // 8, 2 * room, _LEAST_ROOM)
    # In place, since there may be no memory for a second copy. No view of these arrays outlives a call.
    queue.entries.resize(size, refcheck=False)
    queue.slots.resize((size, queue.slots.shape[1]), refcheck=False)
    return queue_of(queue.span, queue.entries, queue.slots)


def empty_buckets(least: int) -> Records:
    return np.full(1 << least.bit_length(), NONE, np.int32)


@step
def bucket_of(buckets: Records, key: int) -> int:
    return as_int(key) & (len(buckets) - 1)


@step
def find(queue: Queue, key: int, oldest: int) -> int:
    """The position of the newest entry with this key, among those numbered from `oldest`."""
    position, first = as_int(queue.buckets[bucket_of(queue.buckets, key)]), max(oldest - queue.span[0]["base"], 0)
    while position >= first:
        if queue.entries[position]["key"] == key:
            return position
        position = as_int(queue.chain[position])
    return NONE


@step
def append(queue: Queue, key: int, time: int, label: float) -> int:
    span = queue.span[0]
    position = as_int(span["end"] - span["base"])
    span["end"] += 1
    entry = queue.entries[position]
    entry["key"], entry["time"], entry["label"], entry["counted"], entry["after"] = key, time, label, 0.0, 0.0
    _link(queue, position)
    return position


@step
def is_full(queue: Queue) -> bool:
    return bool(queue.span[0]["end"] - queue.span[0]["base"] == len(queue.entries))


@step
def _link(queue: Queue, position: int) -> None:
    bucket = bucket_of(queue.buckets, queue.entries[position]["key"])
    queue.chain[position] = queue.buckets[bucket]
    queue.buckets[bucket] = position


@kernel
def _link_all(queue: Queue) -> None:
    for position in range(queue.span[0]["end"] - queue.span[0]["base"]):
        _link(queue, position)


@kernel
def _shift(queue: Queue, by: int) -> None:
    span = queue.span[0]
    span["base"] += by
    for position in range(span["end"] - span["base"]):
        queue.entries[position] = queue.entries[position + by]
        for field in range(queue.slots.shape[1]):
            queue.slots[position, field] = queue.slots[position + by, field]
