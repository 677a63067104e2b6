"""How a message names its schema: in a header, or before its value. Confluent's ways, and Apicurio's."""

from typing import Any

# A frame's first byte says what its other bytes are. The last two are our own, for the ids in Apicurio's headers.
NUMBER, GUID, GLOBAL_ID, CONTENT_ID = range(4)
CUT_SHORT = b""

_CONFLUENT_HEADER = "__value_schema_id"  # holds the frame, and for Protobuf the message's indexes
_ID_HEADERS = {"apicurio.value.globalId": GLOBAL_ID, "apicurio.value.contentId": CONTENT_ID}
_TYPE_HEADER = "apicurio.protobuf.type"
_KEY_HEADERS = {name.replace("value", "key"): name for name in (_CONFLUENT_HEADER, *_ID_HEADERS)}
_SPRING_HEADERS = ("__TypeId__", "__ContentTypeId__", "__KeyTypeId__")  # the last is for the keys of a map
_WIDE = bytes(5)  # no schema is number 0, so this starts one of Apicurio's 8-byte ids


def describes_value(header: str) -> bool:
    """Whether a deserializer would go by it in reading the value."""
    return header in (_CONFLUENT_HEADER, _TYPE_HEADER, *_SPRING_HEADERS) or header.startswith("apicurio.value.")


def split(value: bytes | None, headers: list[tuple[str, Any]] | None) -> tuple[bytes, bytes] | None:
    """The frame and the payload, if it came through a registry. A header comes first, as for the makers' readers."""
    if value is None:
        return None
    if headers and (found := _by_headers(value, dict(headers))):
        return found
    return _cut(value, 9 if value.startswith(_WIDE) else 5) if value[:1] == b"\0" else None


def split_key(key: bytes | None, headers: list[tuple[str, Any]] | None) -> tuple[bytes, bytes] | None:
    """The same for a message's key, whose headers have other names."""
    own = [(_KEY_HEADERS[name], value) for name, value in headers or () if name in _KEY_HEADERS]
    return split(key, own)


def type_reference(name: bytes) -> bytes:
    """What Apicurio puts before a Protobuf message: a size, and a message that holds the type's name."""
    inner = b"\n" + _varint(len(name)) + name
    return _varint(len(inner)) + inner


def _by_headers(value: bytes, headers: dict[str, bytes | None]) -> tuple[bytes, bytes] | None:
    if (own := headers.get(_CONFLUENT_HEADER)) and own[0] in (NUMBER, GUID):
        frame, indexes = _cut(own, 17 if own[0] == GUID else 5)
        return frame, indexes + value
    for name, kind in _ID_HEADERS.items():
        if number := headers.get(name):
            # Apicurio 2 names the type in the header alone. 3 does so in the value too, at most a few indexes in.
            named = type_reference(own) if (own := headers.get(_TYPE_HEADER)) else b""
            payload = value if named in value[: len(named) + 4] else named + value
            return bytes([kind]) + number if len(number) == 8 else CUT_SHORT, payload
    return None


def _cut(data: bytes, size: int) -> tuple[bytes, bytes]:
    return data[:size] if len(data) >= size else CUT_SHORT, data[size:]


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([128 | number & 127]) + _varint(number >> 7)
