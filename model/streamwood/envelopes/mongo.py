"""MongoDB's documents, which come as Extended JSON inside a string."""

from typing import Any

from streamwood.envelopes.logical import instant_from_milliseconds
from streamwood.records.wire import decode

_SCALARS = {"$oid": str, "$numberInt": int, "$numberLong": int, "$numberDouble": float, "$numberDecimal": float}


def document_in(text: str) -> Any:
    return _plain(decode(text.encode()))


def _plain(value: Any) -> Any:
    if type(value) is not dict:
        return value
    if len(value) == 1:
        ((key, inner),) = value.items()
        if key in _SCALARS:
            return _SCALARS[key](inner)
        if key == "$date":
            return inner if isinstance(inner, str) else instant_from_milliseconds(_plain(inner), 0)
    return {key: _plain(inner) for key, inner in value.items()}
