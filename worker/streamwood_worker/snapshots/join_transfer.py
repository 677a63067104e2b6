"""The join's part in an export and an import."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from functools import reduce
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from streamwood.ensemble import Ensemble
from streamwood.errors import ModelFileError
from streamwood.events.join import Join
from streamwood.events.labels.layout import ENTRY
from streamwood.events.pages import Page
from streamwood.events.resharding import Kept, merged_pages, own_pages
from streamwood.events.sharing import WHOLE, Share
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.cluster import Cluster, Position
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.snapshots.adoption import is_within, same_join
from streamwood_worker.snapshots.generations import Frozen
from streamwood_worker.snapshots.join import (
    JOIN_INPUTS,
    LABELS,
    REQUESTS,
    WAITING,
    JoinNotes,
    JournalMark,
    Void,
    join_origin,
    join_version,
    notes_of,
    page_record,
    settings_of_join,
    stored_join,
)
from streamwood_worker.snapshots.join_copy import restore_copy
from streamwood_worker.snapshots.journal import holds_segments
from streamwood_worker.snapshots.manifest import Identity, LaterFormatError, Manifest, ModelVersion, Positions
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.restore import whole_generation
from streamwood_worker.snapshots.scratch import scratch_file
from streamwood_worker.snapshots.search import newest_generation

MOST_EXPORTED_BYTES = 4 << 30  # of a join: MessagePack has no longer string


class JoinOrigin(msgspec.Struct, frozen=True):
    """Where an exported join stood."""

    topic_ids: dict[str, str]
    positions: Positions
    shards: Annotated[int, Meta(ge=1)] = 1


class ExportedJoin(NamedTuple):
    origin: JoinOrigin
    pages: Iterator[Page]  # of the events that wait in it. They are read only as they are asked for
    left_out: int = 0  # waiting events


class NewJoin(NamedTuple):
    model_version: ModelVersion
    freeze: Callable[[], Frozen]  # for every shard, once no earlier joiner can add to the waiting log
    start: str  # where it goes on, in words
    pages: list[Record]  # of the events that wait in it, for the waiting log


def export_join(cluster: Cluster, forest: Ensemble, keep_records: bool, with_waiting: bool) -> ExportedJoin | None:
    """Put the join into the forest, if there is one of this model's."""
    if cluster.describe(cluster.names.join) is None or (stored := stored_join(cluster)) is None:
        return None
    if not is_within(settings_of_join(stored), forest.settings):
        return None
    if not with_waiting:
        return _export_snapshot(cluster, forest, stored)
    waiting, entry_bytes = JoinNotes.of(stored).waiting, ENTRY.itemsize + 8 * len(forest.settings.entities)
    if JoinNotes.of(stored).journal and stored.size + waiting * entry_bytes > MOST_EXPORTED_BYTES:
        raise ModelFileError(
            f"{waiting:,} events wait in the join, and a model file holds at most {MOST_EXPORTED_BYTES >> 30} GiB of "
            "a join. Nothing was written. Give --without-waiting, to export the forest and the entities alone."
        )
    return _export_last_commit(cluster, forest, stored, keep_records)


def _export_snapshot(cluster: Cluster, forest: Ensemble, stored: Manifest) -> ExportedJoin | None:
    """The journal cannot be replayed without the waiting events."""
    with closing(StateReader(cluster)) as reader:
        if (found := whole_generation(cluster.names.joining, stored.shard, reader.log, scratch_file)) is None:
            return None
    manifest, notes = found[0].manifest, JoinNotes.of(found[0].manifest)
    with found[0].file as file:
        file.seek(0)
        Join.read(file, notes.journal.settings if notes.journal else forest.settings, None).store_in(forest)
    origin = JoinOrigin(stored.identity.topic_ids, manifest.positions, stored.setup.shards)
    return ExportedJoin(origin, iter(()), left_out=notes.waiting)


def _export_last_commit(
    cluster: Cluster, forest: Ensemble, stored: Manifest, keep_records: bool
) -> ExportedJoin | None:
    """Any shard has the whole state. The one furthest behind is taken, since no shard has events before it to log."""
    shards, taken, kept = stored.setup.shards, None, dict[int, Kept]()
    for shard in range(shards):
        if (copy := restore_copy(cluster, shard, forest.settings)) is None:
            continue
        with closing(copy):
            progress = copy.join.next_number, copy.join.first_open
            if taken is None or progress < taken[0]:
                copy.join.store_in(forest)
                taken = progress, shard, JoinOrigin(stored.identity.topic_ids, copy.positions, shards)
            if keep_records:
                pages = _waiting_pages(cluster, shard, copy.positions[WAITING].get(shard, 0), copy.notes.voids)
                if shards == 1:
                    return ExportedJoin(taken[2], pages)
                kept[shard] = Kept(copy.join.open_events(), pages)
    if taken is None:
        return None
    _, shard, origin = taken
    task = forest.settings.task
    return ExportedJoin(origin, merged_pages(kept[shard].events, list(kept.values()), task) if kept else iter(()))


