"""What the join's four parts hand each other, and the hash index that two of them keep."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_int, step

Records = NDArray[Any]  # with named fields
Record = Any
Keys = NDArray[np.uint64]
Numbers = NDArray[np.int64]
Reals = NDArray[np.float64]
Flags = NDArray[np.bool_]
NONE = -1  # no position in an array

# A label's value is a number, or the code of a class. These two say that there is none to learn.
UNKNOWN, RETRACTED = np.inf, -np.inf

LABEL = np.dtype(
    [
        ("key", "<u8"),
        ("time", "<i8"),  # when it was known
        ("earliest", "<i8"),  # the same; but the start of its day, if it has only a date
        ("value", "<f8"),
        ("timeless", "?"),  # it has no time of its own, and `time` only keeps its place
        ("unusable", "?"),  # it has been refused, but it shows that its event's silence is no label
    ]
)

# What an event's entities are to hear of its label. NaN stands for none.
UPDATE = np.dtype(
    [
        ("row", "<i8"),  # it comes just before this row of the batch
        ("number", "<i8"),  # the event's
        ("event_time", "<i8"),
        ("told", "<i8"),  # when they first heard of it
        ("old", "<f8"),
        ("new", "<f8"),
        # The feature store fills in what it averages of each: the number, kept within reach; or 1 or 0 for a class.
        ("old_value", "<f8"),
        ("new_value", "<f8"),
    ]
)


class Updates(NamedTuple):
    changes: Records
    entity_keys: Keys  # [changes, entity fields]


class Events(NamedTuple):
    """A batch, decoded."""

    usable: NDArray[np.bool_]
    keys: Keys
    times: NDArray[np.int64]
    entity_keys: Keys  # [rows, entity fields]
    amounts: NDArray[np.float64]  # [rows, AMOUNTS]

    def of_rows(self, rows: slice) -> "Events":
        return Events._make(array[rows] for array in self)


class Ordered(NamedTuple):
    """A batch of events and the labels that come among them, as one input."""

    times: NDArray[np.int64]  # each event's own; the watermark for one that has none
    moments: NDArray[np.int64]  # it may know what is earlier than this
    watermarks: NDArray[np.int64]  # once it has come
    labels_before: NDArray[np.int64]  # how many of `labels` come before it
    labels: Records

    def of_rows(self, rows: slice) -> "Ordered":
        """With the labels that come after the row before them."""
        taken, counts = self.labels_before[rows.start - 1] if rows.start else 0, self.labels_before[rows]
        labels = self.labels[taken : counts.max(initial=taken)]
        return Ordered(self.times[rows], self.moments[rows], self.watermarks[rows], counts - taken, labels)


def widened(entity_keys: Keys, fields: int) -> Keys:
    """The events so far have none of the entities that were added."""
    more = fields - entity_keys.shape[1]
    return np.pad(entity_keys, ((0, 0), (0, more))) if more else entity_keys


class Index(NamedTuple):
    """Positions in an array, by key."""

    chain: NDArray[np.int32]  # the next position in the same bucket, which was linked earlier
    buckets: NDArray[np.int32]

    @classmethod
    def empty(cls, positions: int, buckets: int) -> "Index":
        return cls(np.empty(positions, np.int32), np.full(1 << buckets.bit_length(), NONE, np.int32))


@step
def _bucket_of(index: Index, key: int) -> int:
    """By the key's low bits; with one bit fewer, if that bucket is not there yet. So an index can grow by degrees."""
    mask = len(index.buckets) - 1
    for shift in (1, 2, 4, 8, 16):
        mask |= mask >> shift
    bucket = as_int(key) & mask
    return bucket if bucket < len(index.buckets) else bucket & (mask >> 1)


@step
def newest_in_bucket(index: Index, key: int) -> int:
    return as_int(index.buckets[_bucket_of(index, key)])


@step
def link(index: Index, key: int, position: int) -> None:
    bucket = _bucket_of(index, key)
    index.chain[position] = index.buckets[bucket]
    index.buckets[bucket] = position


@step
def unlink(index: Index, key: int, position: int) -> None:
    later = newest_in_bucket(index, key)
    if later == position:
        index.buckets[_bucket_of(index, key)] = index.chain[position]
        return
    while index.chain[later] != position:
        later = as_int(index.chain[later])
    index.chain[later] = index.chain[position]
