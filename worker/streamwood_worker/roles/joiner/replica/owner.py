"""A shard's owner: it takes the events, and about ten times a second commits what they have changed."""

import logging
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from typing import NamedTuple

import msgspec

from streamwood_worker.background import in_background
from streamwood_worker.kafka.cluster import Cluster, Patience
from streamwood_worker.kafka.feed import Feed, Input
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.roles.joiner.output import Output
from streamwood_worker.roles.joiner.replica.commits import POLL_SECONDS, Commits, Sealed
from streamwood_worker.roles.joiner.replica.snapshots import Snapshots
from streamwood_worker.roles.joiner.term import Term
from streamwood_worker.roles.joiner.work import Joining
from streamwood_worker.snapshots.join import JournalMark, Void
from streamwood_worker.snapshots.join_copy import JoinCopy, check_of
from streamwood_worker.snapshots.journal import SEGMENTS, Entry, Head, chunks_in, key_of

COMMIT_SECONDS = 0.1  # so far the standbys are behind, and the trainers
HELD_BYTES = 32 << 20  # of calls and output. Past this, the work waits for the commit that is under way
SEGMENT_ENTRIES = 8_192  # fewer changed ones wait for the next snapshot
SEGMENTS_AT_ONCE = 8  # while a request may wait
log = logging.getLogger(__name__)


class Seat(NamedTuple):
    """What an owner writes with."""

    term: Term
    commits: Commits
    snapshots: Snapshots


