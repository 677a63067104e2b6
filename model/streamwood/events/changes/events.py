"""Which of a table's changes are events. A row is one, once, and only as it was inserted."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from streamwood.envelopes.change import CREATED, READ, UPDATED, without
from streamwood.events.changes.rows import ChangedRows, Changelog, Flags
from streamwood.events.join import Join
from streamwood.settings import ModelSettings


class Kind(IntEnum):
    """In lower case, the names of the last two are labels of a metric."""

    EVENT = 0
    UPDATED = 1  # a later state of a row
    SNAPSHOT = 2  # the first that is seen of a row, which may have been updated before


def kinds_of(join: Join, log: Changelog, holds_labels: bool) -> NDArray[np.int64]:
    """A `Kind` for each change. Their rows are remembered."""
    changes, rows = join.changes, ChangedRows(join, log)
    if holds_labels:
        changes.begin_labels()
    kinds, past_snapshot = _kinds(join, rows, rows.remember_in(changes.for_events)[0], holds_labels)
    changes.state["past_snapshot"] |= past_snapshot.any()
    changes.state["not_as_inserted"] += (kinds == Kind.SNAPSHOT).sum()
    return kinds


def kinds_if_next(join: Join, log: Changelog, holds_labels: bool) -> NDArray[np.int64]:
    """Nothing is remembered."""
    rows = ChangedRows(join, log)
    return _kinds(join, rows, join.changes.for_events.would_have_seen(rows.keys), holds_labels)[0]


def as_event(record: object, settings: ModelSettings, holds_labels: bool) -> object:
    """A plain dict, which is decoded faster. The time of a row's label would tell that it has one."""
    if not isinstance(record, dict):
        return record
    name = settings.label_time_field
    return without(record, name) if holds_labels and name and name != settings.time_field else dict(record)


def _kinds(join: Join, rows: ChangedRows, seen: Flags, holds_labels: bool) -> tuple[NDArray[np.int64], Flags]:
    settings, ops = join.settings, rows.ops
    streamed = ((ops == CREATED) | (ops == UPDATED)) & ~rows.direct
    past_snapshot = np.logical_or.accumulate(streamed) | join.changes.state["past_snapshot"]
    snapshot = (ops == READ) & past_snapshot  # it is taken again, so its rows are old even if they are forgotten
    if holds_labels:
        snapshot |= rows.labelled_too_soon(seen)
        # The silent rows would be learned without the labelled ones. Only their own times can show them to be old.
        snapshot |= (ops == READ) & (settings.default_label is not None and settings.time_field is None)
    updated = (ops == UPDATED) | (seen & (ops != CREATED) & ~rows.direct)
    return np.select([updated, snapshot], [Kind.UPDATED, Kind.SNAPSHOT], Kind.EVENT), past_snapshot
