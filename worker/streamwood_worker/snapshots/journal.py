"""The join's journal as Kafka records: its entries, and the segments of its waiting events."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

import msgspec
from confluent_kafka import KafkaError
from confluent_kafka import TopicPartition as Place

from streamwood.events.journal import new_calls
from streamwood.storage.envelope import FORMAT
from streamwood_worker.kafka.cluster import Cluster, Patience
from streamwood_worker.kafka.failures import Cancelled, raise_if_lasting, timed_out
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.snapshots.generations import CHUNK_BYTES, FORMAT_HEADER, refuse_later_format
from streamwood_worker.snapshots.join import JoinNotes, JournalMark
from streamwood_worker.snapshots.manifest import Count, Positions
from streamwood_worker.snapshots.reader import STALL_SECONDS

CALLS, SEGMENTS = "calls", "segments"  # in a key, between the journal's id and a number
WRITER_HEADER = "streamwood-writer"  # on each record of an entry. Every term of an owner has its own


class Head(msgspec.Struct, frozen=True, kw_only=True):
    """An entry's last record. Its calls are in the chunks just before it."""

    positions: Positions
    notes: JoinNotes
    check: tuple[Count, ...]  # what a copy must come to
    released: bool = False  # the owner has stopped


class Entry(NamedTuple):
    first: int  # the number of its first record,
    end: int  # and of the next entry's
    head: Head
    calls: IO[bytes]


class Broken(Exception):
    """The journal's next record is gone, or cannot be read."""


class Replaced(Exception):
    """Another journal has begun, from a snapshot of its own."""


