"""The label join's loop. Before each event: take the labels that are due, and settle. Then let the event wait."""

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_bool, as_int, kernel, step, subroutine
from streamwood.events.arrays import NONE, Events, Ordered, Records
from streamwood.events.counts import EVENTS
from streamwood.events.labels.evidence import complete_before, has_found_usual_delay, has_stopped
from streamwood.events.labels.layout import JoinConfig, Tables, Waiting
from streamwood.events.labels.matching import apply_label, claim_early_labels, expire_early_labels
from streamwood.events.labels.misdated import note_order, vet_again, vet_earlier_events
from streamwood.events.labels.outcomes import (
    DONE,
    FOUND_USUAL_DELAY,
    release,
    retire,
    settle,
    tell_defaults,
)
from streamwood.events.labels.rows import (
    append,
    find,
    first_from,
    note_change,
    row_at,
    set_entity_keys,
)
from streamwood.events.labels.thinning import admit
from streamwood.events.times import NO_TIME
from streamwood.records.keys import NO_KEY

JOINED, REPEATED, NO_ID, UNUSABLE, BACKFILL = range(len(EVENTS))

Numbers = NDArray[np.int64]


@kernel
def join_events(
    tables: Tables, config: JoinConfig, events: Events, ordered: Ordered, start: int, kinds: Numbers, numbers: Numbers
) -> tuple[int, int]:
    """Fills in each event's kind, and its number if it is joined. Returns the row to go on from, and why it stopped."""
    state = tables.state[0]
    for row in range(start, len(kinds)):
        kind = UNUSABLE
        if events.usable[row]:
            moment, watermark = ordered.moments[row], ordered.watermarks[row]
            need = _advance(tables, config, ordered.labels, ordered.labels_before[row], moment, watermark, row)
            if need != DONE:
                return row, need
            kind = _kind(tables, config, events.keys[row], ordered.times[row])
            note_order(state, config, ordered.times[row])
        if kind == JOINED:
            numbers[row] = tables.waiting.span[0]["next_number"]
            _let_wait(tables, config, events, row, ordered.times[row])
        kinds[row] = kind
        state["events"][kind] += 1
    return len(kinds), DONE


@kernel
def catch_up(tables: Tables, config: JoinConfig, labels: Records, moment: int, next_label: int, ended: bool) -> int:
    """While no event comes. The `next_label` is evidence too; and so is the input's end, unless it is too early."""
    state, feed = tables.state[0], tables.feed[0]
    row = as_int(0)  # for a bare constant, all that is called would be compiled once more
    need = _advance(tables, config, labels, len(labels), moment, state["watermark"], row)
    now = moment if moment <= state["watermark"] + config.wait else state["watermark"]
    reached = now if next_label == NO_TIME and ended else next_label
    if need != DONE or reached == NO_TIME or has_stopped(tables, config, reached):
        return need
    before = min(complete_before(feed, reached), now)
    need = settle(tables, config, before, ended)
    need = release(tables, config, before, as_bool(True), row) if need == DONE else need
    retire(tables)
    return need


@kernel
def kinds_of(tables: Tables, config: JoinConfig, events: Events, kinds: Numbers) -> None:
    """Were each the next to come."""
    for row in range(len(kinds)):
        kinds[row] = _kind(tables, config, events.keys[row], events.times[row]) if events.usable[row] else UNUSABLE


@kernel
def labels_have_stopped(tables: Tables, config: JoinConfig) -> bool:
    return has_stopped(tables, config, tables.state[0]["watermark"])


@kernel
def note_predictions(waiting: Waiting, first: int, risks: NDArray[np.uint8], weights: NDArray[np.float64]) -> None:
    """For the newest events, from the number `first` on. Those that were dropped have no row."""
    for position in range(waiting.span[0]["end"] - 1, waiting.marks[0]["first"] - 1, -1):
        entry = row_at(waiting, position)
        place = entry["number"] - first
        if place < 0:
            break
        if place < len(risks):
            entry["risk"], entry["weight"] = risks[place], weights[place]
            note_change(waiting, position)


@kernel
def count_earlier(waiting: Waiting, time: int) -> int:
    """The rows before this time that are not settled."""
    span = waiting.span[0]
    return as_int(first_from(waiting, span["settled"], span["end"], float(time)) - span["settled"])


@subroutine
def _advance(
    tables: Tables, config: JoinConfig, labels: Records, due: int, moment: int, watermark: int, row: int
) -> int:
    state, feed = tables.state[0], tables.feed[0]
    need = claim_early_labels(tables, config, row) if moment != state["moment"] else DONE
    if need != DONE:
        return need
    while state["labels_taken"] < due:
        need = apply_label(tables, config, labels[state["labels_taken"]], row)
        if need != DONE:
            return need
        state["labels_taken"] += 1
    if watermark < state["watermark"]:
        vet_again(tables, config, watermark)
    state["moment"], state["watermark"] = moment, watermark
    expire_early_labels(tables, config)
    before = min(complete_before(feed, feed["reached"]), watermark)
    need = settle(tables, config, before, as_bool(False))
    need = tell_defaults(tables, config, before, row) if need == DONE else need
    need = release(tables, config, before, as_bool(False), row) if need == DONE else need
    retire(tables)
    return FOUND_USUAL_DELAY if need == DONE and has_found_usual_delay(tables, config) else need


@step
def _kind(tables: Tables, config: JoinConfig, key: int, time: int) -> int:
    state = tables.state[0]
    if key == NO_KEY:
        return NO_ID
    position = find(tables.waiting, key)
    if position != NONE and time <= row_at(tables.waiting, position)["time"] + config.wait:
        return REPEATED
    # Its wait was over before it came: its features know its future, and its label may be long gone.
    return BACKFILL if time + config.wait < state["watermark"] or time < state["forgotten_label"] else JOINED


@step
def _let_wait(tables: Tables, config: JoinConfig, events: Events, row: int, time: int) -> None:
    waiting, span = tables.waiting, tables.waiting.span[0]
    stands_for = admit(tables, config, events.keys[row])
    if stands_for:
        position = append(waiting, events.keys[row], time)
        entry = row_at(waiting, position)
        entry["stands_for"] = stands_for
        tables.state[0]["need"] += entry["stands_for"]
        set_entity_keys(waiting, position, events.entity_keys[row])
    else:
        span["next_number"] += 1
    vet_earlier_events(tables, config)
