"""Debezium's changes as the rows of a side table or a stream: when each is known, and which are deletes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamwood.envelopes.change import CREATED, DELETED, UPDATED, Change, at, without
from streamwood.events.join import Join
from streamwood.events.times import NO_TIME, read_times
from streamwood.records.columns import Columns


def dated(join: Join, name: str, records: Sequence[object]) -> tuple[list[object], NDArray[np.int64]]:
    """The opened records, and when each is known: NO_TIME if neither the row nor its change says.

    A row's own time is often that of its creation. So an update or a delete that was made later is known only then,
    and loses its time field, for its stamp to count. A snapshot's own time says nothing of its rows.
    """
    field = join.settings.source_time_field(name)
    own = join.source_times(name, Columns(len(records), {field: [at(row, field) for row in records]} if field else {}))
    ops = np.array([getattr(row, "op", None) or "" for row in records], "U1")
    made_at = read_times([getattr(row, "made_at", None) for row in records], digits=False).starts
    counts = np.isin(ops, (UPDATED, DELETED)) | ((ops == CREATED) & (own == NO_TIME))
    times = np.where(counts, np.maximum(own, made_at), own)
    times[(ops == DELETED) & (made_at == NO_TIME)] = NO_TIME  # the time that it holds is the deleted row's
    rows = list(records)
    for place in (times != own).nonzero()[0].tolist():
        if field and isinstance(row := rows[place], Change):
            rows[place] = Change.of(without(row, field), row.op, row.made_at)
    return rows, times


def deleted_in(records: Sequence[object]) -> NDArray[np.bool_]:
    return np.array([getattr(row, "op", None) == DELETED for row in records], np.bool_)
