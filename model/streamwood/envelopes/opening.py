"""From an envelope to the record inside it. A record that is in no envelope stays as it is."""

from collections.abc import Iterable
from enum import Enum
from typing import Any, Literal

from streamwood.envelopes import connect
from streamwood.envelopes.learned_rows import LearnedRows
from streamwood.envelopes.mongo import document_in
from streamwood.errors import RecordError
from streamwood.records import values_2
from streamwood.records.values import Unusable
from streamwood.settings import ModelSettings

Use = Literal["train", "requests", "labels"]

# What a label gains from its change: when that was made, and whether it takes the label away.
CHANGED_AT, RETRACTED = "__changed_at", "__retracted"

_WITH_ROW = ("c", "r", "u")  # created, read in a snapshot, updated
_NOT_SENT = "__debezium_unavailable_value"  # a large value that the update did not touch
_ABSENT = object()


class Passed(Enum):
    """Why a sound record holds nothing to learn or to answer. The values are labels of a metric."""

    TOMBSTONE = "tombstone"
    DELETED = "deleted"
    UNCHANGED = "unchanged"  # its label is as it was
    NO_ROW = "no_row"  # a heartbeat, a truncation, or an update that came without its document
    UNLABELLED = "unlabelled"  # among labels: a row that has none yet


def opener_of(settings: ModelSettings, use: Use, extra: dict[str, Any] | None = None) -> "Opener | None":
    """`extra` is where the labels of learned rows are remembered, if they are."""
    return None if settings.envelope is None else Opener(settings, use, extra)


class Opener:
    """A request is opened at every change. A training record or a label is, when its label first appears or changes."""

    def __init__(self, settings: ModelSettings, use: Use, extra: dict[str, Any] | None) -> None:
        self._envelope, self._target, self._use = settings.envelope, settings.target, use
        self._id_field = settings.label_id_field if use == "labels" else settings.id_field
        self._missing = settings.missing
        self._learned = LearnedRows(extra) if extra is not None and self._envelope == "debezium" else None

    def open(self, record: Any, key: bytes | None = None) -> object:
        """The record inside, a `Passed`, or a `RecordError`. None is a tombstone, and `key` is Kafka's."""
        try:
            if connect.is_wrapped(record):
                record = connect.payload_of(record)
                record = document_in(record) if isinstance(record, str) else record  # from MongoDB's own connector
            if record is None:
                return Passed.TOMBSTONE
            return self._changed_row(record, key) if self._envelope == "debezium" and type(record) is dict else record
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError):
            return RecordError(
                "bad_envelope",
                f"The record is not what envelope = {self._envelope!r} describes: a value does not fit its schema, "
                "or a row is neither an object nor JSON in a string. Check the connector's converter.",
            )

    def _changed_row(self, change: dict[str, Any], key: bytes | None) -> object:
        if "op" not in change or change.keys().isdisjoint(("before", "after", "source")):
            if change.keys() == {"ts_ms"}:
                return Passed.NO_ROW
            deleted = change.get("__deleted") in (True, "true")  # flattened by Debezium
            return self._retraction(change, change) if deleted else change
        operation, before, after = change["op"], _row(change.get("before")), _row(change.get("after"))
        if operation == "d":
            self._was_learned_with(None, before or {}, change, key)
            return self._retraction(before or {}, change)
        if operation not in _WITH_ROW or after is None:
            return Passed.NO_ROW
        if self._use == "requests":
            return after
        label = self._name(_at(after, self._target))
        repeated = self._was_learned_with(label, after, change, key)
        if label is None and self._use == "labels":
            had_one = self._name(_at(before, self._target)) is not None
            return self._retraction(after, change) if operation == "u" and had_one else Passed.UNLABELLED
        if label is None or operation == "c":
            return after
        if (earlier := _at(before, self._target)) is not _ABSENT:
            repeated = self._name(earlier) == label
        elif not repeated and (touched := _touched_fields(change)) is not None:
            repeated = not any(f"{self._target}.".startswith(f"{name}.") for name in touched)
        if repeated:
            return Passed.UNCHANGED
        return after | _when(change) if self._use == "labels" and operation == "u" else after

    def _retraction(self, row: dict[str, Any], change: dict[str, Any]) -> object:
        if self._use != "labels" or self._name(_at(row, self._id_field)) is None:
            return Passed.DELETED
        return row | _when(change) | {RETRACTED: True}

    def _was_learned_with(
        self, label: str | None, row: dict[str, Any], change: dict[str, Any], key: bytes | None
    ) -> bool:
        if self._learned is None:
            return False
        if not key:
            if (name := self._name(_at(row, self._id_field)) or self._name(row.get("_id"))) is None:
                return False
            key = name.encode()
        table = str((change.get("source") or {}).get("table")).encode(errors="replace")
        return self._learned.swap(table + b" " + key, label)

    def _name(self, value: object) -> str | None:
        scalar = Unusable.MISSING if value is _ABSENT else values_2.scalar(value, self._missing)
        return None if isinstance(scalar, Unusable) else values_2.canonical(scalar)[0]


def envelope_hint(names: Iterable[str]) -> str | None:
    """What to tell of records whose flat fields have these names, if they look like an envelope's."""
    places = {".".join(name.split(".")[:depth]) for name in names for depth in (1, 2)}
    if places >= {"op", "after"} or places >= {"payload.op", "payload.after"}:
        return (
            'The records look like Debezium\'s changes. Set envelope = "debezium" (--envelope), and name the fields '
            'without "after.". Otherwise each change is learned as a record, with the values from before it.'
        )
    if "payload" in places and not places.isdisjoint(("schema.type", "schema.fields")):
        return (
            'The records look like Kafka Connect\'s, with a schema and a payload. Set envelope = "connect" '
            '(--envelope), and name the fields without "payload.". Otherwise decimals and dates are misread.'
        )
    return None


def _when(change: dict[str, Any]) -> dict[str, Any]:
    """A row's own time is often that of its creation, whatever is changed later."""
    source = change.get("source")
    times = (isinstance(source, dict) and source.get("ts_ms"), *map(change.get, ("ts_ms", "__source_ts_ms", "__ts_ms")))
    return {CHANGED_AT: time} if (time := next(filter(None, times), None)) else {}


def _row(value: Any) -> dict[str, Any] | None:
    if value is None:
        return None
    row = connect.with_own_scale_decimals(document_in(value) if isinstance(value, str) else value)
    return {name: None if own == _NOT_SENT else own for name, own in row.items()} if _NOT_SENT in row.values() else row


def _touched_fields(change: dict[str, Any]) -> Iterable[str] | None:
    """MongoDB lists them."""
    if not (description := change.get("updateDescription")):
        return None
    return _row(description.get("updatedFields")) or ()


def _at(row: object, name: str) -> object:
    """The value of a dotted name."""
    if not isinstance(row, dict):
        return _ABSENT
    if name in row:
        return row[name]
    outer, dot, inner = name.partition(".")
    return _at(row.get(outer), inner) if dot else _ABSENT
