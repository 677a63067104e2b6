"""The join as it is stored: its version, where it starts, and the notes in its manifest."""

from collections.abc import Collection
from contextlib import closing, suppress
from typing import Self

import msgspec

from streamwood.errors import SettingsError
from streamwood.events.counts import SourceCounts
from streamwood.events.join import Join
from streamwood.events.losses import Loss, losses
from streamwood.events.pages import Page
from streamwood.settings import ModelSettings
from streamwood.source_settings import Source
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.cluster import Cluster, Position
from streamwood_worker.kafka.failures import Denied
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.snapshots.adoption import ADDABLE, join_settings
from streamwood_worker.snapshots.manifest import Count, Manifest, ModelVersion, Notes, Positions, Setup, Skip
from streamwood_worker.snapshots.reader import StateReader

REQUESTS, LABELS, WAITING = JOIN_INPUTS = ("requests", "labels", "waiting")  # named as their kinds of topic are


class Void(msgspec.Struct, frozen=True):
    """Events that are in the waiting log, but that the join has lost and will number anew."""

    from_number: Count
    before_offset: Count

    def covers(self, offset: int, page: Page) -> bool:
        return offset < self.before_offset and page.first >= self.from_number


class Revision(msgspec.Struct, frozen=True):
    """The entities are on their way to these skips, and have come this far in the training topic."""

    skips: tuple[Skip, ...]
    position: dict[Count, Count]


class SourceNote(msgspec.Struct, frozen=True):
    """The topic that a table's or a stream's position belongs to."""

    topic: str
    topic_id: str | None = None  # until the topic has been found
    trouble: str | None = None  # why it cannot be read
    least_delay: int | None = None  # from a row's own time to its Kafka timestamp, in milliseconds


class KeyedSettings(msgspec.Struct, frozen=True):
    """What the join keeps by key. The manifest's settings are those that it began with, and `change` may have added."""

    entities: tuple[str, ...]
    tables: dict[str, Source]
    streams: dict[str, Source]


class JournalMark(msgspec.Struct, frozen=True, kw_only=True):
    """Where a snapshot stands in its journal."""

    id: str
    topic_id: str
    record: Count  # the number of the first that came after it,
    offset: Count  # which lies here or later
    segments: tuple[Count, Count]  # the range that holds its waiting events
    settings: ModelSettings  # as the join had them


class JoinNotes(msgspec.Struct, frozen=True, kw_only=True):
    answer_from: dict[Count, Count] | None = None  # earlier requests are history: joined, but not answered
    voids: tuple[Void, ...] = ()
    live: bool = False  # the last events were joined about when they happened
    skips: tuple[Skip, ...] = ()  # the training records whose labels the entities have forgotten
    revision: Revision | None = None
    keyed: KeyedSettings | None = None
    sources: dict[str, SourceNote] = {}
    # Only in a snapshot
    journal: JournalMark | None = None  # without one, it holds its waiting events itself, as a model file does
    spare: JournalMark | None = None  # that of the snapshot before. The journal is kept from there
    forgotten_at_ms: Count = 0  # of the last erasure that it has followed
    # For `status`
    waiting: Count = 0
    losses: tuple[Loss, ...] = ()
    source_counts: dict[str, SourceCounts] = {}

    @classmethod
    def of(cls, manifest: Manifest | None) -> Self:
        return msgspec.convert(manifest.notes if manifest else {}, cls, str_keys=True)

    def stored(self) -> Notes:
        notes: Notes = msgspec.to_builtins(self, str_keys=True)
        return notes


def source_input(name: str) -> str:
    """What a table's or a stream's position is stored under."""
    return f"source/{name}"


def settings_of_join(manifest: Manifest) -> ModelSettings:
    keyed = JoinNotes.of(manifest).keyed
    return msgspec.structs.replace(manifest.setup.settings, **msgspec.structs.asdict(keyed) if keyed else {})


def stored_join(cluster: Cluster) -> Manifest | None:
    """The newest manifest of the first shard to have one. A model without a join needs no ACL for the topic."""
    with suppress(Denied):
        if cluster.describe(cluster.names.join, sure=False):
            with closing(StateReader(cluster)) as reader:
                return reader.any_manifest(cluster.names.join)
    return None


def with_join_shards(settings: WorkerSettings, explicit: Collection[str], stored: Manifest | None) -> WorkerSettings:
    """Take the stored join's number unless the user set one, and refuse another."""
    if stored is None:
        return settings
    if "join_shards" in explicit and settings.join_shards != stored.setup.shards:
        raise SettingsError(
            f"join_shards is {settings.join_shards}, and the join in {settings.topic('join')} has "
            f"{stored.setup.shards}. Nothing was changed. Remove the setting; or stop the workers, run `streamwood "
            f"export --keep-records`, and then `streamwood import --replace --join-shards {settings.join_shards}`."
        )
    return msgspec.structs.replace(settings, join_shards=stored.setup.shards)


def join_version(cluster: Cluster, settings: WorkerSettings, lineage: str, record_rules: int) -> ModelVersion:
    """It holds only the settings that the join rests on, so that workers which differ in others agree on it."""
    topic_ids = {kind: cluster.existing(cluster.settings.topic(kind)).id for kind in JOIN_INPUTS}
    setup = Setup(shards=settings.join_shards, sharding="trees", settings=ModelSettings(**join_settings(settings)))
    return ModelVersion.new(lineage, topic_ids, record_rules, setup)


def join_origin(cluster: Cluster, *starts: str) -> Positions:
    """Where a new join begins: at the earliest of `starts`, in labels as in events, and with an empty log."""

    def earliest(topic: str) -> Position:
        first, *others = [cluster.offsets(topic, start) for start in starts]
        return {each: min([offset, *(other[each] for other in others)]) for each, offset in first.items()}

    names = cluster.names
    log_end = cluster.offsets(names.waiting, "latest", uncommitted=True)
    return {REQUESTS: earliest(names.requests), LABELS: earliest(names.labels), WAITING: log_end}


def notes_of(join: Join, notes: JoinNotes) -> Notes:
    counts, keyed = join.counts(), KeyedSettings(*map(join_settings(join.settings).__getitem__, ADDABLE))
    lost = tuple(losses(counts, join.settings))
    return msgspec.structs.replace(
        notes,
        keyed=keyed,
        forgotten_at_ms=join.erased.latest_ms,
        waiting=counts.waiting,
        losses=lost,
        source_counts=dict(counts.sources),
    ).stored()


def page_record(topic: str, shard: int, lineage: str, first: int, page: bytes) -> Record:
    """No two pages of a shard have one key, so compaction would lose none."""
    return Record(topic, shard, f"{lineage}/{first}".encode(), page)


def notes_key(lineage: str, unique: str) -> bytes:
    """For the records of the waiting log that are no pages. Only `why` reads those."""
    return f"{lineage}/notes/{unique}".encode()


def is_notes(key: bytes | None) -> bool:
    return b"/notes/" in (key or b"")


def lineage_in(key: bytes | None) -> bytes:
    return (key or b"").rpartition(b"/")[0].removesuffix(b"/notes")
