"""The limits of the HTTP interface, and its OpenAPI description."""

from importlib.metadata import version
from typing import Any

from streamwood.records.wire import MAX_RECORD_BYTES

MAX_BODY_BYTES = MAX_RECORD_BYTES
MAX_RECORDS = 1_000  # in an array
MAX_IN_FLIGHT = 256  # requests that have come whole, and wait for their answers
MAX_HEAD_BYTES = 64 << 10
BODY_SECONDS = 10.0
ANSWER_SECONDS = 5.0  # that an event may take to be predicted and logged

_NUMBER, _TEXT = {"type": "number"}, {"type": "string"}
_NUMBERS = {"type": "object", "additionalProperties": _NUMBER}


def _object(*required: str, **properties: Any) -> dict[str, Any]:
    return {"type": "object", "required": list(required), "properties": properties}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _named(name: str) -> dict[str, Any]:
    return {"$ref": f"#/components/schemas/{name}"}


def _one_or_many(name: str) -> dict[str, Any]:
    return _json({"oneOf": [_named(name), {"type": "array", "items": _named(name), "maxItems": MAX_RECORDS}]})


_SCHEMAS = {
    "Record": {"type": "object", "description": "Any fields, as in a record of the request topic."},
    "Problem": _object("code", "message", code=_TEXT, message=_TEXT),
    "Refusal": _object("status", "error", status={"const": "error"}, error=_named("Problem")),
    "Answer": _object(
        *("id", "status", "model"),
        id={"description": "The record's id_field, or null."},
        status={"enum": ["ok", "not_ready", "error"]},
        prediction={"type": ["boolean", "number", "string"]},
        probabilities=_NUMBERS,
        threshold={"type": "number"},
        let_through={"type": "boolean"},
        interval=_object("low", "high", "level", low=_NUMBER, high=_NUMBER, level=_NUMBER),
        explanation=_object("baseline", "contributions", baseline=_NUMBER, contributions=_NUMBERS),
        warnings={"type": "array", "items": _named("Problem")},
        error=_named("Problem"),
        model=_object(
            name=_TEXT,
            version={"type": ["string", "null"]},
            age_seconds={"type": ["number", "null"]},
            shards={"type": "integer"},
            shards_total={"type": "integer"},
        ),
    ),
}
_REFUSALS = {
    "400": "The body is not a JSON object or array, or a parameter is unknown or neither true nor false.",
    "401": "The bearer token is missing or wrong.",
    "408": f"The body did not come within {BODY_SECONDS:g} s.",
    "413": f"The body has over {MAX_BODY_BYTES:,} bytes, or the array over {MAX_RECORDS:,} records.",
    "429": f"{MAX_IN_FLIGHT} requests are being answered already.",
    "503": f"With label_wait: the event was not logged within {ANSWER_SECONDS:g} s. It is safe to send it again.",
}


def openapi(name: str, has_token: bool) -> dict[str, Any]:
    explain = {"description": "Add an explanation to each answer.", "schema": {"type": "boolean"}}
    dry_run = {"description": "Only ask: the event is neither remembered nor learned.", "schema": {"type": "boolean"}}
    predict = {
        "operationId": "predict",
        "summary": "Answer a record, or each record of an array.",
        "parameters": [
            {"name": "explain", "in": "query", **explain},
            {"name": "streamwood-explain", "in": "header", **explain},
            {"name": "dry_run", "in": "query", **dry_run},
            {"name": "streamwood-dry-run", "in": "header", **dry_run},
        ],
        "requestBody": {"required": True, **_one_or_many("Record")},
        "responses": {
            "200": {
                "description": "An answer for each record, in order. Look at its status.",
                **_one_or_many("Answer"),
            },
            **{status: {"description": text, **_json(_named("Refusal"))} for status, text in _REFUSALS.items()},
        },
        "security": [{"token": []}] if has_token else [],
    }
    ready = {
        "operationId": "ready",
        "summary": "A load balancer's health check.",
        "responses": {
            "200": {"description": "It can answer now."},
            "503": {"description": "It cannot, or is about to stop."},
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": f"Streamwood: {name}", "version": version("streamwood")},
        "paths": {"/predict": {"post": predict}, "/readyz": {"get": ready}},
        "components": {"schemas": _SCHEMAS, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
