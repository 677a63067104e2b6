"""The table of entities: finding a row, and making room by forgetting one that tells little."""

import math

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_int, kernel, step, subroutine
from streamwood.events.arrays import NONE, Keys, Records, link, newest_in_bucket, unlink
from streamwood.events.features.aggregates import left, usual_label
from streamwood.events.features.layout import (
    BLANK,
    FIRST_ENTITY,
    HABITS,
    OVERALL,
    Aggregates,
    EntityTable,
    StoreConfig,
    Sums,
)

_CANDIDATES = 32
_EVENTS_PER_SURPRISE = 32.0  # a label as far from the usual one as labels go is worth so many events


@step
def find_row(table: EntityTable, key: int) -> int:
    row = newest_in_bucket(table.by_key, key)
    while row != NONE and table.rows.keys[row] != key:
        row = as_int(table.by_key.chain[row])
    return row


@kernel
def find_rows(table: EntityTable, keys: Keys, rows: NDArray[np.int64]) -> None:
    for place in range(len(keys)):
        rows[place] = find_row(table, keys[place])


@subroutine
def row_for(table: EntityTable, config: StoreConfig, key: int, now: int) -> int:
    state, row = table.state[0], find_row(table, key)
    if row != NONE:
        return row
    if state["rows"] < config.most_rows:
        row = as_int(state["rows"])
        state["rows"] += 1
    else:
        row = _least_worth(table, config, now)
        unlink(table.by_key, table.rows.keys[row], row)
        state["forgotten"] += 1
    _clear(table.rows, row)
    table.rows.keys[row] = key
    link(table.by_key, key, row)
    return row


@kernel
def link_all(table: EntityTable) -> None:
    for row in range(FIRST_ENTITY, table.state[0]["rows"]):
        link(table.by_key, table.rows.keys[row], row)


@kernel
def forget_rows(table: EntityTable, config: StoreConfig, holes: NDArray[np.int64]) -> None:
    """The last row moves into each hole. They descend; or each is NONE, for a row that tells little."""
    state, keys = table.state[0], table.rows.keys
    for hole in holes:
        row, last = _least_worth(table, config, state["moment"]) if hole == NONE else hole, state["rows"] - 1
        unlink(table.by_key, keys[row], row)
        if row != last:
            unlink(table.by_key, keys[last], last)
            _copy(table.rows, last, row)
            link(table.by_key, keys[row], row)
        state["rows"] = last


@kernel
def list_labels(last_labels: Records, recent: Sums, labels: Sums) -> int:
    """Each class code that is held, and few of them twice. Returns how many `labels` it has filled."""
    count = 0
    for row in range(len(last_labels)):
        label = last_labels[row]["label"]
        place = as_int(label) & (len(recent) - 1) if math.isfinite(label) else NONE
        if place != NONE and recent[place] != label:
            labels[count] = recent[place] = label
            count += 1
    return count


@step
def _least_worth(table: EntityTable, config: StoreConfig, now: int) -> int:
    """Of the next few rows. Newcomers mostly replace each other, so a table that is too small does not thrash."""
    state, best, least = table.state[0], FIRST_ENTITY, math.inf
    for _ in range(_CANDIDATES):
        row = state["hand"] = max((state["hand"] + 1) % state["rows"], FIRST_ENTITY)
        worth = _worth(table, config, row, now)
        if worth < least:
            best, least = row, worth
    return best


@subroutine
def _worth(table: EntityTable, config: StoreConfig, row: int, now: int) -> float:
    """How busy it has lately been, and how far its labels have lately been from everyone's."""
    state, rows, life = table.state[0], table.rows, len(config.rates) - HABITS
    worth = rows.counts[row, life] * left(config.rates[life], now - rows.last_events[row]["time"])
    if 0.5 < worth <= 1:
        # It has come once, lately. Among those the key decides, or entities that take turns would all go in turn.
        worth = 0.5 + (rows.keys[row] >> 11) / 2**54
    usual = usual_label(rows.label_sums[OVERALL], rows.label_counts[OVERALL])
    surprise = abs(rows.label_sums[row, life] - usual * rows.label_counts[row, life])
    surprise *= left(config.rates[life], now - rows.last_labels[row]["time"]) / (state["highest"] - state["lowest"])
    return float(worth + _EVENTS_PER_SURPRISE * surprise if math.isfinite(surprise) else worth)


@step
def _clear(rows: Aggregates, row: int) -> None:
    rows.last_events[row], rows.last_labels[row] = rows.last_events[BLANK], rows.last_labels[BLANK]
    rows.counts[row].fill(0.0)
    rows.unlabelled[row].fill(0.0)
    rows.habits[row].fill(math.nan)
    rows.label_sums[row].fill(0.0)
    rows.label_counts[row].fill(0.0)


@step
def _copy(rows: Aggregates, old: int, new: int) -> None:
    rows.keys[new] = rows.keys[old]
    rows.last_events[new], rows.last_labels[new] = rows.last_events[old], rows.last_labels[old]
    for life in range(rows.counts.shape[1]):
        rows.counts[new, life] = rows.counts[old, life]
        rows.label_sums[new, life] = rows.label_sums[old, life]
        rows.label_counts[new, life] = rows.label_counts[old, life]
    for life in range(rows.unlabelled.shape[1]):
        rows.unlabelled[new, life] = rows.unlabelled[old, life]
    for field in range(rows.habits.shape[1]):
        for life in range(HABITS):
            rows.habits[new, field, life] = rows.habits[old, field, life]
