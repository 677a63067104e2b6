"""When more events would wait than the limit allows, an even sample of them does.

An event's key decides, never its age or its label. The share that is kept follows the number that would wait.
"""

from streamwood.compiled import step, subroutine
from streamwood.events.arrays import Record
from streamwood.events.counts import SETTLED
from streamwood.events.labels.layout import GONE, LEARNED, WAITING, JoinConfig, Tables
from streamwood.events.labels.rows import note_change, row_at

_FILLED = 0.97  # of the limit. The rest is what one sweep makes free
_WAITS_REMEMBERED = 2  # for which a label may be that of a dropped event
_DROPPED = SETTLED.index("dropped")


@step
def admit(tables: Tables, config: JoinConfig, key: int) -> float:
    """Make room for the next event, and return how many it stands for. 0 means that it is dropped."""
    state, span = tables.state[0], tables.waiting.span[0]
    share = 1.0 if state["need"] + 1 <= config.most_waiting else _FILLED * config.most_waiting / (state["need"] + 1)
    if share <= state["least_share"] or state["watermark"] - state["least_share_at"] > _WAITS_REMEMBERED * config.wait:
        state["least_share"], state["least_share_at"] = share, state["watermark"]
    if _draw(key) < share and span["waiting"] + span["learned"] >= config.most_waiting:
        _sweep(tables, config, share)
    if _draw(key) >= share or span["waiting"] >= config.most_waiting:
        state["settled"][_DROPPED] += 1
        return 0.0
    return 1 / share


@step
def may_be_dropped(state: Record, key: int) -> bool:
    return bool(_draw(key) >= state["least_share"])


@step
def stop_waiting(tables: Tables, entry: Record) -> None:
    state, span = tables.state[0], tables.waiting.span[0]
    span["waiting"] -= 1
    state["need"] = state["need"] - entry["stands_for"] if span["waiting"] else 0.0


@subroutine
def _sweep(tables: Tables, config: JoinConfig, share: float) -> None:
    """The oldest of the events that are learned already go first. They were kept only to know a repeat."""
    state, span = tables.state[0], tables.waiting.span[0]
    for position in range(span["settled"], span["end"]):
        entry = row_at(tables.waiting, position)
        if entry["status"] == LEARNED and span["waiting"] + span["learned"] >= _FILLED * config.most_waiting:
            entry["status"] = GONE
            span["learned"] -= 1
        elif entry["status"] == WAITING and _draw(entry["key"]) >= share:
            entry["status"] = GONE
            stop_waiting(tables, entry)
            state["settled"][_DROPPED] += 1
        elif entry["status"] == WAITING and entry["stands_for"] < 1 / share:
            state["need"] -= entry["stands_for"]
            entry["stands_for"] = 1 / share
            state["need"] += entry["stands_for"]
        else:
            continue
        tables.waiting.marks[0]["gone"] += entry["status"] == GONE
        note_change(tables.waiting, position)


@step
def _draw(key: int) -> float:
    """From the key's high bits. `let_through` draws from the low ones."""
    return (key >> 11) / 2**53
