"""A nested record becomes a flat one with dotted names, or is refused. `by_column` does the same for many at once."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, cast

from streamwood.errors import RecordError
from streamwood.records.limits import MAX_FIELDS, MAX_NAME_LENGTH, MAX_NESTING
from streamwood.records.values import storable

Flat = dict[str, Any]

NEVER_NESTED = frozenset({float, int, str, bool, type(None), list})
_KIND_NAMES = {list: "an array", str: "a string", type(None): "null", bool: "a boolean", bytes: "raw bytes"}


def flatten_all(records: Sequence[object]) -> tuple[Sequence[Flat], dict[int, RecordError]]:
    """A flat record for each one given; an empty one, and an error under its index, for each that is refused."""
    if _already_flat(records):
        return cast(Sequence[Flat], records), {}
    flats: list[Flat] = []
    rejected = {}
    for index, record in enumerate(records):
        try:
            flats.append(flatten(record))
        except RecordError as error:
            flats.append({})
            rejected[index] = error.with_traceback(None)
    return flats, rejected


def flatten(record: object) -> Flat:
    if type(record) is not dict and not isinstance(record, Mapping):
        raise not_an_object(record)
    flat: Flat = {}
    objects = [("", record, 1)]
    fields = 0
    for prefix, nested, depth in objects:
        fields += len(nested)
        if fields > MAX_FIELDS:
            raise RecordError("too_many_fields", f"The record has over {MAX_FIELDS} fields. Send only those needed.")
        if depth > MAX_NESTING:
            raise RecordError("too_deep", f"The record nests over {MAX_NESTING} objects deep. Send a flatter one.")
        for key, value in nested.items():
            name = prefix + (key if type(key) is str and key.isascii() else storable(str(key)))
            if len(name) > MAX_NAME_LENGTH:
                message = f"The field name {name[:40]!r}... is over {MAX_NAME_LENGTH} characters long. Shorten it."
                raise RecordError("name_too_long", message)
            if type(value) not in NEVER_NESTED and isinstance(value, Mapping):
                objects.append((name + ".", value, depth + 1))
            elif name in flat:
                raise RecordError("duplicate_field", f"Two fields flatten to the name {name!r}. Rename one.")
            else:
                flat[name] = value
    return flat


def not_an_object(record: object) -> RecordError:
    if isinstance(record, RecordError):  # it stands in for one that could not be read
        return record
    kind = _KIND_NAMES.get(type(record), f"a value of type {type(record).__name__}")
    return RecordError("not_an_object", f'The record is {kind}. Send an object, such as {{"amount": 12.5}}.')


def _already_flat(records: Sequence[Any]) -> bool:
    """Whether `flatten` would change and refuse nothing. Every loop here runs in C, which makes it worth asking."""
    if set(map(type, records)) != {dict} or max(map(len, records)) > MAX_FIELDS:
        return False
    if not NEVER_NESTED.issuperset(map(type, chain.from_iterable(map(dict.values, records)))):
        return False
    return all(map(is_plain_name, set().union(*records)))


def is_plain_name(name: object) -> bool:
    """Whether flattening would keep this key as it is."""
    return type(name) is str and len(name) <= MAX_NAME_LENGTH and storable(name) == name
