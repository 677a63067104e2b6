"""Answers in Avro. The fields are those of docs/records.md; one that JSON leaves out is null or empty here."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

import fastavro

from streamwood.records.wire import encode_json

_SCALAR = ["null", "boolean", "long", "double", "string"]
_NUMBERS = {"type": "map", "values": "double"}


def _record(name: str, /, **fields: Any) -> dict[str, Any]:
    described = [{"name": own, "type": kind} for own, kind in fields.items()]
    optional = [each | {"default": None} if isinstance(each["type"], list) else each for each in described]
    return {"type": "record", "name": f"streamwood.{name}", "fields": optional}


_ANSWER = _record(
    "Answer",
    id=_SCALAR,
    status="string",
    prediction=_SCALAR,
    probabilities=["null", _NUMBERS],
    interval=["null", _record("Interval", low="double", high="double", level="double")],
    explanation=["null", _record("Explanation", baseline="double", contributions=_NUMBERS)],
    error=["null", _record("Error", code="string", message="string")],
    warnings={"type": "array", "items": _record("Warning", code="string", message="string")},
    model=_record(
        "Model",
        name="string",
        version=["null", "string"],
        age_seconds=["null", "double"],
        shards="int",
        shards_total="int",
    ),
)
ANSWER_SCHEMA = json.dumps(_ANSWER)
# Only for a model that needs it: a worker may have no right to register a new version.
LET_THROUGH_SCHEMA = json.dumps(
    _ANSWER | {"fields": _ANSWER["fields"] + _record("Answer", let_through=["null", "boolean"])["fields"]}
)


def answer_writer(frame: bytes, text: str) -> Callable[[dict[str, Any]], bytes]:
    schema = fastavro.parse_schema(json.loads(text))

    def write(answer: dict[str, Any]) -> bytes:
        stream = BytesIO()
        stream.write(frame)
        fastavro.schemaless_writer(stream, schema, {"warnings": [], **answer, "id": _as_scalar(answer["id"])})
        return stream.getvalue()

    return write


def _as_scalar(request_id: object) -> object:
    """A long id would be rounded to a double."""
    fits = isinstance(request_id, str | float | None) or (isinstance(request_id, int) and request_id.bit_length() < 64)
    return request_id if fits else encode_json(request_id).decode()
