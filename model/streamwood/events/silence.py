"""Has every label come that was sent by now? If not, silence must not be taken for `default_label`.

A topic that is read to its end may still be behind, since whatever writes to it can lag or stop. Once the labels give
a sign of that, events are settled by the labels' own time, until those are on time again.
"""

import math

from streamwood.compiled import as_int, kernel, step
from streamwood.events.layout import Record, Tables, Terms

_LEAST_LABELS = 50  # before their pace is known
_LEAST_SILENCE = 1_000  # events
_TIMES_THE_MEAN, _TIMES_THE_LONGEST = 20, 4


@step
def note_arrival(tables: Tables, label: Record) -> None:
    state, events = tables.state[0], tables.waiting.span[0]["end"]
    if not state["labels_applied"]:
        state["first_label_at"] = events
    elif not _is_silent(state, events):
        state["longest_silence"] = max(state["longest_silence"], events - state["last_label_at"])
    state["labels_applied"] += 1
    state["last_label_at"] = events
    state["latest_label"] = max(state["latest_label"], state["due"] if label["timeless"] else label["time"])


@step
def known_up_to(tables: Tables, terms: Terms) -> int:
    """The time before which no label is still to come."""
    state = tables.state[0]
    if state["coming"] and state["due"] < tables.coming[0]["time"] <= state["due"] + terms.tolerance:
        state["held"] = False
    elif not math.isnan(terms.default) and _is_silent(state, tables.waiting.span[0]["end"]):
        state["held"] = True
    return as_int(min(state["latest_label"], state["due"]) if state["held"] else state["due"])


@kernel
def labels_have_stopped(tables: Tables) -> bool:
    return bool(tables.state[0]["held"]) and _is_silent(tables.state[0], tables.waiting.span[0]["end"])


@step
def _is_silent(state: Record, events: int) -> bool:
    if state["labels_applied"] < _LEAST_LABELS:
        return False
    mean = (state["last_label_at"] - state["first_label_at"]) / state["labels_applied"]
    usual = max(_LEAST_SILENCE, _TIMES_THE_MEAN * mean, _TIMES_THE_LONGEST * state["longest_silence"])
    return bool(events - state["last_label_at"] > usual)
