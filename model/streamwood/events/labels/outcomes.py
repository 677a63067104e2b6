"""An event's outcome: labelled, default or unknown. It is decided once, and its entities hear of it."""

import math

from streamwood.compiled import step, subroutine
from streamwood.events.arrays import UNKNOWN, Record
from streamwood.events.counts import SETTLED, UNKNOWN_BECAUSE
from streamwood.events.labels.blocking import is_blocked, may_be_blocked, note_outcome, patience
from streamwood.events.labels.delay import note_learned
from streamwood.events.labels.evidence import OUTAGE, UNDECIDED, verdict_on
from streamwood.events.labels.layout import (
    CLOSED,
    DEFAULTED,
    GONE,
    LABELLED,
    LEARNED,
    WAITING,
    JoinConfig,
    Tables,
)
from streamwood.events.labels.rows import forget_first, get_entity_keys, note_change, row_at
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
    if _is_full(tables):
        return NEEDS_ROOM
    lacks_prediction = entry["number"] >= tables.state[0]["predicted"]
    return NEEDS_PREDICTIONS if lacks_prediction and config.caller_blocks and math.isnan(config.default) else DONE


@step
def _is_full(tables: Tables) -> bool:
    state = tables.state[0]
    return bool(state["updates"] == len(tables.updates.changes) or state["outcomes"] == len(tables.outcomes))


@subroutine
def give_label(tables: Tables, config: JoinConfig, position: int, label: float, time: int, row: int) -> None:
    """NaN takes its label away. Without a default label, nothing is gained by waiting, so it is learned at once.

    With NO_TIME, its entities hear of it only at the end of the wait.
    """
    entry = row_at(tables.waiting, position)
    note_change(tables.waiting, position)
    if time == NO_TIME:
        entry["told"] = NO_TIME
    elif entry["status"] != CLOSED:
        _tell_entities(tables, position, math.nan if entry["told"] == NO_TIME else entry["label"], label, time, row)
    entry["label"] = label
    if math.isnan(config.default) and entry["status"] == WAITING and math.isfinite(label):
        if entry["weight"] == 0:
            leave_unknown(tables, entry, _BLOCKED)
        else:
            entry["status"] = LEARNED
            _learn(tables, config, entry, row)
            tables.waiting.span[0]["learned"] += 1


@subroutine
def settle(tables: Tables, config: JoinConfig, before: int, is_last_word: bool) -> int:
    """The events whose wait ended before this time, in their own order."""
    span = tables.waiting.span[0]
    while span["settled"] < span["claimed"]:
        entry = row_at(tables.waiting, span["settled"])
        if entry["status"] == WAITING or entry["status"] == LEARNED:
            if entry["time"] + config.wait >= before:
                break
            if entry["status"] == LEARNED:
                entry["status"] = CLOSED
                span["learned"] -= 1
            elif (config.watches_blocking or config.caller_blocks) and entry["number"] >= tables.state[0]["predicted"]:
                return NEEDS_PREDICTIONS
            elif not _decide(tables, config, entry, before, is_last_word):
                break
            note_change(tables.waiting, span["settled"])
        span["settled"] += 1
    return DONE


@subroutine
def tell_defaults(tables: Tables, config: JoinConfig, before: int, row: int) -> int:
    """Apart from `settle`, which may look ahead at the labels while no event comes. Features never do."""
    span = tables.waiting.span[0]
    while span["told"] < span["settled"]:
        entry = row_at(tables.waiting, span["told"])
        if _is_untold(config, entry):
            if entry["time"] + config.wait >= before:
                break
            if _is_full(tables):
                return NEEDS_ROOM
            _tell_entities(tables, span["told"], math.nan, entry["label"], before, row)
        span["told"] += 1
    return DONE


@step
def _is_untold(config: JoinConfig, entry: Record) -> bool:
    """A default that is not kept back, or a label that had no time."""
    if entry["status"] == DEFAULTED:
        return bool(entry["told"] != NO_TIME)
    was_given = entry["status"] == LABELLED or entry["label"] != config.default
    return bool(was_given and entry["told"] == NO_TIME and math.isfinite(entry["label"]))


@subroutine
def release(tables: Tables, config: JoinConfig, before: int, is_idle: bool, row: int) -> int:
    """Hand on the settled events to be learned, in order. A surprising silence holds them up until it is explained.

    Even a few blocked frauds that are learned as false do lasting harm, since no such event comes to put it right.
    """
    state, span = tables.state[0], tables.waiting.span[0]
    while span["released"] < span["settled"]:
        entry = row_at(tables.waiting, span["released"])
        if entry["status"] == LABELLED or entry["status"] == DEFAULTED:
            if _is_full(tables):
                return NEEDS_ROOM
            is_silent = entry["status"] == DEFAULTED and config.watches_blocking
            blocked = is_silent and is_blocked(state, entry["risk"])
            in_doubt = is_silent and not blocked and may_be_blocked(state, entry["number"], entry["risk"])
            if in_doubt and entry["time"] + config.wait + patience(state, config.wait, is_idle) >= before:
                break
            was_kept_back = entry["status"] == DEFAULTED and entry["told"] == NO_TIME
            if blocked or was_kept_back:
                note_change(tables.waiting, span["released"])
            if blocked:
                if span["released"] < span["told"] and not was_kept_back:
                    _tell_entities(tables, span["released"], config.default, math.nan, before, row)
                leave_unknown(tables, entry, _BLOCKED)
            elif was_kept_back:
                _tell_entities(tables, span["released"], math.nan, config.default, before, row)
                _learn(tables, config, entry, row)
                entry["status"] = CLOSED
            else:
                _learn(tables, config, entry, row)
        span["released"] += 1
    return DONE


