"""How far each shard, the join and its sources had come at the last snapshot, and who owns them now."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import NamedTuple

from streamwood.events.counts import SOURCE_ROWS, SourceCounts
from streamwood.events.sharing import Share
from streamwood_worker.kafka.cluster import Cluster, Position
from streamwood_worker.kafka.failures import Denied
from streamwood_worker.snapshots.join import (
    LABELS,
    REQUESTS,
    JoinNotes,
    SourceNote,
    settings_of_join,
    source_input,
    stored_join,
)
from streamwood_worker.snapshots.manifest import TRAIN, Manifest, Positions
from streamwood_worker.snapshots.reader import StateReader

_NO_ROWS = SourceCounts(dict.fromkeys(SOURCE_ROWS, 0))


class ShardStatus(NamedTuple):
    shard: int
    owner: str | None
    records_learned: int = 0
    lag: int | None = None  # None, like the age, until there is a snapshot
    snapshot_age_seconds: float | None = None


class SourceStatus(NamedTuple):
    """The counts are since the join began."""

    name: str
    kind: str  # table or stream
    topic: str | None  # None until a joiner has looked for it
    lag: int | None  # None if the topic is missing, or we may not describe it
    rows: dict[str, int]
    rows_ahead: int
    lookups: int
    matched: int
    latest_row: str | None
    stopped: bool
    size_bytes: int
    trouble: str | None  # why the joiner could not read the topic


class JoinShardStatus(NamedTuple):
    shard: int
    owner: str | None
    events_joined: int = 0  # every shard counts all of them
    events_waiting: int = 0
    requests_lag: int | None = None  # None, like the next two, until there is a snapshot
    labels_lag: int | None = None
    snapshot_age_seconds: float | None = None


class JoinStatus(NamedTuple):
    """As far as the shard that is furthest behind has come."""

    owner: str | None  # of the first shard
    standing_by: int  # the joiners that own none
    events_joined: int
    events_waiting: int
    requests_lag: int
    labels_lag: int
    snapshot_age_seconds: float
    losses: list[dict[str, object]]  # since the join began
    sources: list[SourceStatus]
    shards: list[JoinShardStatus]


def join_status(cluster: Cluster) -> JoinStatus | None:
    """None until a join has been stored."""
    if (first := stored_join(cluster)) is None:
        return None
    with closing(StateReader(cluster)) as reader:
        manifests = [reader.manifest(cluster.names.join, shard) for shard in range(first.setup.shards)]
    members = cluster.members(cluster.names.joiners)
    owners = {shard: member for member, held in members for shard in held}
    ends = {source: cluster.offsets(cluster.settings.topic(source), "latest") for source in (REQUESTS, LABELS)}
    shards = [_join_shard_status(shard, owners.get(shard), own, ends) for shard, own in enumerate(manifests)]
    return JoinStatus(
        owner=owners.get(0),
        standing_by=sum(all(shard >= len(shards) for shard in held) for _, held in members),
        events_joined=min(own.events_joined for own in shards),
        events_waiting=max(own.events_waiting for own in shards),
        requests_lag=max(own.requests_lag or 0 for own in shards),
        labels_lag=max(own.labels_lag or 0 for own in shards),
        snapshot_age_seconds=max(own.snapshot_age_seconds or 0.0 for own in shards),
        losses=[loss for own in manifests if own for loss in _losses(own)],
        sources=list(_source_statuses(cluster, first, JoinNotes.of(first))),
        shards=shards,
    )


def _join_shard_status(shard: int, owner: str | None, manifest: Manifest | None, ends: Positions) -> JoinShardStatus:
    if manifest is None:
        return JoinShardStatus(shard, owner)

    def lag(source: str) -> int:
        return sum(max(0, end - manifest.positions[source].get(each, 0)) for each, end in ends[source].items())

    counts = manifest.records_learned, JoinNotes.of(manifest).waiting
    return JoinShardStatus(shard, owner, *counts, lag(REQUESTS), lag(LABELS), _age(manifest))


def _losses(manifest: Manifest) -> Iterator[dict[str, object]]:
    share = Share(manifest.shard, manifest.setup.shards)
    for code, count, message in JoinNotes.of(manifest).losses:
        if share.tells_of(code):
            yield {"code": code, "count": count, "message": message}


def _source_statuses(cluster: Cluster, manifest: Manifest, notes: JoinNotes) -> Iterator[SourceStatus]:
    settings = settings_of_join(manifest)
    for name in settings.sources:
        note, counts = notes.sources.get(name), notes.source_counts.get(name, _NO_ROWS)
        latest = None if counts.latest is None else datetime.fromtimestamp(counts.latest, UTC)
        yield SourceStatus(
            name=name,
            kind="table" if name in settings.tables else "stream",
            topic=note.topic if note else None,
            lag=_source_lag(cluster, note, manifest.positions.get(source_input(name), {})) if note else None,
            rows=counts.rows,
            rows_ahead=counts.ahead,
            lookups=counts.asked,
            matched=counts.matched,
            latest_row=f"{latest:%Y-%m-%dT%H:%M:%SZ}" if latest else None,
            stopped=counts.stopped,
            size_bytes=counts.size_bytes,
            trouble=note.trouble if note else None,
        )


def _source_lag(cluster: Cluster, note: SourceNote, position: Position) -> int | None:
    with suppress(Denied):
        if found := cluster.describe(note.topic, sure=False):
            starts, ends = (cluster.offsets(note.topic, at, range(found.partitions)) for at in ("earliest", "latest"))
            read = position if found.id == note.topic_id else {}  # a new topic is read from its start
            return sum(max(0, end - max(starts[each], read.get(each, 0))) for each, end in ends.items())
    return None


def shard_statuses(cluster: Cluster) -> list[ShardStatus]:
    topic = cluster.names.snapshots
    with closing(StateReader(cluster)) as reader:
        stored = reader.any_manifest(topic)
        shards = stored.setup.shards if stored else cluster.existing(topic).partitions
        manifests = [reader.manifest(topic, shard) for shard in range(shards)]
    owners = {shard: member for member, held in cluster.members(cluster.names.trainers) for shard in held}
    ends = cluster.offsets(cluster.names.train, "latest")
    statuses = []
    for shard, manifest in enumerate(manifests):
        if manifest is None:
            statuses.append(ShardStatus(shard, owners.get(shard)))
            continue
        partitions = [partition for partition in ends if manifest.setup.learns_from(shard, partition)]
        lag = sum(max(0, ends[partition] - manifest.positions[TRAIN].get(partition, 0)) for partition in partitions)
        statuses.append(ShardStatus(shard, owners.get(shard), manifest.records_learned, lag, _age(manifest)))
    return statuses


def _age(manifest: Manifest) -> float:
    return round(max(0.0, time.time() - manifest.written_at), 1)
