"""From a page to the records that its events were answered from, each with its label. No Kafka call is made here."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from streamwood.errors import ModelFileError, RecordError
from streamwood.events.pages import EVENT_BYTES, PAGE_BYTES, Page
from streamwood.records.flatten import flatten
from streamwood.records.wire import decode, encode_json, encode_messagepack, is_messagepack

TOO_LARGE = RecordError(
    "too_large",
    f"The event is not learned: it is over {EVENT_BYTES:,} bytes, or {PAGE_BYTES:,} with its features. Send less.",
)
_SAMPLED_EVENTS = 512
_OPEN, _CLOSE = b"{}"
_UNWRITABLE = RecordError("undecodable", "The event holds a value that cannot be written again, so it was not learned.")


def requests_in(values: Sequence[bytes | None], target: str) -> list[bytes | None]:
    """What the forest was asked, from records of the waiting log: a sample of each page's events, without labels."""
    requests: list[bytes | None] = []
    for value in values:
        with suppress(ModelFileError):  # the joiner reports it
            page = Page.from_bytes(value or b"").part(slice(_SAMPLED_EVENTS))
            requests += [each for each in examples(page, {target: [None] * len(page.payloads)}) if type(each) is bytes]
    return requests


def examples(page: Page, given: Mapping[str, Sequence[object]]) -> list[bytes | RecordError | None]:
    """Each event with its features and what is `given`, in the encoding that it came in. A missing value is left out.

    None stands for an event that was refused when it came.
    """
    names = (*page.names, *page.texts, *given)
    cells = page.numbers.astype(object)
    cells[np.isnan(page.numbers)] = None
    rows = zip(page.payloads, cells.tolist(), zip(*page.texts.values(), *given.values(), strict=True), strict=True)
    added = None if page.shadowed else _struct_of(names)
    records: list[bytes | RecordError | None] = []
    for payload, numbers, others in rows:
        if not payload:
            records.append(None if payload is None else TOO_LARGE)
            continue
        if added and payload[0] == _OPEN and payload[-1] == _CLOSE:  # most events: they need not be parsed again
            tail = encode_json(added(*numbers, *others))
            record: bytes | RecordError = payload if tail == b"{}" else b"%b,%b" % (payload[:-1], tail[1:])
        else:
            record = _rewritten(payload, zip(names, (*numbers, *others), strict=True))
        records.append(TOO_LARGE if isinstance(record, bytes) and len(record) > PAGE_BYTES else record)
    return records


@lru_cache(maxsize=64)
def is_shadowed(sent: tuple[str, ...], added: tuple[str, ...]) -> bool:
    """Whether appending the `added` fields to a record could repeat or hide one of those that were `sent`."""
    places = {name[:end] for name in sent for end, mark in enumerate(name + ".") if mark == "."}
    return not places.isdisjoint(added)


def _rewritten(payload: bytes, added: Iterable[tuple[str, object]]) -> bytes | RecordError:
    try:
        record = flatten(decode(payload))
        for name, value in added:
            if value is None:
                record.pop(name, None)
            else:
                record[name] = value
        return encode_messagepack(record) if is_messagepack(payload) else encode_json(record)
    except (RecordError, TypeError, ValueError, OverflowError, RecursionError):
        return _UNWRITABLE


@lru_cache(maxsize=8)
def _struct_of(names: tuple[str, ...]) -> Callable[..., object] | None:
    """Several times quicker to make and to encode than a dict."""
    slots = {f"f{number}": name for number, name in enumerate(names)}
    try:
        fields = [(slot, Any, None) for slot in slots]
        return msgspec.defstruct("Added", fields, rename=slots, omit_defaults=True, gc=False)
    except ValueError:  # msgspec takes no key with a quote, a backslash or a control character
        return None
