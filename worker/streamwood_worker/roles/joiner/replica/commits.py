"""The owner's entries, each committed together with the output and the segments that it made."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from streamwood_worker.kafka.cluster import Cluster, Patience
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.roles.joiner.term import Term, Writer
from streamwood_worker.snapshots.journal import Entry, JournalReader, entry_records

POLL_SECONDS = 0.01
RECORDS_AT_ONCE = (
    64  # an event may have waited for more of a table than could be written before a transaction times out
)


class Superseded(Exception):
    """Another owner has written the journal, so what this one has not committed never happened."""


class Sealed(NamedTuple):
    journal: str
    entry: Entry
    beside: list[Record]
    waits: Sequence[Callable[[], None]]  # for what was sent outside the transaction, such as the predictions


class Commits:
    """`watch` is for the shard's own thread. The other calls wait, and are made on another, one at a time."""

    def __init__(self, cluster: Cluster, term: Term, first: bool) -> None:
        self._cluster, self._term, names, own = cluster, term, cluster.names, [term.shard]
        topics = {names.journal: own, names.waiting: own, names.train: None}
        self._writer = Writer(cluster, names.joining, term, topics, first)
        self._writer_id = uuid.uuid4().hex.encode()
        self._end = 0  # of the journal, at the last takeover
        self._watched = (-1, 0)  # the offset and the record up to which it is known to be ours

    def take_over(self) -> int:
        """Fence the earlier owners. Returns the offset at which the journal then ends."""
        self._writer.write(lambda: None, self._note_end)
        return self._end

    def store_unjournaled(self, records: list[Record]) -> None:
        """Such as may be stored twice."""
        self._writer.write(lambda: records, self._note_end)

    def store(self, sealed: Sealed) -> None:
        for wait in sealed.waits:  # a position may pass a record only once all that it caused is stored
            wait()
        with (entry := sealed.entry).calls:
            for first in range(entry.first, entry.end, RECORDS_AT_ONCE):
                part = range(first, min(first + RECORDS_AT_ONCE, entry.end))
                self._writer.write(partial(self._unless_stored, sealed, part), self._note_end)

    def watch(self, journal: JournalReader) -> None:
        if any(writer != self._writer_id for writer in journal.skim()):
            raise Superseded
        self._watched = journal.offset, journal.record

    def close(self) -> None:
        self._writer.close()

    def _note_end(self) -> None:
        topic, shard, patience = self._cluster.names.journal, self._term.shard, Patience(cancelled=self._term.cancelled)
        self._end = self._cluster.offsets(topic, "latest", [shard], patience, uncommitted=True)[shard]

    def _unless_stored(self, sealed: Sealed, part: range) -> Iterator[Record] | None:
        while self._watched[0] < self._end:
            self._term.wait(POLL_SECONDS)
        return None if self._watched[1] >= part.stop else self._records(sealed, part)

    def _records(self, sealed: Sealed, part: range) -> Iterator[Record]:
        """An entry counts only once its head is stored, so all that depends on it goes with that."""
        if part.stop == sealed.entry.end:
            yield from sealed.beside
        topic, shard = self._cluster.names.journal, self._term.shard
        yield from entry_records(topic, shard, sealed.journal, self._writer_id, sealed.entry, part)
