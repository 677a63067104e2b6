"""From an envelope to the record inside it. A record that is in no envelope stays as it is."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, Literal

from streamwood.envelopes import connect, flattened
from streamwood.envelopes.change import CREATED, DELETED, READ, UPDATED, Change, at, operation
from streamwood.envelopes.learned_rows import LearnedRows
from streamwood.envelopes.mongo import document_in
from streamwood.envelopes.placeholders import is_placeholder
from streamwood.errors import RecordError
from streamwood.records import values_2
from streamwood.records.values import Unusable
from streamwood.settings import ModelSettings

# "events" are a join's requests, and a "table" holds their labels too. Both are opened to a `Change`.
# So are the rows of a side table, whose deletes count, and of a stream, where a row happens once.
Use = Literal["train", "requests", "labels", "events", "table", "table_rows", "stream_rows"]

# What a label gains from its change: when that was made, that it does not say when, or that it takes the label away.
CHANGED_AT, UNDATED_CHANGE, RETRACTED = "__changed_at", "__undated_change", "__retracted"

_ABSENT = object()


class Passed(Enum):
    """Why a sound record holds nothing to learn or to answer. The values are labels of a metric."""

    TOMBSTONE = "tombstone"
    DELETED = "deleted"
    UNCHANGED = "unchanged"  # its label is as it was
    NO_ROW = "no_row"  # a heartbeat, a truncation, or an update that came without its document
    UNLABELLED = "unlabelled"  # among labels: a row that has none yet
    UPDATED = "updated"  # in a stream, which has counted the row already


def opener_of(
    settings: ModelSettings, use: Use, extra: dict[str, Any] | None = None, named: Iterable[str | None] = ()
) -> "Opener | None":
    """`extra` is where the labels of learned rows are remembered, if they are. `named` fields are never dropped."""
    return None if settings.envelope is None and use != "table" else Opener(settings, use, extra, named)


def rows_opener(settings: ModelSettings, source: str) -> "Opener | None":
    """For the rows of a side table or a stream."""
    named = (settings.sources[source].key, settings.source_time_field(source))
    return opener_of(settings, "table_rows" if source in settings.tables else "stream_rows", None, named)


class Opener:
    """A request is opened at every change. A training record or a label is, when its label first appears or changes."""

    def __init__(
        self, settings: ModelSettings, use: Use, extra: dict[str, Any] | None, named: Iterable[str | None] = ()
    ) -> None:
        self._envelope, self._target, self._use = settings.envelope, settings.target, use
        self._id_field = settings.label_id_field if use == "labels" else settings.id_field
        self._missing = settings.missing
        self._learned = LearnedRows(extra) if extra is not None and self._envelope == "debezium" else None
        self._named = {*filter(None, (*named, *_fields_named(settings)))}
        self._flat_is_joined = use == "train" and settings.label_wait is not None  # the joiner wrote it

    def open(self, record: Any, key: bytes | None = None) -> object:
        """The record inside, a `Passed`, or a `RecordError`. None is a tombstone, and `key` is Kafka's."""
        try:
            if self._envelope and connect.is_wrapped(record):
                record = connect.payload_of(record)
                record = document_in(record) if isinstance(record, str) else record  # from MongoDB's own connector
            if record is None:
                return Passed.TOMBSTONE
            if self._envelope != "debezium" or type(record) is not dict:
                return record
            if "op" in record and not record.keys().isdisjoint(("before", "after", "source")):
                return self._in_envelope(record, key)
            return record if self._flat_is_joined else self._flat(record, key)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError):
            return RecordError(
                "bad_envelope",
                f"The record is not what envelope = {self._envelope!r} describes: a value does not fit its schema, "
                "or a row is neither an object nor JSON in a string. Check the connector's converter.",
            )

    def _in_envelope(self, envelope: dict[str, Any], key: bytes | None) -> object:
        source = envelope["source"] if isinstance(envelope.get("source"), dict) else {}
        op, made_at = operation(envelope["op"], source.get("snapshot")), source.get("ts_ms") or envelope.get("ts_ms")
        before = self._row(envelope.get("before"))
        row = (before or {}) if op == DELETED else self._row(envelope.get("after"))
        if op is None or row is None:
            return Passed.NO_ROW
        name = _row_name(source.get("table"), key or self._id_of(row)) if self._learned else None
        return self._opened(Change.of(row, op, made_at), before, name, _touched_fields(envelope))

    def _flat(self, record: dict[str, Any], key: bytes | None) -> object:
        if record.keys() == {"ts_ms"}:
            return Passed.NO_ROW
        row = self._row(flattened.own_columns(record, self._named)) or {}
        # Nothing shows that Debezium wrote it, so its key may be a customer's. Its id must be the same too.
        name = _row_name(flattened.table_in(record), (key or b"") + self._id_of(row)) if self._learned else None
        return self._opened(Change.of(row, flattened.op_in(record), flattened.time_in(record)), None, name, None)

    def _opened(self, change: Change, before: object, name: bytes | None, touched: Iterable[str] | None) -> object:
        if change.op == DELETED:
            self._was_learned_with(name, None)
            return change if self._use == "table_rows" else self._retraction(change)
        if change.op not in (CREATED, READ, UPDATED, None):
            return Passed.NO_ROW
        if self._use == "stream_rows" and change.op == UPDATED:
            return Passed.UPDATED
        if self._use in ("events", "table", "table_rows", "stream_rows"):
            return change
        row = dict(change)
        if self._use == "requests":
            return row
        label = self._name(at(row, self._target))
        repeated, earlier = self._was_learned_with(name, label), at(before, self._target, _ABSENT)
        if label is None and self._use == "labels":
            had_one = change.op == UPDATED and self._name(earlier) is not None
            return self._retraction(change) if had_one else Passed.UNLABELLED
        if label is None or change.op == CREATED:
            return row
        if earlier is not _ABSENT:
            repeated = self._name(earlier) == label
        elif not repeated and touched is not None:
            repeated = not any(f"{self._target}.".startswith(f"{field}.") for field in touched)
        if repeated:
            return Passed.UNCHANGED
        return row | _when(change) if self._use == "labels" and change.op != READ else row

    def _retraction(self, change: Change) -> object:
        if self._use != "labels" or self._name(at(change, self._id_field)) is None:
            return Passed.DELETED
        return {**change, **_when(change), RETRACTED: True}

    def _was_learned_with(self, row_name: bytes | None, label: str | None) -> bool:
        return bool(self._learned and row_name and self._learned.swap(row_name, label))

    def _row(self, value: Any) -> dict[str, Any] | None:
        """A value that was not sent is missing. For the label that is not the same as null, which would empty it."""
        if value is None:
            return None
        row = connect.with_own_scale_decimals(document_in(value) if isinstance(value, str) else value)
        for name in [name for name, own in row.items() if is_placeholder(own)]:
            if name == self._target:
                del row[name]
            else:
                row[name] = None
        return row

    def _id_of(self, row: dict[str, Any]) -> bytes:
        return (self._name(at(row, self._id_field)) or self._name(row.get("_id")) or "").encode()

    def _name(self, value: object) -> str | None:
        scalar = Unusable.MISSING if value is _ABSENT else values_2.scalar(value, self._missing)
        return None if isinstance(scalar, Unusable) else values_2.canonical(scalar)[0]


