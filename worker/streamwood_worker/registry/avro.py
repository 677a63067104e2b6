"""Avro, as the records that JSON would hold. Each is read by the schema that it was written with."""

import json
from collections.abc import Callable, Iterator, Sequence
from io import BufferedIOBase, BytesIO
from typing import Any

import fastavro
from fastavro import _read_py
from fastavro.read import LOGICAL_READERS

from streamwood.envelopes.logical import LOGICAL_TYPES, bytes_as_text
from streamwood.errors import RecordError
from streamwood.records.wire import encode_json

_OURS = "streamwood"  # a logical type that stands for all of `_MEANINGS`
_MEANINGS = {**LOGICAL_TYPES, "bytes": bytes_as_text}
_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "string")


def _convert(value: Any, schema: Any, _: object) -> object:
    return _MEANINGS[schema["meaning"]](value, schema["meant_scale"])


LOGICAL_READERS.update({f"{kind}-{_OURS}": _convert for kind in ("int", "long", "bytes", "fixed", "record")})


def avro_reader(texts: Sequence[str]) -> Callable[[bytes], object]:
    """From a schema's text, after those of all the schemas that it refers to."""
    schema, read = _parsed(texts)

    def record_in(payload: bytes) -> object:
        stream = BytesIO(payload)
        record = read(stream, schema)
        if stream.tell() != len(payload):
            raise ValueError("there are bytes after its end")
        return record

    return record_in


def file_as_json(content: BufferedIOBase) -> Iterator[str]:
    """The records of a container file."""
    try:
        blocks = fastavro.block_reader(content)  # type: ignore[arg-type]
        schema, read = _parsed([blocks.metadata["avro.schema"]])
        for block in blocks:
            for _ in range(block.num_records):
                yield encode_json(read(block.bytes_, schema)).decode()  # type: ignore[attr-defined]
    except Exception as error:  # whatever the reader or a codec makes of damage
        cause = str(error) or type(error).__name__
        raise RecordError("undecodable", f"It is damaged, or its codec is not installed ({cause[:200]}).") from None


def _parsed(texts: Sequence[str]) -> tuple[Any, Callable[[BytesIO, Any], object]]:
    """The last schema, and the function to read by it."""
    named: dict[str, Any] = {}
    marking = _Marking()
    parsed = [fastavro.parse_schema(marking.of(json.loads(text), ()), named) for text in texts]
    # The compiled reader would overflow the stack on a record that nests without end, and take the process down.
    return parsed[-1], _read_py.schemaless_reader if marking.is_recursive else fastavro.schemaless_reader


class _Marking:
    """Gives each logical type, Kafka Connect's included, to our own conversions."""

    is_recursive = False

    def of(self, schema: Any, within: tuple[str, ...]) -> Any:
        if isinstance(schema, list):
            return [self.of(branch, within) for branch in schema]
        if schema == "bytes":
            schema = {"type": "bytes"}
        if isinstance(schema, str):
            self.is_recursive |= schema not in _PRIMITIVES and _short(schema) in within
            return schema
        marked = {key: value for key, value in schema.items() if key != "logicalType"}
        if (kind := schema["type"]) in ("record", "error"):
            inside = (*within, _short(schema["name"]))
            marked["fields"] = [{"name": own["name"], "type": self.of(own["type"], inside)} for own in schema["fields"]]
        elif kind == "array":
            # A damaged count of items that take no bytes would never end. The empty union refuses the first.
            marked["items"] = [] if schema["items"] in ("null", {"type": "null"}) else self.of(schema["items"], within)
        elif kind == "map":
            marked["values"] = self.of(schema["values"], within)
        elif kind not in ("bytes", "fixed", "enum", *_PRIMITIVES):
            return self.of(kind, within)
        names = (schema.get("logicalType"), schema.get("connect.name"), "bytes" if kind in ("bytes", "fixed") else None)
        if meaning := next((name for name in names if name in _MEANINGS), None):
            scale = int(schema.get("scale", schema.get("connect.parameters", {}).get("scale", 0)))
            marked |= {"logicalType": _OURS, "meaning": meaning, "meant_scale": scale}
        return marked


def _short(name: str) -> str:
    return name.rpartition(".")[2]
