"""The labels that came early, in that order, with a hash index. They are few enough to stay in memory."""

import numpy as np

from streamwood.compiled import as_int, kernel, step
from streamwood.events.arrays import NONE, Index, Records, link, newest_in_bucket
from streamwood.events.labels.layout import CURSORS, ENTRY, GONE, SPAN, WAITING, EarlyLabels

_LEAST_ROOM = 1_024


def new_queue() -> EarlyLabels:
    return queue_of(np.zeros(1, SPAN), np.zeros(0, ENTRY))


def queue_of(span: Records, entries: Records) -> EarlyLabels:
    queue = EarlyLabels(span, entries, Index.empty(len(entries), len(entries) // 2))
    _link_all(queue)
    return queue


def kept_part(queue: EarlyLabels) -> tuple[Records, Records]:
    """What `queue_of` needs, without the entries that can no longer be found."""
    span, kept = _kept(queue)
    return span, queue.entries[: len(kept)][kept]


def with_room(queue: EarlyLabels, room: int) -> EarlyLabels:
    """The queue given is used up."""
    if queue.span[0]["end"] + room <= len(queue.entries):
        return queue
    span, kept = _kept(queue)
    _close_up(queue, kept)
    size = int(span[0]["end"])
    size += max(size // 8, 2 * room, _LEAST_ROOM)
    queue.entries.resize(size, refcheck=False)  # in place. No view of it outlives a call
    return queue_of(span, queue.entries)


def _kept(queue: EarlyLabels) -> tuple[Records, Records]:
    """Which entries stay, and the span once the others have gone."""
    span, entries = queue.span.copy(), queue.entries[: queue.span[0]["end"]]
    kept = (entries["status"] != GONE) & (entries["number"] >= span[0]["oldest_number"])
    for cursor in CURSORS:
        span[cursor] = np.count_nonzero(kept[: span[0][cursor]])
    return span, kept


@step
def find(queue: EarlyLabels, key: int) -> int:
    """The position of the newest entry with this key."""
    position = newest_in_bucket(queue.by_key, key)
    while position != NONE and queue.entries[position]["number"] >= queue.span[0]["oldest_number"]:
        if queue.entries[position]["key"] == key and queue.entries[position]["status"] != GONE:
            return position
        position = as_int(queue.by_key.chain[position])
    return NONE


@step
def append(queue: EarlyLabels, key: int, time: int) -> int:
    span = queue.span[0]
    position = as_int(span["end"])
    entry = queue.entries[position]
    entry["key"], entry["number"], entry["time"], entry["label"] = key, span["next_number"], time, np.nan
    entry["told"], entry["stands_for"], entry["risk"], entry["weight"], entry["status"] = 0, 1.0, 0, 1.0, WAITING
    span["end"], span["next_number"], span["waiting"] = position + 1, span["next_number"] + 1, span["waiting"] + 1
    link(queue.by_key, key, position)
    return position


@kernel
def _link_all(queue: EarlyLabels) -> None:
    for position in range(queue.span[0]["end"]):
        link(queue.by_key, queue.entries[position]["key"], position)


@kernel
def _close_up(queue: EarlyLabels, kept: Records) -> None:
    end = 0
    for position in range(len(kept)):
        if kept[position]:
            queue.entries[end] = queue.entries[position]
            end += 1