@step
def retire(tables: Tables) -> None:
    """Move the cursors that say which events may still be learned, and which can still be found."""
    span, marks = tables.waiting.span[0], tables.waiting.marks[0]
    while span["retired"] < min(span["told"], span["released"]):
        if row_at(tables.waiting, span["retired"])["status"] != GONE:
            span["oldest_number"] = max(row_at(tables.waiting, span["retired"])["number"] - REMEMBERED, 0)
        span["retired"] += 1
    while marks["first"] < min(span["retired"], span["vetted"], span["decided"]):
        if row_at(tables.waiting, marks["first"])["number"] >= span["oldest_number"]:
            break
        forget_first(tables.waiting)
    span["decided"] = max(span["decided"], span["released"])
    while span["released"] == span["settled"] <= span["decided"] < span["end"]:
        if row_at(tables.waiting, span["decided"])["status"] == WAITING:
            break
        span["decided"] += 1


@step
def leave_unknown(tables: Tables, entry: Record, reason: int) -> None:
    state = tables.state[0]
    state["settled"][_UNKNOWN] += 1
    state["unknown"][reason] += 1
    entry["status"] = CLOSED
    stop_waiting(tables, entry)


@step
def _decide(tables: Tables, config: JoinConfig, entry: Record, now: int, is_last_word: bool) -> bool:
    """False if that has to wait for more labels."""
    state, label = tables.state[0], entry["label"]
    if label == UNKNOWN or entry["weight"] == 0 or entry["time"] == NO_TIME:
        reason = _DECLARED if label == UNKNOWN else _BLOCKED if entry["weight"] == 0 else MISDATED
        leave_unknown(tables, entry, reason)
    elif math.isnan(config.default):
        if math.isnan(label):
            state["settled"][_UNLABELLED] += 1
            entry["status"] = CLOSED
            stop_waiting(tables, entry)
        else:
            entry["status"] = LABELLED
    else:
        verdict = verdict_on(tables, config, entry["time"], is_last_word)
        if verdict == UNDECIDED:
            return False
        if verdict == OUTAGE:  # even if it has a label: those of such a stretch are no fair sample
            leave_unknown(tables, entry, _OUTAGE)
            return True
        is_silent = math.isnan(label)  # a label that has come is always believed
        if config.watches_blocking:
            note_outcome(state, entry["number"], entry["risk"], not is_silent)
        if not is_silent:
            entry["status"] = LABELLED
        elif config.watches_blocking and is_blocked(state, entry["risk"]):
            leave_unknown(tables, entry, _BLOCKED)
        else:
            # Blocking is found at the highest risks first. Below them, the entities hear nothing until `release`.
            keep_back = state["blocked_from"] > 0 and may_be_blocked(state, entry["number"], entry["risk"])
            entry["status"], entry["label"], entry["told"] = DEFAULTED, config.default, NO_TIME if keep_back else now
    return True


@step
def _learn(tables: Tables, config: JoinConfig, entry: Record, row: int) -> None:
    state = tables.state[0]
    outcome = tables.outcomes[state["outcomes"]]
    outcome["number"], outcome["label"], outcome["told"] = entry["number"], entry["label"], entry["told"]
    outcome["key"], outcome["weight"], outcome["row"] = entry["key"], entry["weight"], row
    at_once = math.isnan(config.default) and entry["told"] != NO_TIME
    known = entry["told"] if at_once else entry["time"] + config.wait
    outcome["delay"] = note_learned(state, entry["time"], known)
    state["outcomes"] += 1
    state["settled"][_DEFAULT if entry["status"] == DEFAULTED else _LABELLED] += 1
    stop_waiting(tables, entry)


@step
def _tell_entities(tables: Tables, position: int, old: float, new: float, time: int, row: int) -> None:
    state, entry = tables.state[0], row_at(tables.waiting, position)
    had_one, has_one = math.isfinite(old), math.isfinite(new)
    if not had_one and not has_one:
        return
    if not had_one:
        entry["told"] = time
        note_change(tables.waiting, position)
    change = tables.updates.changes[state["updates"]]
    change["row"], change["event_time"], change["told"] = row, entry["time"], entry["told"]
    change["number"] = entry["number"]
    change["old"], change["new"] = old if had_one else math.nan, new if has_one else math.nan
    get_entity_keys(tables.waiting, position, tables.updates.entity_keys[state["updates"]])
    state["updates"] += 1
