"""The feature store's loop. Before each event its entities hear of the labels that came; then its features are read."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_int, kernel, step, subroutine
from streamwood.events.arrays import NONE, Keys, Record, Updates
from streamwood.events.features.aggregates import (
    correct_last_label,
    read_counts,
    read_gap,
    read_habits,
    read_label_means,
    seconds_since,
    update_counts,
    update_habits,
    update_label_means,
    update_last_event,
    update_last_label,
    update_unlabelled,
    usual_label,
)
from streamwood.events.features.layout import BLANK, OVERALL, EntityTable, StoreConfig, Sums
from streamwood.events.features.plan import (
    AGAINST_HABITS,
    COUNTS,
    LAST_LABEL,
    RECENT,
    SINCE_CHANGE,
    SINCE_EVENT,
    SINCE_LABEL,
)
from streamwood.events.features.table import find_row, row_for
from streamwood.records.keys import NO_KEY

# What an event is to the store. One that is AGAIN has been NEW before; one that is ASKED is only read for.
NEW, AGAIN, ASKED, SKIPPED = range(4)

_REACH = 3.0  # ranges: a number further outside those so far moves an entity's mean no more than one this far out
_LABELS_BEFORE_REACH = 30


class EventRows(NamedTuple):
    """Consecutive events."""

    roles: NDArray[np.uint8]
    moments: NDArray[np.int64]
    entity_keys: Keys
    amounts: Sums


@kernel
def take_events(table: EntityTable, config: StoreConfig, events: EventRows, updates: Updates, features: Sums) -> None:
    """`features` is [events, entity fields + 1, features]. Updates after the last event are taken too."""
    state, taken = table.state[0], 0
    for row in range(len(events.roles) + 1):
        while taken < len(updates.changes) and updates.changes[taken]["row"] <= row:
            if updates.changes[taken]["told"] >= state["moment"]:
                _count_pending(table, config, state["moment"])
            _hear(table, config, updates.changes[taken], updates.entity_keys[taken])
            taken += 1
        if row == len(events.roles) or events.roles[row] == SKIPPED:
            continue
        moment = events.moments[row]
        if moment != state["moment"]:
            _count_pending(table, config, min(state["moment"], moment))  # so one that was misdated leaves no mark
            state["moment"] = moment
        _read_event(table, config, events, row, features[row])
        if events.roles[row] == NEW:
            for field in range(events.entity_keys.shape[1]):
                table.pending_keys[state["pending"], field] = events.entity_keys[row, field]
            for field in range(events.amounts.shape[1]):
                table.pending_amounts[state["pending"], field] = events.amounts[row, field]
            state["pending"] += 1


@kernel
def read_events(table: EntityTable, config: StoreConfig, events: EventRows, features: Sums) -> None:
    for row in range(len(events.roles)):
        if events.roles[row] != SKIPPED:
            _read_event(table, config, events, row, features[row])


@kernel
def count_pending_of_known(table: EntityTable, config: StoreConfig) -> None:
    """For a copy that holds only some entities. It gains no others."""
    time = table.state[0]["moment"]
    for event in range(table.state[0]["pending"]):
        _count(table, config, as_int(OVERALL), time, table.pending_amounts[event])
        for key in table.pending_keys[event]:
            row = find_row(table, key)
            if key != NO_KEY and row != NONE:
                _count(table, config, row, time, table.pending_amounts[event])


@subroutine
def _count_pending(table: EntityTable, config: StoreConfig, time: int) -> None:
    for event in range(table.state[0]["pending"]):
        _count(table, config, as_int(OVERALL), time, table.pending_amounts[event])
        for key in table.pending_keys[event]:
            if key != NO_KEY:
                _count(table, config, row_for(table, config, key, time), time, table.pending_amounts[event])
    table.state[0]["pending"] = 0


@subroutine
def _count(table: EntityTable, config: StoreConfig, row: int, time: int, amounts: Sums) -> None:
    rows = table.rows
    for last in (rows.last_events["time"], rows.last_labels["time"]):
        if last[row] > time + config.slack:  # or its sums would not decay until then
            last[row] = time
    update_counts(rows.counts[row], rows.unlabelled[row], config.rates, time - rows.last_events[row]["time"])
    update_habits(rows.habits[row], rows.counts[row], amounts)
    update_last_event(rows.last_events[row], time)


@subroutine
def _hear(table: EntityTable, config: StoreConfig, change: Record, keys: Keys) -> None:
    state, is_first = table.state[0], math.isnan(change["old"])
    old = 0.0 if is_first else min(max(_value(state, config, change["old"]), state["lowest"]), state["highest"])
    new = 0.0 if math.isnan(change["new"]) else _within_reach(state, _value(state, config, change["new"]))
    change["old_value"], change["new_value"] = old, new
    _hear_in(table, config, as_int(OVERALL), change, old, new)
    for key in keys:
        if key != NO_KEY:
            row = row_for(table, config, key, change["told"]) if is_first else find_row(table, key)
            if is_first or (row != NONE and table.rows.last_labels[row]["time"] >= change["told"]):
                _hear_in(table, config, row, change, old, new)


@subroutine
def _hear_in(table: EntityTable, config: StoreConfig, row: int, change: Record, old: float, new: float) -> None:
    rows, last = table.rows, table.rows.last_labels[row]
    gained = 1.0 if math.isnan(change["old"]) else -1.0 if math.isnan(change["new"]) else 0.0
    sums, counts = rows.label_sums[row], rows.label_counts[row]
    update_label_means(sums, counts, config.rates, change["told"] - last["time"], new - old, gained)
    update_unlabelled(rows.unlabelled[row], config.rates, rows.last_events[row]["time"] - change["event_time"], -gained)
    label = change["new"] if config.classifies or gained < 0 else new
    if gained > 0:
        update_last_label(last, change["told"], label, new)
    else:
        correct_last_label(last, change["told"], label, new - old, usual_label(sums, counts))


@step
def _value(state: Record, config: StoreConfig, label: float) -> float:
    """What is averaged."""
    if config.classifies:
        return 1.0 if (label == state["reference"]) != state["inverted"] else 0.0
    return float(np.float32(label))


@step
def _within_reach(state: Record, value: float) -> float:
    reach = _REACH * (state["highest"] - state["lowest"])
    if reach > 0 and state["labels"] >= _LABELS_BEFORE_REACH:
        value = min(max(value, state["lowest"] - reach), state["highest"] + reach)
    state["lowest"], state["highest"] = min(state["lowest"], value), max(state["highest"], value)
    state["labels"] += 1
    return value


@subroutine
def _read_event(table: EntityTable, config: StoreConfig, events: EventRows, event: int, features: Sums) -> None:
    rows, lives, fields = table.rows, len(config.rates), events.entity_keys.shape[1]
    now, amounts = events.moments[event], events.amounts[event]
    means, shares = COUNTS + lives, COUNTS + 2 * lives
    priors = features[fields, means:shares]
    priors.fill(usual_label(rows.label_sums[OVERALL], rows.label_counts[OVERALL]))
    for field in range(fields, -1, -1):  # the overall means come first, and are then the others' priors
        if field < fields and events.entity_keys[event, field] == NO_KEY:
            continue
        row = OVERALL if field == fields else find_row(table, events.entity_keys[event, field])
        counted = events.roles[event] == AGAIN and row != NONE and rows.last_events[row]["time"] >= now
        row, own = BLANK if row == NONE else row, features[field]
        last_event, last, counts = rows.last_events[row], rows.last_labels[row], own[COUNTS:means]
        age = now - last_event["time"]
        read_counts(rows.counts[row], rows.unlabelled[row], config.rates, age, counted, counts, own[shares:])
        read_habits(rows.habits[row], counts, amounts, counted, own[AGAINST_HABITS:COUNTS])
        age = now - last["time"]
        read_label_means(rows.label_sums[row], rows.label_counts[row], config.rates, age, priors, own[means:shares])
        own[LAST_LABEL], own[RECENT], own[SINCE_EVENT] = (
            last["label"],
            last["recent"],
            read_gap(last_event, now, counted),
        )
        own[SINCE_LABEL], own[SINCE_CHANGE] = seconds_since(last["time"], now), seconds_since(last["changed"], now)
