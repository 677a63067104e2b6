"""The owner's entries, each in one transaction with the output and the segments that it made."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from streamwood_worker.kafka.cluster import Cluster, Patience
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.roles.joiner.term import Term, Writer
from streamwood_worker.snapshots.journal import Entry, JournalReader, entry_records

POLL_SECONDS = 0.01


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
        self.writer_id = uuid.uuid4().hex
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
        with sealed.entry.calls:
            self._writer.write(partial(self._unless_stored, sealed), self._note_end)

    def watch(self, journal: JournalReader) -> None:
        if any(writer != self.writer_id for writer in journal.skim()):
            raise Superseded
        self._watched = journal.offset, journal.record

    def close(self) -> None:
        self._writer.close()

    def _note_end(self) -> None:
        topic, shard, patience = self._cluster.names.journal, self._term.shard, Patience(cancelled=self._term.cancelled)
        self._end = self._cluster.offsets(topic, "latest", [shard], patience, uncommitted=True)[shard]

    def _unless_stored(self, sealed: Sealed) -> Iterator[Record] | None:
        while self._watched[0] < self._end:
            self._term.wait(POLL_SECONDS)
        return None if self._watched[1] >= sealed.entry.end else self._records(sealed)

    def _records(self, sealed: Sealed) -> Iterator[Record]:
        yield from sealed.beside
        yield from entry_records(self._cluster.names.journal, self._term.shard, sealed.journal, sealed.entry)
