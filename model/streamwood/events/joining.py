"""The join's loop. For each event: move the clock, take the labels that are due, settle, and describe its entities."""

import numpy as np

from streamwood.compiled import kernel, step, subroutine
from streamwood.events.clock import tick
from streamwood.events.coming import fill, remove_first
from streamwood.events.counts import EVENTS
from streamwood.events.entities import add_entity, find_entity
from streamwood.events.history import LABEL_MEANS, clear, describe, note_event, usual_label
from streamwood.events.keys import NO_KEY
from streamwood.events.layout import HALF_LIVES, NONE, OVERALL, Events, Tables, Terms
from streamwood.events.matching import apply_label, claim_early_label, drop_oldest, find_event, settle
from streamwood.events.queues import append, is_full
from streamwood.events.silence import known_up_to, note_arrival

# What is known of the labels that have not been added,
MORE, ENDED, UNAVAILABLE = range(3)
# and why the loop has stopped.
DONE, NEEDS_LABELS, NEEDS_ROOM = range(3)

_JOINED, _REPEATED, _NO_ID, _UNUSABLE = map(EVENTS.index, ("joined", "repeated", "no_id", "unusable"))


@kernel
def join_events(tables: Tables, terms: Terms, events: Events, start: int, supply: int) -> tuple[int, int]:
    """Returns the row to go on from, and why it stopped. With no events, it only takes the labels that are due."""
    state = tables.state[0]
    if not len(events.keys):
        return 0, _catch_up(tables, terms, supply)
    for row in range(start, len(events.keys)):
        kind = _JOINED if state["ticked"] else _kind(tables, terms, events, row)
        if kind == _JOINED:
            if not state["ticked"]:
                tick(state, tables.waiting, terms, events.times[row])
            need = _catch_up(tables, terms, supply)
            state["ticked"] = need != DONE
            if need != DONE:
                return row, need
            _join(tables, terms, events, row)
        elif kind != _UNUSABLE:
            _describe(tables, terms, events, row, state["clock"], kind != _REPEATED)
        state["events"][kind] += 1
        events.settled_before[row] = tables.waiting.span[0]["settled"]
    return len(events.keys), DONE


@kernel
def peek_at_events(tables: Tables, terms: Terms, events: Events) -> None:
    """Describe each as if it were the next to come."""
    for row in range(len(events.keys)):
        kind = _kind(tables, terms, events, row)
        if kind != _UNUSABLE:
            now = max(events.times[row], tables.state[0]["clock"])
            _describe(tables, terms, events, row, now, kind != _REPEATED)


@step
def _kind(tables: Tables, terms: Terms, events: Events, row: int) -> int:
    if not events.usable[row]:
        return _UNUSABLE
    if events.keys[row] == NO_KEY:
        return _NO_ID
    position = find_event(tables, events.keys[row])
    if position != NONE and events.times[row] <= tables.waiting.entries[position]["time"] + terms.wait:
        return _REPEATED
    return _JOINED


@subroutine
def _catch_up(tables: Tables, terms: Terms, supply: int) -> int:
    state = tables.state[0]
    while True:
        if not fill(state, tables.coming, tables.inbox) and supply == MORE:
            return NEEDS_LABELS
        if not state["coming"] or not state["since_leap"] or tables.coming[0]["time"] > state["due"]:
            break
        if is_full(tables.early):
            return NEEDS_ROOM
        note_arrival(tables, tables.coming[0])
        apply_label(tables, terms, tables.coming[0])
        remove_first(state, tables.coming)
    if supply != UNAVAILABLE:
        settle(tables, terms, known_up_to(tables, terms))
    return DONE


@step
def _join(tables: Tables, terms: Terms, events: Events, row: int) -> None:
    span, now = tables.waiting.span[0], tables.state[0]["clock"]
    if span["end"] - span["settled"] >= terms.most_waiting:
        drop_oldest(tables)
    number = events.numbers[row] = span["end"]
    position = append(tables.waiting, events.keys[row], now, np.nan)
    slots = tables.waiting.slots[position]
    note_event(tables.entities[OVERALL], terms.rates, now, events.amounts[row])
    for field in range(len(slots)):
        slots[field], key = NONE, events.entity_keys[row, field]
        if key != NO_KEY:
            slot = find_entity(tables, key)
            slots[field] = slot if slot != NONE else add_entity(tables, terms, key, number, slots[:field])
            note_event(tables.entities[slots[field]], terms.rates, now, events.amounts[row])
    _describe(tables, terms, events, row, now, False)
    claim_early_label(tables, terms, position)  # only now: an event is never told its own label


@subroutine
def _describe(tables: Tables, terms: Terms, events: Events, row: int, now: int, unnoted: bool) -> None:
    """An event that the entities have not noted is noted on a copy of each."""
    fields, copy = events.entity_keys.shape[1], events.scratch[0]
    priors = events.features[row, fields, LABEL_MEANS : LABEL_MEANS + HALF_LIVES]
    for life in range(HALF_LIVES):
        priors[life] = usual_label(tables.entities[OVERALL])
    for field in range(fields, -1, -1):  # the overall means come first, and are then the others' priors
        if field < fields and events.entity_keys[row, field] == NO_KEY:
            continue
        slot = OVERALL if field == fields else find_entity(tables, events.entity_keys[row, field])
        if slot == NONE:
            clear(copy)
        else:
            events.scratch[0] = tables.entities[slot]
        if unnoted or slot == NONE:
            note_event(copy, terms.rates, now, events.amounts[row])
        describe(copy, terms.rates, now, events.amounts[row], priors, events.features[row, field])
