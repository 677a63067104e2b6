"""An event's outcome: labelled, default or unknown. It is decided once, and its entities hear of it."""

import math

from streamwood.compiled import step, subroutine
from streamwood.events.arrays import UNKNOWN, Record
from streamwood.events.counts import SETTLED, UNKNOWN_BECAUSE
from streamwood.events.labels.blocking import is_blocked
from streamwood.events.labels.evidence import OUTAGE, UNDECIDED, verdict_on
from streamwood.events.labels.layout import (
    CLOSED,
    DEFAULTED,
    GONE,
    LEARNED,
    WAITING,
    JoinConfig,
    Tables,
)
from streamwood.events.labels.thinning import stop_waiting
from streamwood.events.times import NO_TIME

# Why a kernel has stopped. It goes on from there when it is called again.
DONE, NEEDS_ROOM, NEEDS_PREDICTIONS, FOUND_USUAL_DELAY = range(4)
REMEMBERED = 2**18  # settled events, so that a late label can be told from one that has no event

_LABELLED, _DEFAULT, _UNLABELLED, _UNKNOWN = map(SETTLED.index, ("labelled", "default", "unlabelled", "unknown"))
_DECLARED, _BLOCKED, _OUTAGE, MISDATED = map(UNKNOWN_BECAUSE.index, ("declared", "blocked", "outage", "misdated"))


@step
def obstacle_to_label(tables: Tables, config: JoinConfig, entry: Record) -> int:
    """What is lacking before this event can be given a label."""
    return _obstacle(tables, entry, math.isnan(config.default) and config.caller_blocks)


@step
def _obstacle(tables: Tables, entry: Record, needs_prediction: bool) -> int:
    state = tables.state[0]
    if state["updates"] == len(tables.updates.changes) or state["outcomes"] == len(tables.outcomes):
        return NEEDS_ROOM
    return NEEDS_PREDICTIONS if needs_prediction and entry["number"] >= state["predicted"] else DONE


@subroutine
def give_label(tables: Tables, config: JoinConfig, position: int, label: float, time: int, row: int) -> None:
    """NaN takes its label away. Without a default label, nothing is gained by waiting, so it is learned at once."""
    entry = tables.waiting.entries[position]
    if entry["status"] != CLOSED:
        _tell_entities(tables, position, entry["label"], label, time, row)
    entry["label"] = label
    if math.isnan(config.default) and entry["status"] == WAITING and math.isfinite(label):
        if entry["weight"] == 0:
            leave_unknown(tables, entry, _BLOCKED)
        else:
            _learn(tables, entry, _LABELLED, LEARNED, row)
            tables.waiting.span[0]["learned"] += 1


@subroutine
def settle(tables: Tables, config: JoinConfig, before: int, is_last_word: bool, row: int) -> int:
    """The events whose wait ended before this time, in their own order."""
    span = tables.waiting.span[0]
    while span["settled"] < span["claimed"]:
        entry = tables.waiting.entries[span["settled"]]
        if entry["status"] == WAITING or entry["status"] == LEARNED:
            if entry["time"] + config.wait >= before:
                break
            if entry["status"] == LEARNED:
                entry["status"] = CLOSED
                span["learned"] -= 1
            else:
                need = _obstacle(tables, entry, config.watches_blocking or config.caller_blocks)
                if need != DONE or not _decide(tables, config, entry, before, is_last_word, row):
                    return need
        span["settled"] += 1
    return DONE


@subroutine
def tell_defaults(tables: Tables, config: JoinConfig, before: int, row: int) -> int:
    """Apart from `settle`, which may look ahead at the labels while no event comes. Features never do."""
    span = tables.waiting.span[0]
    while span["told"] < span["settled"]:
        entry = tables.waiting.entries[span["told"]]
        if entry["status"] == DEFAULTED:
            if entry["time"] + config.wait >= before:
                break
            if tables.state[0]["updates"] == len(tables.updates.changes):
                return NEEDS_ROOM
            _tell_entities(tables, span["told"], math.nan, config.default, before, row)
        if entry["status"] != GONE:
            span["oldest_number"] = max(entry["number"] - REMEMBERED, 0)
        span["told"] += 1
    return DONE


@step
def leave_unknown(tables: Tables, entry: Record, reason: int) -> None:
    state = tables.state[0]
    state["settled"][_UNKNOWN] += 1
    state["unknown"][reason] += 1
    stop_waiting(tables, entry, CLOSED)


@step
def _decide(tables: Tables, config: JoinConfig, entry: Record, now: int, is_last_word: bool, row: int) -> bool:
    """False if that has to wait for more labels."""
    state, label = tables.state[0], entry["label"]
    if label == UNKNOWN or entry["weight"] == 0 or entry["time"] == NO_TIME:
        reason = _DECLARED if label == UNKNOWN else _BLOCKED if entry["weight"] == 0 else MISDATED
        leave_unknown(tables, entry, reason)
    elif math.isnan(config.default):
        if math.isnan(label):
            state["settled"][_UNLABELLED] += 1
            stop_waiting(tables, entry, CLOSED)
        else:
            _learn(tables, entry, _LABELLED, CLOSED, row)
    else:
        verdict = verdict_on(tables, config, entry["time"], is_last_word)
        if verdict == UNDECIDED:
            return False
        if verdict == OUTAGE:  # even if it has a label: those of such a stretch are no fair sample
            leave_unknown(tables, entry, _OUTAGE)
        elif config.watches_blocking and _is_blocked(state, entry):
            leave_unknown(tables, entry, _BLOCKED)
        elif math.isnan(label):
            entry["label"], entry["told"] = config.default, now
            _learn(tables, entry, _DEFAULT, DEFAULTED, row)
        else:
            _learn(tables, entry, _LABELLED, CLOSED, row)
    return True


@step
def _is_blocked(state: Record, entry: Record) -> bool:
    """A label that has come is always believed."""
    silent = math.isnan(entry["label"])
    return is_blocked(state, entry["risk"], not silent) and silent


@step
def _learn(tables: Tables, entry: Record, kind: int, status: int, row: int) -> None:
    state = tables.state[0]
    outcome = tables.outcomes[state["outcomes"]]
    outcome["number"], outcome["label"], outcome["told"] = entry["number"], entry["label"], entry["told"]
    outcome["weight"], outcome["row"] = entry["weight"], row
    state["outcomes"] += 1
    state["settled"][kind] += 1
    stop_waiting(tables, entry, status)


@step
def _tell_entities(tables: Tables, position: int, old: float, new: float, time: int, row: int) -> None:
    state, entry = tables.state[0], tables.waiting.entries[position]
    had_one, has_one = math.isfinite(old), math.isfinite(new)
    if not had_one and not has_one:
        return
    if not had_one:
        entry["told"] = time
    change = tables.updates.changes[state["updates"]]
    change["row"], change["event_time"], change["told"] = row, entry["time"], entry["told"]
    change["old"], change["new"] = old if had_one else math.nan, new if has_one else math.nan
    for field in range(tables.waiting.entity_keys.shape[1]):
        tables.updates.entity_keys[state["updates"], field] = tables.waiting.entity_keys[position, field]
    state["updates"] += 1