def _waiting_pages(cluster: Cluster, shard: int, offset: int, voids: Collection[Void]) -> Iterator[Page]:
    """Those that a shard had yet to read. Pages that a lost snapshot wrote are not among them."""
    with closing(StateReader(cluster)) as reader:
        log = reader.log(cluster.names.waiting, shard)
        for message in log.read(offset, log.end):
            with suppress(ModelFileError):  # the joiner reports it
                page = Page.from_bytes(message.value() or b"")
                if not any(void.covers(message.offset() or 0, page) for void in voids):
                    yield page


def with_shards_for_import(
    cluster: Cluster, settings: WorkerSettings, explicit: Collection[str], exported: JoinOrigin | None
) -> WorkerSettings:
    """Unless the user says otherwise, the cluster keeps its number, so that a backup stops no joiner."""
    if "join_shards" in explicit:
        return settings
    last = _replaced(cluster)
    shards = last[0].setup.shards if last else exported.shards if exported else settings.join_shards
    return msgspec.structs.replace(settings, join_shards=shards)


def join_can_stay(cluster: Cluster, settings: WorkerSettings) -> bool:
    """Whether the cluster's join is whole, has these settings and still has its topics. It knows more than a backup."""
    shards = range(settings.join_shards)
    if cluster.existing(cluster.names.join).partitions < len(shards):
        return False
    return all(_shard_can_stay(cluster, settings, shard) for shard in shards)


def _shard_can_stay(cluster: Cluster, settings: WorkerSettings, shard: int) -> bool:
    try:
        with closing(StateReader(cluster)) as reader:
            stored = newest_generation(reader.log(cluster.names.join, shard), scratch_file).generation
    except LaterFormatError:
        return False
    if stored is None:
        return False
    stored.file.close()
    manifest, mark = stored.manifest, JoinNotes.of(stored.manifest).journal
    wanted = join_version(cluster, settings, manifest.identity.lineage, manifest.identity.record_rules)
    is_same = manifest.identity == wanted.identity and manifest.setup.shards == settings.join_shards
    return is_same and same_join(settings_of_join(manifest), settings) and (not mark or _is_whole(cluster, shard, mark))


def _is_whole(cluster: Cluster, shard: int, mark: JournalMark) -> bool:
    """Whether the journal still has the waiting events of a snapshot."""
    if mark.topic_id != cluster.existing(cluster.names.journal).id:
        return False
    with closing(StateReader(cluster)) as reader:
        journal = reader.log(cluster.names.journal, shard)
        return holds_segments(journal.read(0, journal.end), mark)


def new_join(
    cluster: Cluster,
    settings: WorkerSettings,
    join: Join,
    records: list[bytes],
    model: Identity,
    exported: JoinOrigin | None,
    train_from: str | None,
) -> NewJoin:
    model_version = join_version(cluster, settings, model.lineage, model.record_rules)
    start, ids = train_from or settings.train_from, model_version.identity.topic_ids
    positions, notes = join_origin(cluster, start), JoinNotes()
    if train_from is None and exported and _same_inputs(exported.topic_ids, ids):
        positions, start = {kind: exported.positions[kind] for kind in JOIN_INPUTS}, "where the model was exported"
    if (last := _replaced(cluster)) and _same_inputs(last[0].identity.topic_ids, ids):
        # Requests that came while no joiner ran are still answered, and no others again.
        unanswered = reduce(_earlier, map(_unanswered, last))
        notes = JoinNotes(answer_from=unanswered)
        positions[REQUESTS] = _earlier(positions[REQUESTS], unanswered)
        positions[LABELS] = reduce(_earlier, (own.positions[LABELS] for own in last), positions[LABELS])

    join.reread_sources()  # no position of theirs is kept

    def freeze() -> Frozen:
        log_end = cluster.offsets(cluster.names.waiting, "latest", uncommitted=True)
        return Frozen(join.to_bytes(), positions | {WAITING: log_end}, join.next_number, notes_of(join, notes))

    pages = [
        page_record(cluster.names.waiting, shard, model.lineage, first, data)
        for shard in range(settings.join_shards)
        for first, data in _own_records(join, records, Share(shard, settings.join_shards))
    ]
    return NewJoin(model_version, freeze, start, pages)


def _own_records(join: Join, records: list[bytes], share: Share) -> Iterator[tuple[int, bytes]]:
    """Each with its first number."""
    if share == WHOLE or not records:
        return ((Page.from_bytes(data).first, data) for data in records)
    pages = own_pages(join.open_events(), map(Page.from_bytes, records), share)
    return (record for page in pages for record in page.records(join.settings.task))


def _replaced(cluster: Cluster) -> list[Manifest]:
    """Of each of its shards that has a snapshot."""
    try:
        if (first := stored_join(cluster)) is None:
            return []
        with closing(StateReader(cluster)) as reader:
            shards = range(first.setup.shards)
            return [own for shard in shards if (own := reader.manifest(cluster.names.join, shard))]
    except LaterFormatError:
        return []


def _unanswered(shard: Manifest) -> Position:
    history = JoinNotes.of(shard).answer_from or {}
    return {each: max(offset, history.get(each, 0)) for each, offset in shard.positions[REQUESTS].items()}


def _same_inputs(ids: dict[str, str], others: dict[str, str]) -> bool:
    return all(ids.get(source) == others.get(source) for source in (REQUESTS, LABELS))


def _earlier(position: Position, other: Position) -> Position:
    return {partition: min(offset, other.get(partition, 0)) for partition, offset in position.items()}
