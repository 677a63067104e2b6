"""The labels among a table's changes. A label is a change of the target's column, known from when that was made."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamwood.envelopes.change import CREATED, UPDATED, at
from streamwood.envelopes.opening import CHANGED_AT, RETRACTED
from streamwood.events.changes.rows import ChangedRows, Changelog, Flags
from streamwood.events.event_time import EventTime, Times
from streamwood.events.join import Join
from streamwood.events.times import NO_TIME

_FAR = 8  # a row that is over this share of a wait ahead of the watermark may be misdated


def labels_in(join: Join, log: Changelog) -> tuple[list[int], list[dict[str, Any]]]:
    """Their places in the log, and each as a record of a topic of labels."""
    rows, settings = ChangedRows(join, log), join.settings
    seen, earlier = rows.remember_in(join.changes.begin_labels())
    given = np.isfinite(rows.marks) & (rows.marks != earlier["mark"]) & ~rows.labelled_too_soon(seen)
    given &= ~rows.blank | (seen & (rows.ops != CREATED))
    emptied = np.isnan(rows.marks) & np.isfinite(earlier["mark"]) & (earlier["mark"] != join.decoder.default_mark)
    places = (given | emptied).nonzero()[0].tolist()
    times = _known_from(join, rows, seen, earlier["time"])[places]
    texts = np.datetime_as_string(times.clip(0).astype("datetime64[ms]"), timezone="UTC").tolist()
    labels = []
    for place, time, text in zip(places, times.tolist(), texts, strict=True):
        record = log.records[place]
        label = {settings.label_id_field: at(record, settings.id_field), settings.target: at(record, settings.target)}
        if rows.label_time_field:
            label[rows.label_time_field] = at(record, rows.label_time_field)
        labels.append(label | {CHANGED_AT: None if time == NO_TIME else text, RETRACTED: bool(emptied[place])})
    return places, labels


def _known_from(join: Join, rows: ChangedRows, seen: Flags, first_times: Times) -> Times:
    """NO_TIME if a file does not tell. A row's own time tells only if it has moved, as that of its last update does."""
    if join.settings.time_field is None:
        return rows.stamps  # the events go by these too
    moved = np.where(rows.times.starts > first_times, rows.times.starts, NO_TIME)
    times = np.maximum.reduce([rows.made_at, rows.label_times, moved])
    if rows.log.stamps is not None:
        times = np.where(times == NO_TIME, _by_place_in_log(join, rows, seen), times)
    return np.where(times == NO_TIME, NO_TIME, np.maximum(times, first_times))


def _by_place_in_log(join: Join, rows: ChangedRows, seen: Flags) -> Times:
    """Kafka's timestamp, while those agree with the new rows' times. In a replay, the time that those had reached."""
    state, wait = join.changes.state, join.settings.wait_ms
    new = ~seen & (rows.ops != UPDATED) & (rows.times.starts != NO_TIME)
    times = rows.times.starts[new]
    watermarks = EventTime(join.slack, join.changes.label_time).watermarks(times)
    clocks = np.append(state["clock"], times.clip(watermarks, watermarks + wait // _FAR))
    agree = np.append(state["stamps_agree"], rows.are_near(rows.stamps)[new])
    state["clock"], state["stamps_agree"] = clocks[-1], agree[-1]
    latest: NDArray[np.int64] = new.cumsum()
    return np.where(agree[latest] & (rows.stamps != NO_TIME), rows.stamps, clocks[latest])
