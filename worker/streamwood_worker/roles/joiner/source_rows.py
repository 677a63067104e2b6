"""From messages to the rows of a side table or a stream, with their keys. No Kafka call is made here."""

import re
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

from streamwood.envelopes import connect
from streamwood.envelopes.change import DELETED, UPDATED, Change, at, without
from streamwood.envelopes.mongo import document_in
from streamwood.envelopes.opening import Opener, Passed
from streamwood.errors import RecordError
from streamwood.events.times import NO_TIME
from streamwood.settings import ModelSettings
from streamwood_worker.kafka.plan import FROM_THE_START, FROM_THE_START_HEADER
from streamwood_worker.roles.intake import Intake, has_flag, headers_of
from streamwood_worker.roles.joiner.changes import fill_in
from streamwood_worker.roles.joiner.times import stamps_of

_STRUCT = re.compile(r"Struct\{([^=,]+)=([^,]*)\}")  # a key of one field, as Connect's StringConverter writes it


class FetchedRows(NamedTuple):
    """The first three run in step."""

    messages: list[Message]
    records: list[object]  # a RecordError for one that cannot be used. A tombstone is a `Change` that deletes
    stamps: NDArray[np.int64]  # NO_TIME for a table's row that is known from the start
    passed: list[str]  # why the other messages hold no row


class RowDecoder:
    def __init__(self, settings: ModelSettings, name: str, intake: Intake) -> None:
        self._name, self._key, self._intake = name, settings.sources[name].key, intake
        self._is_table = name in settings.tables
        named = (self._key, settings.source_time_field(name))
        self._opener = Opener(settings, "table_rows" if self._is_table else "stream_rows", None, named)
        self._deleted: dict[int | None, bytes | None] = {}  # by partition: the Kafka key, if the last row was a delete

    def rows(self, messages: list[Message]) -> FetchedRows:
        """It waits for the registry."""
        received = self._intake.take(messages, self._opener)
        assert isinstance(received.records, list)
        opened: dict[int, object] = dict(zip(map(id, received.messages), received.records, strict=True))
        opened |= {id(message): reason for message, reason in received.passed}
        kept, records, passed = [], list[object](), []
        for message in messages:
            if isinstance(record := self._row(message, opened[id(message)]), Passed):
                passed.append(record.value)
            else:
                kept.append(message)
                records.append(record)
        stamps = stamps_of(kept)
        if self._is_table:
            marked = [has_flag(headers_of(message), FROM_THE_START_HEADER) for message in kept]
            stamps[(stamps == FROM_THE_START) | np.array(marked, np.bool_)] = NO_TIME
        return FetchedRows(kept, records, stamps, passed)

    def _row(self, message: Message, record: object) -> object:
        deleted_before = self._deleted.pop(message.partition(), None)
        if record is Passed.TOMBSTONE:
            # Debezium follows a delete with a tombstone, which knows neither when it was made nor the row's fields.
            if not self._is_table or (deleted_before and deleted_before == message.key()):
                return record
            record = Change.of({}, DELETED, None)
        elif isinstance(record, Change):
            fill_in(record, headers_of(message))
            if not self._is_table and record.op in (UPDATED, DELETED):
                return Passed.UPDATED if record.op == UPDATED else Passed.DELETED
            if record.op == DELETED and at(record, self._key) is not None:
                self._deleted[message.partition()] = message.key()
        if not isinstance(record, dict) or at(record, self._key) is not None:
            return record
        return self._keyed(record, message)

    def _keyed(self, row: dict[str, object], message: Message) -> object:
        if isinstance(key := self._intake.key_of(message), RecordError):
            return RecordError(
                key.code, f"The row has no {self._key!r}, and its Kafka key cannot be read. {key.message}"
            )
        if (value := field_of_key(key, self._key)) is None:
            return RecordError(
                "no_key",
                f"Neither the row nor its Kafka key holds {self._key!r}, which is the key of {self._name}. Send it in "
                "either; a tombstone needs it in its Kafka key.",
            )
        keyed = without(row, self._key) | {self._key: value}
        return Change.of(keyed, row.op, row.made_at) if isinstance(row, Change) else keyed


def field_of_key(key: object, field: str) -> object:
    """A decoded Kafka key is the field's value, or an object that holds it. None if it is neither."""
    try:
        if isinstance(key, dict) and connect.is_wrapped(key):
            key = connect.payload_of(key)
        if isinstance(key, str) and (struct := _STRUCT.fullmatch(key)):
            key = {struct[1]: struct[2]}
        if isinstance(key, dict) and field == "_id" and key.keys() == {"id"}:  # Debezium's, for MongoDB
            return document_in(key["id"])
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError, RecordError):
        return None
    value = at(key, field) if isinstance(key, dict) else key
    return None if isinstance(value, dict | list) else value


def least_delay(stamps: NDArray[np.int64], times: NDArray[np.int64], before: int | None) -> list[int | None]:
    """After each row: the least time by which any so far was written later than it is dated.

    Taken off a tombstone's stamp, it gives a time on the rows' own clock that is no earlier than any of them.
    """
    delays, known = np.maximum(stamps - times, 0), (stamps != NO_TIME) & (times != NO_TIME)
    unknown = np.iinfo(np.int64).max
    least = np.minimum.accumulate(np.append(unknown if before is None else before, np.where(known, delays, unknown)))
    return [None if each == unknown else each for each in least[1:].tolist()]
