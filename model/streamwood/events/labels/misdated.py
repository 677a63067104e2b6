"""Events whose times cannot be believed. Their labels' times may be as wrong, so their silence says nothing."""

from streamwood.compiled import step, subroutine
from streamwood.events.arrays import Record
from streamwood.events.event_time import FEW
from streamwood.events.labels.layout import GONE, WAITING, JoinConfig, Tables
from streamwood.events.labels.outcomes import MISDATED, leave_unknown
from streamwood.events.labels.rows import note_change, row_at

_FAR = 8  # an event is misdated if it stays this share of a wait ahead of the watermark. It would hold up the queue
_STEP_BACK = 4  # events in order that one step back outweighs


@step
def note_order(state: Record, config: JoinConfig, time: int) -> None:
    """Where time keeps stepping back by whole waits, as in a table's snapshot, the labels come in no order either."""
    change = _STEP_BACK if time + config.wait < state["last_time"] else -1
    state["steps_back"], state["last_time"] = min(max(state["steps_back"] + change, 0), 3 * FEW), time


@step
def vet_earlier_events(tables: Tables, config: JoinConfig) -> None:
    """Those that have had more than a few followers. By now the watermark would have followed a true leap in time."""
    state, span = tables.state[0], tables.waiting.span[0]
    is_scrambled = state["steps_back"] > FEW
    followed = span["next_number"] if is_scrambled else span["next_number"] - FEW - 1
    while span["vetted"] < span["end"] and row_at(tables.waiting, span["vetted"])["number"] < followed:
        _vet(tables, config, span["vetted"], state["watermark"])
        if is_scrambled and row_at(tables.waiting, span["vetted"])["status"] == WAITING:
            leave_unknown(tables, row_at(tables.waiting, span["vetted"]), MISDATED)
            note_change(tables.waiting, span["vetted"])
        span["vetted"] += 1


@subroutine
def vet_again(tables: Tables, config: JoinConfig, watermark: int) -> None:
    """The watermark has gone back, so the events that took it forward were misdated."""
    span, sound = tables.waiting.span[0], 0
    for position in range(span["vetted"] - 1, span["settled"] - 1, -1):
        if row_at(tables.waiting, position)["status"] != GONE:
            sound = 0 if _vet(tables, config, position, watermark) else sound + 1
            if sound > 2 * FEW:
                return


@step
def _vet(tables: Tables, config: JoinConfig, position: int, watermark: int) -> bool:
    """Whether it is dated far ahead."""
    entry = row_at(tables.waiting, position)
    if entry["status"] == GONE or entry["time"] <= watermark + config.wait // _FAR:
        return False
    tables.state[0]["future"] += 1
    entry["time"] = watermark
    note_change(tables.waiting, position)
    if entry["status"] == WAITING:
        leave_unknown(tables, entry, MISDATED)
    return True