class Owner:
    def __init__(self, cluster: Cluster, seat: Seat, copy: JoinCopy) -> None:
        self._cluster, self._copy, (self._term, self._commits, self._snapshots) = cluster, copy, seat
        self._patience, self._output = Patience(cancelled=seat.term.ending), Output()
        self._storing = Future[None]()
        self._storing.set_result(None)
        self._sealed_at, self._is_unsaved = 0.0, False
        self._record = copy.journal.record if copy.journal else 0  # the next
        self._saved = copy.mark.record if copy.mark else 0  # the first that is in no snapshot

    def begin_journal(self) -> None:
        """For a join that is new, or imported, or whose journal is broken. Its first snapshot is stored at once."""
        copy, cluster, shard = self._copy, self._cluster, self._term.shard
        if copy.fault or copy.fell_back:  # the lost pages are in the log, and their numbers may now go to other events
            end = cluster.offsets(cluster.names.waiting, "latest", [shard], self._patience, uncommitted=True)[shard]
            voids = (*copy.notes.voids, Void(copy.join.next_number, end))
            copy.notes, copy.fault = msgspec.structs.replace(copy.notes, voids=voids), None
        journal, topic_id = uuid.uuid4().hex, cluster.existing(cluster.names.journal, self._patience).id
        copy.stop_following()
        copy.join.cut_anew()
        while segments := self._segments(journal, 1):
            self._commits.store_unjournaled(segments)
        copy.join.drain().close()
        segments_held, self._record, self._saved = copy.join.segments, 0, 0
        mark = JournalMark(
            id=journal,
            topic_id=topic_id,
            record=0,
            offset=self._commits.take_over(),
            segments=(segments_held.start, segments_held.stop),
            settings=copy.join.settings,
        )
        self._snapshots.begin(copy, mark, lambda: None, is_first=True)
        self._wait_while(lambda: self._snapshots.busy)
        copy.follow(cluster, shard, mark, self._patience)

    def run(self, work: Joining, inputs: Mapping[str, Input], started: Callable[[], None]) -> None:
        """Until the term ends. If it returns, the copy is just what the journal holds."""
        copy, term = self._copy, self._term
        with ExitStack() as stack:
            feeds = {name: stack.enter_context(closing(self._feed(work, name, own))) for name, own in inputs.items()}
            stack.callback(setattr, copy.join, "on_labels", None)  # the copy outlives the work
            work.restored(copy.join, copy.positions, copy.notes)
            started()
            self._checkpoint(work, feeds, wants_snapshot=False)  # so that the standbys know of this owner
            worked_at = time.monotonic()
            while not term.ending():
                self._watch()
                self._checkpoint_if_due(work, feeds, idle_for=time.monotonic() - worked_at)
                if self._output.size_bytes + copy.join.recorded_bytes > HELD_BYTES:
                    term.wait(POLL_SECONDS)
                elif work.step(copy.join, feeds, self._output):
                    worked_at = time.monotonic()
            self._hand_over(work, feeds)

    def _hand_over(self, work: Joining, feeds: Mapping[str, Feed]) -> None:
        """The standbys predict from the first of these commits on, so the last snapshot holds up nobody."""
        self._wait_while(lambda: self._is_storing)
        self._checkpoint(work, feeds, wants_snapshot=False, released=True)
        while self._saved < self._record:
            self._wait_while(lambda: self._is_storing or self._snapshots.busy)
            self._checkpoint(work, feeds, wants_snapshot=True, released=True)
        journal = self._copy.journal
        assert journal is not None
        self._wait_while(lambda: self._is_storing or self._snapshots.busy or journal.record < self._record)

    def _checkpoint_if_due(self, work: Joining, feeds: Mapping[str, Feed], idle_for: float) -> None:
        if time.monotonic() - self._sealed_at < COMMIT_SECONDS or self._is_storing:
            return
        self._is_unsaved, work.unsaved = self._is_unsaved or work.unsaved, False
        news = self._copy.join.recorded_bytes or work.positions(feeds) != self._copy.positions
        is_due = self._is_unsaved or (self._saved < self._record and self._snapshots.is_due(idle_for))
        if (wants_snapshot := not self._snapshots.busy and is_due) or news:
            self._checkpoint(work, feeds, wants_snapshot)

    def _checkpoint(
        self, work: Joining, feeds: Mapping[str, Feed], wants_snapshot: bool, released: bool = False
    ) -> None:
        """Between two steps, and while no commit is under way."""
        copy, join, mark, journal = self._copy, self._copy.join, self._copy.mark, self._copy.journal
        assert mark is not None and journal is not None
        waits = work.before_commit(join, self._output)
        segments = self._segments(mark.id, 1 if wants_snapshot else SEGMENT_ENTRIES)
        copy.positions, copy.notes, copy.released, calls = work.positions(feeds), work.notes, released, join.drain()
        head = Head(positions=copy.positions, notes=copy.notes, check=check_of(join), released=released)
        entry = Entry(self._record, self._record + chunks_in(calls) + 1, head, calls)
        sealed = Sealed(mark.id, entry, segments + self._output.drain(), waits)
        self._storing = in_background("commit", partial(self._commits.store, sealed))
        self._record, self._sealed_at = entry.end, time.monotonic()
        copy.heard_at = self._sealed_at
        if wants_snapshot and len(segments) < SEGMENTS_AT_ONCE:
            held = join.segments.start, join.segments.stop
            copy.mark = msgspec.structs.replace(
                mark, record=entry.end, offset=journal.offset, segments=held, settings=join.settings
            )
            self._snapshots.begin(copy, copy.mark, self._storing.result)
            self._saved, self._is_unsaved = entry.end, False

    def _segments(self, journal: str, least: int) -> list[Record]:
        join, topic, shard = self._copy.join, self._cluster.names.journal, self._term.shard
        cuts = islice(iter(partial(join.cut, least), None), SEGMENTS_AT_ONCE)
        return [Record(topic, shard, key_of(journal, SEGMENTS, join.segments.stop - 1), data) for data in cuts]

    @property
    def _is_storing(self) -> bool:
        """Also raises whatever the last commit met."""
        return not self._storing.done() or bool(self._storing.result())

    def _watch(self) -> None:
        if self._copy.journal:
            self._commits.watch(self._copy.journal)

    def _wait_while(self, condition: Callable[[], bool]) -> None:
        while condition():
            self._watch()
            self._term.wait(POLL_SECONDS)

    def _feed(self, work: Joining, name: str, source: Input) -> Feed:
        wanted, on_gap = partial(work.reads, name), partial(work.gap, name)
        return Feed(self._cluster, source, self._copy.positions.get(name, {}), wanted, on_gap, self._patience)
