"""The Kafka key of an event that is logged for its caller: its id, as a producer with a string serializer writes it."""

from decimal import Decimal

from streamwood.records.columns import Columns


def keys_of(events: Columns, id_field: str) -> list[bytes | None]:
    """None for an event that has no id. `id_field` may be a dotted name."""
    return list(map(_key, events.values.get(id_field, [None] * events.size)))


def _key(value: object) -> bytes | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, str | int | float | Decimal):
        return str(value).encode(errors="backslashreplace") or None
    return value if isinstance(value, bytes) else None
