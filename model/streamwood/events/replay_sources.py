"""The tables and streams of a replay: each is read once, put in time order, and given to the join as it asks."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamwood.envelopes.opening import Passed, envelope_hint, rows_opener
from streamwood.errors import RecordError, StreamwoodError
from streamwood.events.changes.sources import dated, deleted_in
from streamwood.events.join import Join
from streamwood.events.sorting import ExternalSort, Numbers, SortableRows
from streamwood.events.spool import Spool
from streamwood.events.times import NO_TIME, read_times
from streamwood.records.decoder import to_columns
from streamwood.settings import ModelSettings

Batches = Iterable[Sequence[object]]


class RejectedRows(NamedTuple):
    first_row: int
    error: RecordError
    rows: int


def note_rejections(by_code: dict[str, RejectedRows], rejected: Mapping[int, RecordError], places: Numbers) -> None:
    """`places` gives each row's in its file."""
    for row, error in rejected.items():
        new = RejectedRows(int(places[row]), error, 0)
        known = by_code.get(error.code, new)
        by_code[error.code] = min(known, new, key=lambda own: own.first_row)._replace(rows=known.rows + 1)


class SourceReader:
    """Rows that lie far past the last event are never asked for, so the join's memory stays bounded."""

    def __init__(self, join: Join, sources: Mapping[str, Batches]) -> None:
        self._join, self._has_changes = join, join.settings.envelope == "debezium"
        self.rejections: dict[str, dict[str, RejectedRows]] = {name: {} for name in sources}
        self.rows: dict[str, int] = {}
        self._sorted: dict[str, Iterator[SortableRows[object]]] = {}
        spool = Spool[Any]()
        for name, batches in sources.items():
            sort = ExternalSort[object](spool)
            for times, records in self._timed(name, batches):
                sort.add(times, records)
            self._sorted[name], self.rows[name] = iter(sort), sort.rows
        self.unread = dict(self.rows)

    def more_rows(self, name: str) -> bool:
        if name not in self._sorted or (found := next(self._sorted[name], None)) is None:
            return False
        start = 0
        for columns in to_columns(found.rows):
            own = slice(start, start := start + columns.size)
            changes = (found.keys[own], deleted_in(found.rows[own])) if self._has_changes else ()
            note_rejections(self.rejections[name], self._join.add_rows(name, columns, *changes), found.places[own])
        self.unread[name] -= start
        return True

    def _timed(self, name: str, batches: Batches) -> Iterator[tuple[Numbers, Sequence[object]]]:
        join, latest = self._join, NO_TIME
        for records in batches:
            if not len(rows := _opened(records, join.settings, name)):
                continue
            if self._has_changes:
                rows, times = dated(join, name, rows)
                # A change that does not say when it was made comes after all that stand above it.
                so_far = np.maximum.accumulate(np.maximum(times, latest))
                is_change = np.array([getattr(row, "op", None) is not None for row in rows])
                times, latest = np.where(is_change & (times == NO_TIME), so_far, times), int(so_far[-1])
            else:
                times = np.concatenate([join.source_times(name, columns) for columns in to_columns(rows)])
            yield times, rows


def check_source(settings: ModelSettings, name: str, head: Sequence[object], where: str) -> None:
    """Refuses a source whose first rows lack its key or its time. `where` is what the user calls those rows."""
    source, rows = settings.sources[name], _opened(head, settings, name)
    parts = [part for part in to_columns(rows) if len(part.rejected) < part.size]
    if not (fields := list(dict.fromkeys(field for part in parts for field in part.values))):
        return  # each row is refused with its own reason
    section = f"[{'tables' if name in settings.tables else 'streams'}.{name}]"

    def refusal(what: str, field: str, remedy: str) -> StreamwoodError:
        nearest = ", ".join(repr(each[:40]) for each in difflib.get_close_matches(field, fields, 5, 0))
        return StreamwoodError(
            f"The {what} {field!r} of {section} is not a field of {where}. The nearest are {nearest}. "
            f"{envelope_hint(fields) or remedy}"
        )

    if source.key not in fields:
        raise refusal("key", source.key, "Name one as its key, and the events' field as `on`.")
    if (time := settings.source_time_field(name)) is None:
        return
    if time not in fields:
        if source.time_field or (name in settings.streams and not any(getattr(row, "made_at", None) for row in rows)):
            raise refusal("time_field", time, "Name the one that says when each row was known as its time_field.")
        return
    # A table's row with no time is known from the start, so times that cannot be read would let the future in.
    values = [value for part in parts for value in part.values.get(time, ()) if value is not None and value == value]
    timed = read_times(values, settings.missing).starts != NO_TIME
    unread = [value for value, ok in zip(values, timed, strict=True) if not ok and value not in ("", *settings.missing)]
    if len(unread) > timed.sum():
        raise StreamwoodError(
            f"In {where}, the time_field {time!r} holds {str(unread[0])[:40]!r}, which is not a time. Write times as "
            f"2026-01-31T14:05:00Z or as seconds since 1970, give --date-format, or name another field under {section}."
        )


def _opened(records: Sequence[object], settings: ModelSettings, name: str) -> Sequence[object]:
    opener = rows_opener(settings, name)
    return [row for row in map(opener.open, records) if not isinstance(row, Passed)] if opener else records
