"""The table of entities: finding a row, and making room by forgetting one that has long been quiet."""

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_int, kernel, step, subroutine
from streamwood.events.history import clear
from streamwood.events.layout import ENTITY, NONE, OVERALL, Index, Records, Tables, Terms
from streamwood.events.queues import bucket_of, empty_buckets

BYTES_PER_ENTITY = ENTITY.itemsize + 12  # with its share of the index
_CANDIDATES = 32  # more than an event can have entities, so one of them can always go


def entity_index(rows: Records, used: int) -> Index:
    index = Index(np.empty(len(rows), np.int32), empty_buckets(len(rows)))
    _link_all(rows, index, used)
    return index


@step
def find_entity(tables: Tables, key: int) -> int:
    chain, buckets = tables.entity_index
    slot = as_int(buckets[bucket_of(buckets, key)])
    while slot != NONE and tables.entities[slot]["key"] != key:
        slot = as_int(chain[slot])
    return slot


@subroutine
def add_entity(tables: Tables, terms: Terms, key: int, number: int, in_use: NDArray[np.int32]) -> int:
    state = tables.state[0]
    slot = as_int(state["entities"])
    if slot < terms.most_entities:
        state["entities"] += 1
    else:
        slot = _quietest(tables, in_use)
        _unlink(tables.entities, tables.entity_index, slot)
        state["forgotten"] += 1
    row = tables.entities[slot]
    clear(row)
    row["key"], row["born"] = key, number
    _link(tables.entities, tables.entity_index, slot)
    return slot


@step
def _quietest(tables: Tables, in_use: NDArray[np.int32]) -> int:
    """Of the next few rows, the one whose last event is the oldest."""
    state, rows, best = tables.state[0], tables.entities, NONE
    for _ in range(_CANDIDATES):
        slot = state["hand"] = state["hand"] % (state["entities"] - 1) + 1
        free = True
        for used in in_use:
            free &= used != slot
        if free and (best == NONE or rows[slot]["seen"] < rows[best]["seen"]):
            best = slot
    return best


@step
def _link(rows: Records, index: Index, slot: int) -> None:
    bucket = bucket_of(index.buckets, rows[slot]["key"])
    index.chain[slot] = index.buckets[bucket]
    index.buckets[bucket] = slot


@step
def _unlink(rows: Records, index: Index, slot: int) -> None:
    bucket = bucket_of(index.buckets, rows[slot]["key"])
    earlier = index.buckets[bucket]
    if earlier == slot:
        index.buckets[bucket] = index.chain[slot]
        return
    while index.chain[earlier] != slot:
        earlier = index.chain[earlier]
    index.chain[earlier] = index.chain[slot]


@kernel
def _link_all(rows: Records, index: Index, used: int) -> None:
    for slot in range(OVERALL + 1, used):
        _link(rows, index, slot)
