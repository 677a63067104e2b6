"""A label finds its event, or waits for it; and an event whose wait is over is settled."""

import math

import numpy as np

from streamwood.compiled import as_int, step, subroutine
from streamwood.events.counts import LABELS, LATENESS_BOUNDS, SETTLED
from streamwood.events.history import correct_label, note_label
from streamwood.events.layout import DROPPED, NONE, OVERALL, Record, Tables, Terms
from streamwood.events.queues import append, find

REMEMBERED = 2**18  # settled events, so that a late label can be told from one that has no event
MOST_EARLY = 2**20  # labels that wait for their events

_MATCHED, _EARLY, _REPEATED, _CORRECTED, _LATE, _NO_EVENT = map(
    LABELS.index, ("matched", "early", "repeated", "corrected", "late", "no_event")
)
_LABELLED, _DEFAULT, _UNLABELLED, _DROPPED = map(SETTLED.index, ("labelled", "default", "unlabelled", "dropped"))
_REACH = 3.0  # ranges: a number further outside those so far moves an entity's mean no more than one this far out
_LABELS_BEFORE_REACH = 30


@step
def find_event(tables: Tables, key: int) -> int:
    return find(tables.waiting, key, tables.waiting.span[0]["settled"] - REMEMBERED)


@subroutine
def apply_label(tables: Tables, terms: Terms, label: Record) -> None:
    state, span = tables.state[0], tables.waiting.span[0]
    known_at = max(label["time"], state["was_due"])
    position = find_event(tables, label["key"])
    if position == NONE:
        _keep_for_its_event(tables, label)
        return
    entry = tables.waiting.entries[position]
    after = max((known_at if label["timeless"] else label["time"]) - entry["time"], 0)
    in_time, is_settled = label["timeless"] or after <= terms.wait, position + span["base"] < span["settled"]
    if entry["label"] == label["label"]:
        state["labels"][_REPEATED] += 1
    elif is_settled or not in_time:
        _count(state, terms, _LATE, after)
        if after <= terms.wait and entry["label"] != DROPPED:  # it was sent in time, so the labels are behind
            state["held"] = True
    else:
        if math.isnan(entry["label"]):
            _count(state, terms, _MATCHED, after)
        else:
            state["labels"][_CORRECTED] += 1
        _tell_entities(tables, terms, position, label["label"], known_at)
        entry["label"] = label["label"]


@subroutine
def claim_early_label(tables: Tables, terms: Terms, position: int) -> None:
    entry = tables.waiting.entries[position]
    found = find(tables.early, entry["key"], tables.early.span[0]["settled"])
    if found != NONE and not math.isnan(tables.early.entries[found]["label"]):
        label = tables.early.entries[found]["label"]
        tables.early.entries[found]["label"] = np.nan
        _count(tables.state[0], terms, _EARLY, 0)
        _tell_entities(tables, terms, position, label, entry["time"])
        entry["label"] = label


@subroutine
def settle(tables: Tables, terms: Terms, up_to: int) -> None:
    """The events, and the early labels, whose wait ended before this time."""
    state, span, early = tables.state[0], tables.waiting.span[0], tables.early.span[0]
    while span["settled"] < span["end"]:
        position = span["settled"] - span["base"]
        entry = tables.waiting.entries[position]
        if entry["time"] + terms.wait >= up_to:
            break
        if not math.isnan(entry["label"]):
            state["settled"][_LABELLED] += 1
        elif math.isnan(terms.default):
            state["settled"][_UNLABELLED] += 1
        else:
            state["settled"][_DEFAULT] += 1
            _tell_entities(tables, terms, position, terms.default, state["due"])
            entry["label"] = terms.default
        span["settled"] += 1
    while early["settled"] < early["end"]:
        if tables.early.entries[early["settled"] - early["base"]]["time"] + terms.wait >= up_to:
            break
        _expire_early_label(tables)


@subroutine
def drop_oldest(tables: Tables) -> None:
    """It is not learned even if it has a label: those that get one early are no fair sample."""
    span = tables.waiting.span[0]
    tables.waiting.entries[span["settled"] - span["base"]]["label"] = DROPPED
    tables.state[0]["settled"][_DROPPED] += 1
    span["settled"] += 1


@step
def _keep_for_its_event(tables: Tables, label: Record) -> None:
    state, early = tables.state[0], tables.early
    found = find(early, label["key"], early.span[0]["settled"])
    if found != NONE and not math.isnan(early.entries[found]["label"]):
        state["labels"][_REPEATED if early.entries[found]["label"] == label["label"] else _CORRECTED] += 1
        early.entries[found]["label"] = label["label"]
        return
    append(early, label["key"], state["due"], label["label"])
    if early.span[0]["end"] - early.span[0]["settled"] > MOST_EARLY:
        _expire_early_label(tables)


@step
def _expire_early_label(tables: Tables) -> None:
    span = tables.early.span[0]
    tables.state[0]["labels"][_NO_EVENT] += not math.isnan(
        tables.early.entries[span["settled"] - span["base"]]["label"]
    )
    span["settled"] += 1


@subroutine
def _tell_entities(tables: Tables, terms: Terms, position: int, label: float, now: int) -> None:
    entry = tables.waiting.entries[position]
    value = np.float64(np.float32(_value(tables.state[0], terms, label)))  # as `counted` will hold it
    is_first, last = math.isnan(entry["label"]), label if terms.classifies else value
    for field in range(-1, tables.waiting.slots.shape[1]):
        slot = _slot(tables, position, field)
        if slot == NONE:
            continue
        if is_first:
            note_label(tables.entities[slot], terms.rates, now, entry["time"], last, value)
        else:
            then = entry["time"] + as_int(entry["after"])
            correct_label(tables.entities[slot], terms.rates, then, last, value - entry["counted"])
    entry["counted"] = value
    if is_first:
        entry["after"] = now - entry["time"]


@step
def _slot(tables: Tables, position: int, field: int) -> int:
    """Of one of an event's entities, unless it has been forgotten since. Field -1 is the one that all events share."""
    if field < 0:
        return OVERALL
    slot = as_int(tables.waiting.slots[position, field])
    if slot == NONE or tables.entities[slot]["born"] > position + tables.waiting.span[0]["base"]:
        return NONE
    return slot


@step
def _value(state: Record, terms: Terms, label: float) -> float:
    if terms.classifies:
        return 1.0 if (label == state["reference"]) != state["inverted"] else 0.0
    reach = _REACH * (state["highest"] - state["lowest"])
    if reach > 0 and state["labels"][_MATCHED] >= _LABELS_BEFORE_REACH:
        label = min(max(label, state["lowest"] - reach), state["highest"] + reach)
    state["lowest"], state["highest"] = min(state["lowest"], label), max(state["highest"], label)
    return label


@step
def _count(state: Record, terms: Terms, kind: int, after: int) -> None:
    state["labels"][kind] += 1
    state["lateness_seconds"] += after / 1000
    bucket = 0
    for bound in LATENESS_BOUNDS:
        bucket += after > bound * terms.wait
    state["lateness"][bucket] += 1
