"""The join as bytes. The hash indexes are left out, and made again when it is read."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from streamwood.events.coming import LOOK_AHEAD
from streamwood.events.entities import entity_index
from streamwood.events.layout import ENTITY, ENTRY, LABEL, LEAP_RUN, NONE, SPAN, STATE, Queue, Records, Tables
from streamwood.events.queues import queue_of
from streamwood.events.reading import Known
from streamwood.records.rules import VERSIONS
from streamwood.storage.envelope import damaged, seal, unseal

_KIND = "join"
_PIECE = 1 << 22  # bytes; a large array is stored in pieces, so that it is never held three times

Pieces = list[Any]


class Stored(NamedTuple):
    tables: Tables
    known: Known
    released: int


def write_join(stored: Stored, first_kept: int) -> bytes:
    """The waiting events are kept from this number on."""
    tables, known = stored.tables, stored.known
    state, entities = tables.state.copy(), tables.entities[: tables.state[0]["entities"]]
    inbox, state["inbox_taken"] = tables.inbox[state[0]["inbox_taken"] :], 0
    arrays = {"state": state, "coming": tables.coming[: state[0]["coming"]], "inbox": inbox, "entities": entities}
    arrays |= _queue_arrays("waiting", tables.waiting, first_kept)
    arrays |= _queue_arrays("early", tables.early, tables.early.span[0]["settled"])
    body = {name: _pieces(array) for name, array in arrays.items()}
    about = msgspec.to_builtins(known) | {"notations": dict(sorted(msgspec.to_builtins(known.notations).items()))}
    about |= {"classes": [(code, *both) for code, both in known.classes.items()]}
    return seal(_KIND, body | {"known": about, "released": stored.released})


def read_join(data: bytes, fields: int, most_entities: int) -> Stored:
    _, body = unseal(_KIND, data)
    try:
        classes = {code: (name, spelling) for code, name, spelling in body["known"]["classes"]}
        known = msgspec.convert(body["known"] | {"classes": classes}, Known)
        state, entities, heap = (
            _array(body[n], t) for n, t in (("state", STATE), ("entities", ENTITY), ("coming", LABEL))
        )
        waiting, early = _queue(body, "waiting", fields, len(entities)), _queue(body, "early", 0, 0)
        released, (own,) = int(body["released"]), state
        _require(known.rules in VERSIONS and released >= waiting.span[0]["base"])
        _require(own["entities"] == len(entities) and 0 < len(entities) <= most_entities)
        _require(own["coming"] == len(heap) and own["inbox_taken"] == 0 and 0 <= own["ahead"] < LEAP_RUN)
        coming = np.zeros(LOOK_AHEAD, LABEL)
        coming[: len(heap)] = heap
        inbox = _array(body["inbox"], LABEL)
    except (KeyError, TypeError, ValueError, msgspec.ValidationError):
        raise damaged(_KIND, "its parts do not fit each other, or the settings") from None
    tables = Tables(state, waiting, early, coming, inbox, entities, entity_index(entities, len(entities)))
    return Stored(tables, known, released)


def _queue_arrays(name: str, queue: Queue, first: int) -> dict[str, Records]:
    span, base = queue.span.copy(), queue.span[0]["base"]
    span["base"] = max(first, base)
    kept = slice(span[0]["base"] - base, span[0]["end"] - base)
    return {f"{name}_span": span, f"{name}_entries": queue.entries[kept], f"{name}_slots": queue.slots[kept]}


def _queue(body: dict[str, Any], name: str, fields: int, entities: int) -> Queue:
    span, entries = _array(body[f"{name}_span"], SPAN), _array(body[f"{name}_entries"], ENTRY)
    slots, (own,) = _array(body[f"{name}_slots"], "<i4"), span
    _require(0 <= own["base"] <= own["settled"] <= own["end"] == own["base"] + len(entries))
    _require(len(slots) == len(entries) * fields)
    _require(not len(slots) or NONE <= slots.min() <= slots.max() < entities)
    slots.resize((len(entries), fields), refcheck=False)
    return queue_of(span, entries, slots)


def _pieces(array: Records) -> Pieces:
    data = array.reshape(-1).view(np.uint8).data
    return [data[start : start + _PIECE] for start in range(0, len(data), _PIECE)]


def _array(pieces: Pieces, dtype: DTypeLike) -> Records:
    """It owns its memory, so it can grow in place. The pieces are let go one by one."""
    count, rest = divmod(sum(map(len, pieces)), np.dtype(dtype).itemsize)
    _require(not rest)
    array = np.empty(count, dtype)
    data, end = array.view(np.uint8), array.nbytes
    while pieces:
        piece = np.frombuffer(pieces.pop(), np.uint8)
        data[end - len(piece) : end] = piece
        end -= len(piece)
    return array


def _require(condition: object) -> None:
    if not condition:
        raise ValueError
