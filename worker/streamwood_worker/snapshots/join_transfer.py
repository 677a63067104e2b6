"""The join's part in an export and an import."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

import msgspec

from streamwood.ensemble import Ensemble
from streamwood.errors import ModelFileError
from streamwood.events.join import Join
from streamwood.events.pages import Page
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
    join_edition,
    join_origin,
    notes_of,
    page_record,
    settings_of_join,
    stored_join,
)
from streamwood_worker.snapshots.join_copy import restore_copy
from streamwood_worker.snapshots.manifest import Edition, Identity, LaterFormatError, Manifest, Positions
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.scratch import scratch_file
from streamwood_worker.snapshots.search import newest_generation


class JoinOrigin(msgspec.Struct, frozen=True):
    """Where an exported join stood."""

    topic_ids: dict[str, str]
    positions: Positions


class NewJoin(NamedTuple):
    edition: Edition
    freeze: Callable[[], Frozen]  # once no earlier joiner can add to the waiting log
    start: str  # where it goes on, in words
    pages: list[Record]  # of the events that wait in it, for the waiting log


def export_join(cluster: Cluster, forest: Ensemble) -> JoinOrigin | None:
    """Put the join, as of its last commit, into the forest, if there is one of this model's."""
    if cluster.describe(cluster.names.join) is None:
        return None
    if (stored := stored_join(cluster)) and not is_within(settings_of_join(stored), forest.settings):
        return None
    if (copy := restore_copy(cluster, 0, forest.settings)) is None:
        return None
    with closing(copy):
        assert copy.snapshot is not None
        copy.join.store_in(forest)
        return JoinOrigin(copy.snapshot.identity.topic_ids, copy.positions)


def waiting_pages(cluster: Cluster, origin: JoinOrigin) -> Iterator[Page]:
    """Those that an exported join had yet to read. Pages that a lost snapshot wrote are not among them."""
    voids = JoinNotes.of(stored_join(cluster)).voids
    with closing(StateReader(cluster)) as reader:
        log = reader.log(cluster.names.waiting, 0)
        for message in log.read(origin.positions[WAITING].get(0, 0), log.end):
            with suppress(ModelFileError):  # the joiner reports it
                page = Page.from_bytes(message.value() or b"")
                if not any(void.covers(message.offset() or 0, page) for void in voids):
                    yield page


def join_can_stay(cluster: Cluster, settings: WorkerSettings) -> bool:
    """Whether the cluster's join is whole, has these settings and still has its topics. It knows more than a backup."""
    try:
        with closing(StateReader(cluster)) as reader:
            stored = newest_generation(reader.log(cluster.names.join, 0), scratch_file).generation
    except LaterFormatError:
        return False
    if stored is None:
        return False
    stored.file.close()
    identity, mark, journal = stored.manifest.identity, JoinNotes.of(stored.manifest).journal, cluster.names.journal
    if mark and mark.topic_id != cluster.existing(journal).id:
        return False
    wanted = join_edition(cluster, settings, identity.lineage, identity.record_rules)
    return identity == wanted.identity and same_join(settings_of_join(stored.manifest), settings)


def new_join(
    cluster: Cluster,
    settings: WorkerSettings,
    join: Join,
    records: list[bytes],
    model: Identity,
    exported: JoinOrigin | None,
    train_from: str | None,
) -> NewJoin:
    edition = join_edition(cluster, settings, model.lineage, model.record_rules)
    start, ids = train_from or settings.train_from, edition.identity.topic_ids
    positions, notes = join_origin(cluster, start), JoinNotes()
    if train_from is None and exported and _same_inputs(exported.topic_ids, ids):
        positions, start = {kind: exported.positions[kind] for kind in JOIN_INPUTS}, "where the model was exported"
    if (last := _replaced(cluster)) and _same_inputs(last.identity.topic_ids, ids):
        # Requests that came while no joiner ran are still answered, and no others again.
        history = JoinNotes.of(last).answer_from or {}
        unanswered = {each: max(offset, history.get(each, 0)) for each, offset in last.positions[REQUESTS].items()}
        notes = JoinNotes(answer_from=unanswered)
        positions[REQUESTS] = _earlier(positions[REQUESTS], unanswered)
        positions[LABELS] = _earlier(positions[LABELS], last.positions[LABELS])

    join.reread_sources()  # no position of theirs is kept

    def freeze() -> Frozen:
        log_end = cluster.offsets(cluster.names.waiting, "latest", [0], uncommitted=True)
        return Frozen(join.to_bytes(), positions | {WAITING: log_end}, join.next_number, notes_of(join, notes))

    pages = [page_record(cluster.names.waiting, model.lineage, Page.from_bytes(data).first, data) for data in records]
    return NewJoin(edition, freeze, start, pages)


def _replaced(cluster: Cluster) -> Manifest | None:
    try:
        return stored_join(cluster)
    except LaterFormatError:
        return None


def _same_inputs(ids: dict[str, str], others: dict[str, str]) -> bool:
    return all(ids.get(source) == others.get(source) for source in (REQUESTS, LABELS))


def _earlier(position: Position, other: Position) -> Position:
    return {partition: min(offset, other.get(partition, 0)) for partition, offset in position.items()}
