"""The owner's snapshots. They only shorten the journal: a forked child writes each, and another thread sends it."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from functools import partial

import msgspec

from streamwood.events.freezing import Freezing, freeze
from streamwood_worker.background import in_background
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.transactions import Record, transaction_seconds
from streamwood_worker.owned.pacing import Pace
from streamwood_worker.roles.joiner.term import Term, Writer
from streamwood_worker.snapshots.generations import FrozenFile, next_manifest, records_of
from streamwood_worker.snapshots.join import JoinNotes, JournalMark, notes_of
from streamwood_worker.snapshots.join_copy import JoinCopy
from streamwood_worker.snapshots.journal import keys_between, keys_of_others
from streamwood_worker.snapshots.manifest import Manifest, ModelVersion
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.scratch import scratch_file

CHUNK_SECONDS = 0.02  # 45 MB a second
SPREAD_SHARE = 1 / 3  # of a transaction's time at most, for all of a snapshot's chunks


class Snapshots:
    """One is on its way at most, and while it is, only its thread touches `_last`."""

    def __init__(self, cluster: Cluster, model_version: ModelVersion, term: Term, seconds: float) -> None:
        self._cluster, self._model_version, self._term, names = cluster, model_version, term, cluster.names
        own = [term.shard]
        self._writer = Writer(cluster, names.join_snapshots, term, {names.join: own, names.journal: own}, first=False)
        self._pace, self._sending = Pace(seconds, time.monotonic()), Future[None]()
        self._sending.set_result(None)
        self._last: Manifest | None = None
        self.fallen_back_to: Manifest | None = None  # the next takes the slot of the damaged one

    def take_over(self) -> Manifest | None:
        """Fence the earlier owners. Returns the newest manifest."""
        self._writer.write(lambda: None, self._read_last)
        return self._last

    @property
    def busy(self) -> bool:
        """Also raises whatever the last one met."""
        return not self._sending.done() or bool(self._sending.result())

    def is_due(self, idle_for: float) -> bool:
        return self._pace.due(time.monotonic(), idle_for)

    def begin(self, copy: JoinCopy, mark: JournalMark, journaled: Callable[[], object], is_first: bool = False) -> None:
        """The copy has been cut whole. It is sent once it is `journaled`, so no snapshot is ahead of the journal."""
        started, notes = time.thread_time(), notes_of(copy.join, msgspec.structs.replace(copy.notes, journal=mark))
        file = scratch_file(max(self._last.size if self._last else 0, copy.join.counts().entity_bytes))
        with copy.join.lock:
            freezing = freeze(copy.join.write, file)
        frozen = partial(FrozenFile, positions=copy.positions, records_learned=copy.join.next_number, notes=notes)
        sending = partial(self._send, freezing, frozen, mark, journaled, is_first, time.thread_time() - started)
        self._sending = in_background("snapshot", sending)

    def close(self) -> None:
        self._writer.close()

    def _send(
        self,
        freezing: Freezing,
        frozen_in: Callable[..., FrozenFile],
        mark: JournalMark,
        journaled: Callable[[], object],
        is_first: bool,
        cpu_seconds: float,
    ) -> None:
        started, cpu_started = time.monotonic(), time.thread_time()
        with closing(freezing), freezing.result() as file:
            journaled()
            self._store(frozen_in(file), mark, [], is_awaited=is_first)
            if is_first:  # in both slots, so that no fallback needs an earlier journal
                with closing(StateReader(self._cluster, self._term.cancelled)) as reader:
                    journal = reader.log(self._cluster.names.journal, self._term.shard)
                    unwanted = keys_of_others(journal.read(0, journal.end), mark.id)
                    self._store(frozen_in(file), mark, unwanted, is_awaited=True)
        assert self._last is not None
        self._pace.wrote(started, self._last.size, cpu_seconds + time.thread_time() - cpu_started)

    def _store(self, frozen: FrozenFile, mark: JournalMark, unwanted: list[bytes], is_awaited: bool) -> None:
        names, shard, written = self._cluster.names, self._term.shard, list[Manifest]()

        def records() -> Iterator[Record]:
            before = JoinNotes.of(last := self._replaced_last())
            spare = before.journal if before.journal and before.journal.id == mark.id else None
            notes = frozen.notes | {"spare": msgspec.to_builtins(spare, str_keys=True)}
            written.append(next_manifest(last, self._model_version, shard, frozen._replace(notes=notes)))
            chunks = records_of(names.join, written[-1], frozen.data)
            yield from chunks if is_awaited else self._spread(chunks, written[-1].keys)
            # Last, since the standbys read nothing beyond an open transaction.
            for key in (*unwanted, *(keys_between(before.spare, spare) if spare and before.spare else ())):
                yield Record(names.journal, shard, key, None)

        self._writer.write(records, self._read_last)
        self._last, self.fallen_back_to = written[-1], None

    def _spread(self, chunks: Iterator[Record], count: int) -> Iterator[Record]:
        """At full speed they would take the cores, and the broker, from the predictions."""
        gap = min(CHUNK_SECONDS, SPREAD_SHARE * transaction_seconds(self._cluster) / max(count, 1))
        started = time.monotonic()
        for index, chunk in enumerate(chunks):
            if not self._term.ending():
                time.sleep(max(0.0, min(gap, started + index * gap - time.monotonic())))
            yield chunk

    def _replaced_last(self) -> Manifest | None:
        older = self.fallen_back_to
        return older if older and self._last and self._last.sequence == older.sequence + 1 else self._last

    def _read_last(self) -> None:
        with closing(StateReader(self._cluster, self._term.cancelled)) as reader:
            self._last = reader.manifest(self._cluster.names.join, self._term.shard, settled=True)
