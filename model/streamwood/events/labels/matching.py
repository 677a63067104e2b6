"""A label finds its event, or waits for it."""

import math

from streamwood.compiled import kernel, step, subroutine
from streamwood.durations import SECOND
from streamwood.events.arrays import NONE, RETRACTED, Record, Records
from streamwood.events.counts import DELAY_BUCKETS, DELAYS_PER_DOUBLING, LABELS, LATENESS_BOUNDS
from streamwood.events.labels import queue
from streamwood.events.labels.evidence import note_disorder, note_label
from streamwood.events.labels.layout import CLOSED, GONE, WAITING, JoinConfig, Tables
from streamwood.events.labels.outcomes import DONE, MISDATED, give_label, leave_unknown, obstacle_to_label
from streamwood.events.labels.rows import find, note_change, row_at
from streamwood.events.labels.thinning import may_be_dropped
from streamwood.events.times import NO_TIME

MOST_EARLY = 2**20  # labels that wait for their events
EXPIRED_KEPT = 2**16  # of those that found none. Should one's event come after all, its silence is no label

_MATCHED, _EARLY, _REPEATED, _CORRECTED, _LATE, _NO_EVENT, _DROPPED = map(
    LABELS.index, ("matched", "early", "repeated", "corrected", "late", "no_event", "dropped")
)


@subroutine
def apply_label(tables: Tables, config: JoinConfig, label: Record, row: int) -> int:
    state, feed, position = tables.state[0], tables.feed[0], find(tables.waiting, label["key"])
    value = math.nan if label["value"] == RETRACTED else label["value"]
    time, earliest = label["time"], label["earliest"]
    if label["timeless"]:
        time = earliest = max(time, state["watermark"])
    if position == NONE:
        _keep_for_its_event(tables, label, value, time)
        return DONE
    entry = row_at(tables.waiting, position)
    need = obstacle_to_label(tables, config, entry)
    if need != DONE:
        return need
    delay = max(earliest - entry["time"], 0)
    delay = min(delay, config.wait) if label["timeless"] else delay
    is_first = math.isnan(entry["label"])
    if entry["label"] == value or (is_first and math.isnan(value)):
        kind = _REPEATED
    elif delay > config.wait or position < tables.waiting.span[0]["settled"]:
        kind = _LATE
    else:
        kind = _MATCHED if is_first else _CORRECTED
        give_label(tables, config, position, value, time, row)
    if kind in (_MATCHED, _LATE) and math.isfinite(value):
        _note_delay(state, config, delay)
        was_left_out = entry["status"] == CLOSED and not math.isnan(config.default) and is_first
        if delay <= config.wait and not was_left_out:  # labels that are sent again after an outage tell nothing
            note_disorder(feed, time)
        if kind == _MATCHED:
            note_label(tables, config, earliest, time, delay)
    state["labels"][kind] += not label["unusable"]
    return DONE


@kernel
def count_late(tables: Tables, config: JoinConfig, labels: Records, states: Records) -> None:
    """Those of them that will be late. They are counted in `states`, and the tables stay as they are."""
    for label in labels:
        position = find(tables.waiting, label["key"])
        if position != NONE and math.isfinite(label["value"]) and not label["timeless"]:
            entry = row_at(tables.waiting, position)
            if label["earliest"] > entry["time"] + config.wait and entry["label"] != label["value"]:
                states[0]["labels"][_LATE] += 1
                _note_delay(states[0], config, label["earliest"] - entry["time"])


@subroutine
def claim_early_labels(tables: Tables, config: JoinConfig, row: int) -> int:
    """For the events of the moment that has passed. So no event knows its own label, nor one of the same moment."""
    state, span, early = tables.state[0], tables.waiting.span[0], tables.early
    while span["claimed"] < span["end"]:
        entry = row_at(tables.waiting, span["claimed"])
        found = queue.find(early, entry["key"])
        if entry["status"] != GONE and found != NONE:
            need = obstacle_to_label(tables, config, entry)
            if need != DONE:
                return need
            label = early.entries[found]
            if label["status"] == WAITING:
                early.span[0]["waiting"] -= 1
                state["labels"][_EARLY] += 1
                _note_delay(state, config, 0)
            label["status"] = GONE
            if entry["status"] == WAITING and label["time"] + config.wait < entry["time"]:
                leave_unknown(tables, entry, MISDATED)
                note_change(tables.waiting, span["claimed"])
            elif math.isnan(entry["label"]):
                # One with no time that came first, as in a replay, may have become known at any time in the wait.
                time = NO_TIME if label["told"] == NO_TIME else max(label["time"], state["moment"])
                give_label(tables, config, span["claimed"], label["label"], time, row)
                if math.isfinite(label["label"]):
                    note_label(tables, config, label["time"], label["time"], max(label["time"] - entry["time"], 0))
        span["claimed"] += 1
    return DONE


@step
def expire_early_labels(tables: Tables, config: JoinConfig) -> None:
    state, span = tables.state[0], tables.early.span[0]
    while span["settled"] < span["end"]:
        label = tables.early.entries[span["settled"]]
        if label["status"] != GONE:
            is_over = label["time"] + config.wait < state["watermark"]
            if not is_over and span["next_number"] - label["number"] <= MOST_EARLY:
                break
            if not is_over:
                state["forgotten_label"] = max(state["forgotten_label"], label["time"])
            if label["status"] == WAITING:
                _stop_expecting(tables, label, _NO_EVENT)
            span["oldest_number"] = max(label["number"] - EXPIRED_KEPT, 0)
        span["settled"] += 1


@step
def _keep_for_its_event(tables: Tables, label: Record, value: float, time: int) -> None:
    state, early = tables.state[0], tables.early
    found = queue.find(early, label["key"])
    if found != NONE and found >= early.span[0]["settled"]:
        kind = _REPEATED if early.entries[found]["label"] == value else _CORRECTED
        state["labels"][kind] += not label["unusable"]
        early.entries[found]["label"] = value
        return
    entry = early.entries[queue.append(early, label["key"], time)]
    entry["label"], entry["told"] = value, NO_TIME if label["timeless"] else time
    if label["unusable"]:
        _stop_expecting(tables, entry, NONE)
    elif may_be_dropped(state, label["key"]):
        _stop_expecting(tables, entry, _DROPPED)


@step
def _stop_expecting(tables: Tables, label: Record, counted_as: int) -> None:
    label["status"] = CLOSED
    tables.early.span[0]["waiting"] -= 1
    if counted_as != NONE:
        tables.state[0]["labels"][counted_as] += 1


@step
def _note_delay(state: Record, config: JoinConfig, delay: int) -> None:
    state["lateness_seconds"] += delay / SECOND
    bucket = 0
    for bound in LATENESS_BOUNDS:
        bucket += delay > bound * config.wait
    state["lateness"][bucket] += 1
    state["delays"][min(int(DELAYS_PER_DOUBLING * math.log2(max(delay / SECOND, 1.0))), DELAY_BUCKETS - 1)] += 1
