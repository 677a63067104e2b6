"""Labels that have been read ahead of the events, earliest first. One that is out of order holds up no other."""

from streamwood.compiled import step
from streamwood.events.layout import Record, Records

LOOK_AHEAD = 65_536  # labels


@step
def fill(state: Record, heap: Records, inbox: Records) -> bool:
    """Whether the heap is full. It always holds the same labels at an event, however they were batched."""
    while state["coming"] < LOOK_AHEAD and state["inbox_taken"] < len(inbox):
        label, place = inbox[state["inbox_taken"]], state["coming"]
        while place and _before(label, heap[(place - 1) // 2]):
            heap[place] = heap[(place - 1) // 2]
            place = (place - 1) // 2
        heap[place] = label
        state["coming"] += 1
        state["inbox_taken"] += 1
    return bool(state["coming"] == LOOK_AHEAD)


@step
def remove_first(state: Record, heap: Records) -> None:
    state["coming"] -= 1
    size, place = state["coming"], 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _before(heap[child + 1], heap[child]):
            child += 1
        if not _before(heap[child], heap[size]):
            break
        heap[place] = heap[child]
        place = child
    heap[place] = heap[size]


@step
def _before(one: Record, other: Record) -> bool:
    return bool(one["time"] < other["time"] or (one["time"] == other["time"] and one["order"] < other["order"]))
