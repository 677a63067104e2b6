"""From messages to records: a registry's formats are decoded, and envelopes taken off. No Kafka call is made here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from confluent_kafka import Message

from streamwood.envelopes.opening import Opener, Passed
from streamwood.errors import RecordError
from streamwood.records.columns import Columns
from streamwood.records.decoder import Payloads, Sent, to_columns
from streamwood.records.wire import MAX_RECORD_BYTES, decode, encode_json, encode_messagepack, is_messagepack
from streamwood_worker.kafka.failures import Cancelled
from streamwood_worker.registry.frames import CUT_SHORT, describes_value, split, split_key

if TYPE_CHECKING:
    from streamwood_worker.registry.client import Registry, Write
    from streamwood_worker.registry.schemas import Read

Headers = list[tuple[str, Any]] | None
Framed = tuple[bytes, bytes] | None  # a frame and a payload
Found = TypeVar("Found")

WAIT_SECONDS = 0.2
RECEIPT_HEADER = "streamwood-served"  # on an event that was asked over HTTP: what it was served with


@dataclass
class Received:
    """The first three run in step."""

    messages: list[Message]
    values: list[bytes | None]  # one that came through a registry starts with a zero byte
    records: Sent
    passed: list[tuple[Message, Passed]] = field(default_factory=list)
    unread: list[Message] = field(default_factory=list)  # from the first whose schema has not come

    def payloads(self, rows: Sequence[int] | None = None) -> list[bytes | None]:
        """All or some of the records, as plain JSON or MessagePack; None for one that cannot be read."""
        rows = range(len(self.values)) if rows is None else rows
        if isinstance(self.records, Payloads):
            return [self.values[row] for row in rows]
        return [_plain_bytes(self.records[row], self.values[row]) for row in rows]

    def parts(self) -> Iterator[tuple["Received", Columns]]:
        """As columns, each with its own messages."""
        start = 0
        for columns in to_columns(self.records):
            yield self.of_rows(slice(start, start := start + columns.size)), columns

    def of_rows(self, rows: slice) -> "Received":
        records = Payloads(self.values[rows]) if isinstance(self.records, Payloads) else self.records[rows]
        return Received(self.messages[rows], self.values[rows], records)

    def only(self, rows: Sequence[int]) -> "Received":
        values = [self.values[row] for row in rows]
        records = Payloads(values) if isinstance(self.records, Payloads) else [self.records[row] for row in rows]
        return Received([self.messages[row] for row in rows], values, records)

    @property
    def reasons(self) -> list[str]:
        return [reason.value for _, reason in self.passed]


class Intake:
    """With `cancelled` it waits for the registry, until that is true. Without, it leaves messages unread."""

    def __init__(self, registry: "Registry | None", cancelled: Callable[[], bool] | None = None) -> None:
        self._registry, self._cancelled = registry, cancelled

    def take(self, messages: list[Message], opener: Opener | None) -> Received:
        values = list(map(Message.value, messages))
        framed = self._registry is not None and _frames(messages, values)
        if not framed and opener is None:
            return Received(messages, values, Payloads(values))
        records = self._decoded(messages, values, framed or [None] * len(values))
        size = len(records)
        if opener is None:
            return Received(messages[:size], values[:size], records, unread=messages[size:])
        rows: list[object] = []
        received = Received([], [], rows, unread=messages[size:])
        for message, value, record in zip(messages, values, records, strict=False):
            row = opener.open(record if value else None, message.key())
            if isinstance(row, Passed):
                received.passed.append((message, row))
            else:
                received.messages.append(message)
                received.values.append(value)
                rows.append(row)
        return received

    def key_of(self, message: Message) -> object:
        """Its key, in any format that a value may have or as plain text; None if it has none, or a RecordError."""
        if not (key := message.key()):
            return None
        if self._registry and (framed := split_key(key, all_headers_of(message))):
            return self._decoded([message], [key], [framed])[0]
        try:
            text = key.decode()
        except UnicodeDecodeError:
            return _plain_record(key)
        if key.startswith(b"\0"):
            return _plain_record(key)
        # Text that spells a number is the same key as the number. And a UUID may stand in braces.
        record = _plain_record(key) if text.lstrip().startswith(("{", '"')) else text
        return text if isinstance(record, RecordError) else record

    def _decoded(self, messages: list[Message], values: Sequence[Any], framed: Sequence[Framed]) -> list[object]:
        """A record, or a RecordError, for each up to the first whose schema has not come."""
        records: list[object] = []
        readers: dict[bytes, Read | RecordError | None] = {CUT_SHORT: self._damaged(EOFError())}
        for message, value, parts in zip(messages, values, framed, strict=True):
            if parts is None or len(value) > MAX_RECORD_BYTES:
                records.append(_plain_record(value))
                continue
            frame, payload = parts
            if (read := readers.get(frame)) is None:
                if (read := self._reader(frame)) is None:
                    break
                readers[frame] = read
            try:
                records.append(read if isinstance(read, RecordError) else read(payload, message.topic() or ""))
            except RecordError as error:
                records.append(error.with_traceback(None))
            except Exception as error:  # each format's reader has its own ways to meet damage
                records.append(self._damaged(error))
        return records

    def _damaged(self, error: Exception) -> RecordError:
        # Only the kind of fault is told: a reader's own words can quote the record, which errors_payload may forbid.
        message = f"The record does not fit the schema that it names ({type(error).__name__}). Check its producer."
        return RecordError("undecodable", message + (self._registry.remedy if self._registry else ""))

    def _reader(self, frame: bytes) -> "Read | RecordError | None":
        assert self._registry is not None
        return self._awaited(partial(self._registry.reader, frame))

    def writer(self, subject: str, lets_through: bool) -> "Write":
        """For answers in Avro."""
        assert self._registry is not None
        write = self._awaited(partial(self._registry.writer, subject, lets_through=lets_through))
        assert write is not None, "only an intake that waits can answer"
        return write

    def _awaited(self, ask: Callable[[float], Found | None]) -> Found | None:
        while (found := ask(WAIT_SECONDS)) is None and self._cancelled:
            if self._cancelled():
                raise Cancelled
        return found


def headers_of(message: Message) -> Headers:
    """Those that go on to its answer: no receipt, and none that says how to read its value. The key's stay."""
    headers = all_headers_of(message)
    return headers and [own for own in headers if own[0] != RECEIPT_HEADER and not describes_value(own[0])]


def has_flag(headers: Headers, flag: str) -> bool:
    return any(name == flag and value not in (b"false", b"0") for name, value in headers or ())


def all_headers_of(message: Message) -> Headers:
    try:
        return message.headers()  # type: ignore[return-value]
    except (UnicodeDecodeError, SystemError):  # how the client meets a header name that is not UTF-8
        return None


def _frames(messages: Sequence[Message], values: list[bytes | None]) -> list[Framed] | None:
    """Of the values that came through a registry, if any did. One whose frame is in a header gains a zero byte."""
    framed = list(map(split, values, map(all_headers_of, messages)))
    for row, value in enumerate(values):
        if framed[row] and value is not None and value[:1] != b"\0":
            values[row] = b"\0" + value
    return framed if any(framed) else None


def _plain_record(value: bytes | None) -> object:
    try:
        return decode(value)
    except RecordError as error:
        return error.with_traceback(None)


def _plain_bytes(record: object, value: bytes | None) -> bytes | None:
    try:
        return encode_messagepack(record) if is_messagepack(value) else encode_json(record)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None
