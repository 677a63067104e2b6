"""A copy of one shard of the join: its newest snapshot, and then its journal."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from streamwood.events.journal import Diverged, Journaled
from streamwood.settings import ModelSettings
from streamwood_worker.kafka.cluster import Cluster, Patience
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.snapshots.generations import Generation
from streamwood_worker.snapshots.join import JoinNotes, JournalMark
from streamwood_worker.snapshots.journal import Broken, Entry, JournalReader, segments_in
from streamwood_worker.snapshots.manifest import Manifest, Positions
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.restore import whole_generation
from streamwood_worker.snapshots.scratch import scratch_file

CARRIED = ("answer_from", "voids", "live", "skips", "revision", "sources")  # of the notes, from one entry to the next


class JoinCopy:
    def __init__(
        self, join: Journaled, positions: Positions, notes: JoinNotes, snapshot: Manifest | None = None
    ) -> None:
        self.join, self.positions, self.snapshot = join, positions, snapshot
        self.mark, self.notes = notes.journal, JoinNotes(**{name: getattr(notes, name) for name in CARRIED})
        self.journal: JournalReader | None = None  # a new join has none yet, and neither has an imported one
        self.fell_back = False  # from a damaged snapshot
        self.fault: str | None = None  # why it is not what its last owner had
        self.is_torn, self.sound_to = False, 0  # an entry was only partly applied; the offset after the one before
        self.heard_at, self.released = time.monotonic(), False

    def follow(self, cluster: Cluster, shard: int, mark: JournalMark, patience: Patience) -> JournalReader:
        self.stop_following()
        self.mark, self.journal = mark, JournalReader(cluster, shard, mark, patience)
        return self.journal

    def apply_next(self, seconds: float) -> bool:
        """Whether an entry came. It may raise `Replaced`."""
        try:
            if self.journal and (entry := self.journal.read(seconds)):
                self._apply(entry)
                return True
        except (Broken, Diverged) as cause:
            self.give_up(str(cause))
        return False

    def apply_to(self, end: int) -> None:
        try:
            for entry in self.journal.read_to(end) if self.journal else ():
                self._apply(entry)
        except (Broken, Diverged) as cause:
            self.give_up(str(cause))

    def give_up(self, fault: str | None) -> None:
        self.fault = fault
        self.stop_following()

    def stop_following(self) -> None:
        if self.journal:
            self.journal.close()
        self.journal = None

    def close(self) -> None:
        self.stop_following()
        with self.join.lock:
            self.join.close()

    def _apply(self, entry: Entry) -> None:
        assert self.journal is not None
        self.is_torn = True
        with entry.calls:
            self.join.replay(entry.calls)
        if entry.head.check != check_of(self.join):
            raise Diverged(f"its record {entry.end - 1} leads to another state than its owner had")
        self.is_torn, self.sound_to = False, self.journal.offset
        self.positions, self.notes = entry.head.positions, entry.head.notes
        self.heard_at, self.released = time.monotonic(), entry.head.released


def check_of(join: Journaled) -> tuple[int, ...]:
    return join.next_number, join.first_open, len(join.outcomes), join.segments.stop


def restore_copy(
    cluster: Cluster,
    shard: int,
    settings: ModelSettings,
    cancelled: Callable[[], bool] = lambda: False,
    settled: bool = False,
    check: Callable[[Manifest], None] = lambda manifest: None,
) -> JoinCopy | None:
    """Up to the journal's last commit; None if nothing was ever stored. `settings` are for a snapshot with no journal.

    Only an owner that has fenced the others can wait until all is `settled`.
    """
    topic, patience = cluster.names.journal, Patience(cancelled=cancelled)

    def replayed(generation: Generation, end: int | None) -> JoinCopy:
        copy = _opened(cluster, reader, generation, settings)
        with ExitStack() as unless_whole:
            unless_whole.callback(copy.close)
            if copy.mark and copy.mark.topic_id != cluster.existing(topic, patience).id:
                copy.fault = "its topic has been made anew"
            elif copy.mark:
                copy.follow(cluster, shard, copy.mark, patience)
                latest = cluster.offsets(topic, "latest", [shard], patience, uncommitted=settled)[shard]
                copy.apply_to(latest if end is None else end)
            unless_whole.pop_all()
        return copy

    with closing(StateReader(cluster, cancelled)) as reader:
        found = whole_generation(cluster.names.joining, shard, partial(reader.log, settled=settled), scratch_file)
        if found is None:
            return None
        with found[0].file:
            check(found[0].manifest)
            copy = replayed(found[0], None)
            if copy.is_torn:  # so stop before that entry
                fault, end = copy.fault, copy.sound_to
                copy.close()
                (copy := replayed(found[0], end)).give_up(fault)
    copy.fell_back = found[1]
    return copy


def _opened(cluster: Cluster, reader: StateReader, generation: Generation, settings: ModelSettings) -> JoinCopy:
    manifest, topic = generation.manifest, cluster.names.journal
    notes = JoinNotes.of(manifest)
    generation.file.seek(0)
    if (mark := notes.journal) is None:
        return JoinCopy(Journaled.read(generation.file, settings), manifest.positions, notes, manifest)
    journal = reader.log(topic, manifest.shard)
    try:
        join = Journaled.read(generation.file, mark.settings, segments_in(journal.read(0, journal.end), mark))
    except Broken as cause:
        label = cluster.names.joining.label(manifest.shard)
        raise ClusterError(
            f"{label} cannot be restored from {topic}: {cause}. Nothing was changed. Put a backup in its place with "
            "`streamwood import --replace`."
        ) from None
    return JoinCopy(join, manifest.positions, notes, manifest)
