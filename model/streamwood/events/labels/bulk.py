"""Kernels that work on many of the waiting events' rows at once."""

from streamwood.compiled import kernel, step
from streamwood.events.arrays import Keys, Numbers, Record, Records
from streamwood.events.labels.layout import GONE, GROUPS, Waiting
from streamwood.events.labels.rows import add_row, forget_first, get_entity_keys, link_recent, row_at, set_entity_keys


@kernel
def copy_out(queue: Waiting, positions: Numbers, rows: Records, entity_keys: Keys) -> None:
    for place, position in enumerate(positions):
        rows[place] = row_at(queue, position)
        get_entity_keys(queue, position, entity_keys[place])


@kernel
def add_entries(queue: Waiting, rows: Records, entity_keys: Keys) -> None:
    for place in range(len(rows)):
        position = add_row(queue, rows[place]["key"])
        _copy_entry(rows[place], row_at(queue, position))
        set_entity_keys(queue, position, entity_keys[place])
        queue.marks[0]["gone"] += rows[place]["status"] == GONE


@kernel
def copy_in(queue: Waiting, start: int, rows: Records, entity_keys: Keys) -> None:
    """Rows as they were, with their links. Their ids are not indexed."""
    for place in range(len(rows)):
        own, row = rows[place], row_at(queue, start + place)
        _copy_entry(own, row)
        row["key"], row["earlier"] = own["key"], own["earlier"]
        row["is_changed"], row["has_later"] = own["is_changed"], own["has_later"]
        set_entity_keys(queue, start + place, entity_keys[place])
        if row["earlier"] >= queue.marks[0]["first"]:
            row_at(queue, row["earlier"])["has_later"] = True


@kernel
def put_changes(queue: Waiting, positions: Numbers, rows: Records) -> None:
    for place, position in enumerate(positions):
        row = row_at(queue, position)
        queue.marks[0]["gone"] += int(rows[place]["status"] == GONE) - int(row["status"] == GONE)
        _copy_entry(rows[place], row)


@kernel
def take_changes(queue: Waiting, positions: Numbers, most_groups: int) -> int:
    """Fills in the positions of changed rows, which then count as unchanged. Returns how many."""
    marks, count = queue.marks[0], 0
    shift, group_rows = marks["shift"], max((1 << marks["shift"]) // GROUPS, 1)
    for number in range(marks["first"] >> shift, ((marks["cut"] - 1) >> shift) + 1):
        frame = queue.frames[number & (len(queue.frames) - 1)]
        for group in range(GROUPS if frame["changed_groups"] else 0):
            if frame["changed_groups"] >> group & 1:
                before, start = count, (number << shift) + (group << shift) // GROUPS
                for position in range(max(start, marks["first"]), min(start + group_rows, marks["cut"])):
                    row = row_at(queue, position)
                    if row["is_changed"]:
                        if count == len(positions) or not most_groups:
                            return count
                        row["is_changed"], positions[count] = False, position
                        marks["changed"] -= 1
                        count += 1
                frame["changed_groups"] &= ~(1 << group)
                most_groups -= count > before
    return count


@kernel
def forget_before(queue: Waiting, position: int) -> None:
    while queue.marks[0]["first"] < position:
        forget_first(queue)


@kernel
def link_all_recent(queue: Waiting) -> None:
    for position in range(queue.marks[0]["stored"], queue.span[0]["end"]):
        link_recent(queue, row_at(queue, position)["key"], position)


@kernel
def number_at(queue: Waiting, position: int) -> int:
    span = queue.span[0]
    number: int = row_at(queue, position)["number"] if position < span["end"] else span["next_number"]
    return number


@step
def _copy_entry(source: Record, target: Record) -> None:
    target["number"], target["time"], target["label"] = source["number"], source["time"], source["label"]
    target["told"], target["stands_for"], target["weight"] = source["told"], source["stands_for"], source["weight"]
    target["risk"], target["status"] = source["risk"], source["status"]