def envelope_hint(names: Iterable[str]) -> str | None:
    """What to tell of records whose flat fields have these names, if they look like an envelope's.

    A mapping gives each field's values too.
    """
    columns = names.values() if isinstance(names, Mapping) else ()
    names = set(names)
    places = {".".join(name.split(".")[:depth]) for name in names for depth in (1, 2)}
    if places >= {"op", "after"} or places >= {"payload.op", "payload.after"}:
        return (
            'The records look like Debezium\'s changes. Set envelope = "debezium" (--envelope), and name the fields '
            'without "after.". Otherwise each change is learned as a record, with the values from before it.'
        )
    if _look_flattened(names) or any(any(map(is_placeholder, own)) for own in columns if isinstance(own, list | tuple)):
        return (
            'The records look like rows that Debezium has flattened. Set envelope = "debezium" (--envelope). Otherwise '
            "each update and delete is learned as a record, with its placeholders and added fields as features."
        )
    if "payload" in places and not places.isdisjoint(("schema.type", "schema.fields")):
        return (
            'The records look like Kafka Connect\'s, with a schema and a payload. Set envelope = "connect" '
            '(--envelope), or "debezium" if they are a table\'s changes, and name the fields without "payload.". '
            "Otherwise decimals and dates are misread."
        )
    return None


def _look_flattened(names: set[str]) -> bool:
    """An added field whose hour the join has added is the `time_field`, and was kept on purpose."""
    own = {name.removeprefix("payload.") for name in names}
    added = (name for name in own if "." not in name and f"{name}.hour" not in own)
    return any(map(flattened.is_usually_added, added))


def _fields_named(settings: ModelSettings) -> tuple[str | None, ...]:
    single = (settings.target, settings.id_field, settings.weight_field, settings.time_field, *settings.labels.values())
    return *single, *settings.entities, *settings.features, *settings.numeric, *settings.categorical


def _row_name(table: object, key: bytes) -> bytes | None:
    return b"%b %b" % (str(table).encode(errors="replace"), key) if key else None


def _when(change: Change) -> dict[str, Any]:
    """A row's own time is often that of its creation, whatever is changed later."""
    if change.made_at:
        return {CHANGED_AT: change.made_at}
    return {UNDATED_CHANGE: True} if change.op else {}


def _touched_fields(envelope: dict[str, Any]) -> Iterable[str] | None:
    """MongoDB lists them."""
    if not (description := envelope.get("updateDescription")):
        return None
    fields = description.get("updatedFields")
    return (document_in(fields) if isinstance(fields, str) else fields) or ()
