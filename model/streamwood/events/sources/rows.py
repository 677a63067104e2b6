"""A source's decoded rows, and the reorder buffer in which they wait until the events have passed their time."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamwood.events.arrays import Flags, Keys, Numbers, Records
from streamwood.events.event_time import READ_AHEAD
from streamwood.events.stored_arrays import Packed, packed, require, unpacked
from streamwood.events.times import NO_TIME

FROM_THE_START = NO_TIME - 1  # earlier than any event, even one that has no time

More = Callable[[], bool]


class TimedRows(NamedTuple):
    times: Numbers
    keys: Keys
    deleted: Flags
    values: dict[str, Records]

    @classmethod
    def none(cls) -> "TimedRows":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.uint64), np.zeros(0, np.bool_), {})

    def of_rows(self, rows: slice | Numbers | Flags) -> "TimedRows":
        values = {name: array[rows] for name, array in self.values.items()}
        return TimedRows(self.times[rows], self.keys[rows], self.deleted[rows], values)


def blank_of(array: Records) -> float:
    """What stands for a missing value: keys and words are unsigned."""
    return 0 if array.dtype.kind == "u" else np.nan


class Buffer:
    def __init__(self, stored: Packed | None = None) -> None:
        self._rows, self._added = TimedRows.none(), list[TimedRows]()
        if stored is not None:
            held = unpacked(stored, dict(zip(TimedRows._fields[:3], self._rows[:3], strict=True)))
            require(len(set(map(len, held.values()))) == 1)
            self._rows = TimedRows(held.pop("times"), held.pop("keys"), held.pop("deleted"), held)

    def stored(self) -> Packed:
        rows = self.rows
        return packed({"times": rows.times, "keys": rows.keys, "deleted": rows.deleted, **rows.values})

    @property
    def rows(self) -> TimedRows:
        """Earliest first. Those of equal times keep their order."""
        if self._added:
            rows, self._added = _end_to_end([self._rows, *self._added]), []
            _keep_after_deletions(rows)
            in_order = (rows.times[1:] >= rows.times[:-1]).all()
            self._rows = rows if in_order else rows.of_rows(rows.times.argsort(kind="stable"))
        return self._rows

    def __len__(self) -> int:
        return sum(len(each.times) for each in (self._rows, *self._added))

    def add(self, rows: TimedRows) -> None:
        self._added.append(rows)

    def keep(self, rows: Flags) -> None:
        self._rows = self.rows.of_rows(rows)

    def drop_from(self, time: int) -> None:
        self._rows = self.rows.of_rows(slice(self.rows.times.searchsorted(time)))

    def before(self, time: int, more: More) -> Iterator[tuple[TimedRows, int]]:
        """The rows that are earlier, in bounded parts. Each comes with the time before which all have come."""
        while True:
            is_whole = self._fill(time, more)
            rows = self.rows
            due = int(rows.times.searchsorted(time))
            count = due if is_whole else min(due, len(rows.times) - READ_AHEAD)
            self._rows = rows.of_rows(slice(count, None)) if count < len(rows.times) else TimedRows.none()
            yield rows.of_rows(slice(count)), time if is_whole else min(int(rows.times[count]), time)
            if is_whole:
                return

    def time_of(self, place: int, time: int, more: More) -> int:
        """That of the row at this place, or an earlier one if it is out of reach; at most `time`."""
        if not self._fill(time, more):
            place = min(place, len(self) - READ_AHEAD)
        return min(int(self.rows.times[place]), time) if place < len(self) else time

    def _fill(self, time: int, more: More) -> bool:
        """False if it has stopped for room."""
        later = len(self.rows.times) - int(self.rows.times.searchsorted(time))
        while later < READ_AHEAD:
            if len(self) >= 2 * READ_AHEAD:
                return False
            parts = len(self._added)
            if not more():
                break
            later += sum(int(np.count_nonzero(each.times >= time)) for each in self._added[parts:])
        return True


def _end_to_end(parts: Sequence[TimedRows]) -> TimedRows:
    like = {name: array for part in parts for name, array in part.values.items()}

    def column(part: TimedRows, name: str) -> Records:
        if name in part.values:
            return part.values[name]
        return np.full((len(part.times), *like[name].shape[1:]), blank_of(like[name]), like[name].dtype)

    times, keys, deleted = (np.concatenate([getattr(part, name) for part in parts]) for name in TimedRows._fields[:3])
    return TimedRows(
        times, keys, deleted, {name: np.concatenate([column(part, name) for part in parts]) for name in like}
    )


def _keep_after_deletions(rows: TimedRows) -> None:
    """A tombstone has no time field, so its time cannot be compared with its key's rows. Their order decides."""
    if not rows.deleted.any():
        return
    latest: dict[int, int] = {}
    deleted_at: dict[int, int] = {}
    for row in np.isin(rows.keys, rows.keys[rows.deleted], kind="sort").nonzero()[0].tolist():
        key, time = int(rows.keys[row]), int(rows.times[row])
        rows.times[row] = time = max(time, (latest if rows.deleted[row] else deleted_at).get(key, time))
        latest[key] = max(time, latest.get(key, time))
        if rows.deleted[row]:
            deleted_at[key] = time