def chunks_in(calls: IO[bytes]) -> int:
    return -(-calls.seek(0, 2) // CHUNK_BYTES)


def entry_records(topic: str, shard: int, journal: str, writer: bytes, entry: Entry, part: range) -> Iterator[Record]:
    """Those with these numbers."""
    entry.calls.seek((part.start - entry.first) * CHUNK_BYTES)
    for number in part:
        key, headers = key_of(journal, CALLS, number), [(WRITER_HEADER, writer)]
        if number < entry.end - 1:
            yield Record(topic, shard, key, entry.calls.read(CHUNK_BYTES), headers)
        else:
            marked = [*headers, (FORMAT_HEADER, b"%d" % FORMAT)]
            yield Record(topic, shard, key, msgspec.msgpack.encode(entry.head), marked)


def key_of(journal: str, kind: str, number: int) -> bytes:
    return f"{journal}/{kind}/{number}".encode()


def parts_of(key: bytes | None) -> tuple[str, str, int] | None:
    """None for a key that is not ours."""
    match (key or b"").decode(errors="replace").split("/"):
        case [journal, kind, number] if kind in (CALLS, SEGMENTS) and number.isdecimal():
            return journal, kind, int(number[:18])
    return None


def keys_between(earlier: JournalMark, later: JournalMark) -> Iterator[bytes]:
    """Those that a snapshot at the earlier mark needs, and one at the later does not."""
    yield from (key_of(later.id, CALLS, number) for number in range(earlier.record, later.record))
    yield from (key_of(later.id, SEGMENTS, number) for number in range(earlier.segments[0], later.segments[0]))


def keys_of_others(messages: Iterable[Any], journal: str) -> list[bytes]:
    """What earlier journals have left."""
    return [key for key in _held_keys(messages) if (parts := parts_of(key)) and parts[0] != journal]


def holds_segments(messages: Iterable[Any], mark: JournalMark) -> bool:
    """Also once the topic has been compacted."""
    return {key_of(mark.id, SEGMENTS, number) for number in range(*mark.segments)} <= set(_held_keys(messages))


def _held_keys(messages: Iterable[Any]) -> list[bytes]:
    keys = {message.key(): message.value() is not None for message in messages}
    return [key for key, is_held in keys.items() if is_held]


def segments_in(messages: Iterable[Any], mark: JournalMark) -> Iterator[bytes]:
    """Those that belong to a snapshot, in order."""
    messages = iter(messages)
    for number in range(*mark.segments):
        key = key_of(mark.id, SEGMENTS, number)
        if not (segment := next((message.value() for message in messages if message.key() == key), None)):
            raise Broken(f"segment {number} of its waiting events is missing")
        yield segment


class JournalReader:
    """The committed entries after a mark, as they come."""

    def __init__(self, cluster: Cluster, shard: int, mark: JournalMark, patience: Patience) -> None:
        self._topic, self._id = cluster.names.journal, mark.id
        self.offset, self.record = mark.offset, mark.record  # the next of each
        self._calls, self._first = new_calls(), mark.record  # of an entry whose head has yet to come
        self._writer: bytes | None = None
        self._cancelled: Callable[[], bool] = patience.cancelled
        self._consumer = cluster.consumer(
            cluster.names.readers,
            {"auto.offset.reset": "earliest", "enable.partition.eof": True, "fetch.max.bytes": 2 << 20},
        )
        try:
            cluster.find_leaders(self._consumer, self._topic, shard + 1, patience)
            self._consumer.assign([Place(self._topic, shard, mark.offset)])
        except BaseException:
            self.close()
            raise

    def read(self, seconds: float) -> Entry | None:
        """The next, if it is whole by then. `offset` then lies just past it."""
        while (message := self._poll(seconds)) is not None:
            if entry := self._add(message):
                return entry
        return None

    def read_to(self, end: int) -> Iterator[Entry]:
        heard_at = time.monotonic()
        while (offset := self.offset) < end:
            if self._cancelled():
                raise Cancelled
            if entry := self.read(0.1):
                yield entry
            if self.offset > offset:
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > STALL_SECONDS:
                raise timed_out(f"nothing came from {self._topic} for {STALL_SECONDS:.0f} s")

    def skim(self) -> Iterator[bytes | None]:
        """For the owner: who has written each of the entries' records that have come."""
        while (message := self._poll(0)) is not None:
            if (parts := parts_of(message.key())) and parts[1] == CALLS and message.value():
                self.record = self._first = parts[2] + 1
                yield dict(message.headers() or ()).get(WRITER_HEADER)

    def close(self) -> None:
        self._consumer.close()

    def _poll(self, seconds: float) -> Any:
        if (message := self._consumer.poll(seconds)) is None:
            return None
        if (error := message.error()) is None:
            self.offset = (message.offset() or 0) + 1
            return message
        if error.code() == KafkaError._PARTITION_EOF:
            self.offset = message.offset() or 0  # markers and aborted records have offsets too
        else:
            raise_if_lasting(error, f"reading {self._topic}")
        return None

    def _add(self, message: Any) -> Entry | None:
        if (parts := parts_of(message.key())) is None or parts[1] != CALLS or message.value() is None:
            return None
        if parts[0] != self._id:
            raise Replaced
        if parts[2] < self.record:  # a mark's offset may lie a little early
            return None
        if parts[2] > self.record:
            raise Broken(f"its records {self.record} to {parts[2] - 1} are gone")
        headers = dict(message.headers() or ())
        if headers.get(WRITER_HEADER) != self._writer:  # what the last one left unfinished never happened
            self._calls.close()
            self._calls, self._first, self._writer = new_calls(), self.record, headers.get(WRITER_HEADER)
        self.record += 1
        if FORMAT_HEADER not in headers:
            self._calls.write(message.value())
            return None
        entry = Entry(self._first, self.record, _head_in(message), self._calls)
        self._calls, self._first = new_calls(), self.record
        return entry


def _head_in(message: Any) -> Head:
    refuse_later_format(message)
    try:
        return msgspec.msgpack.decode(message.value(), type=Head)
    except msgspec.DecodeError:
        raise Broken(f"its record at offset {message.offset()} is damaged") from None
