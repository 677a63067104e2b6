"""How far each shard had come at its last snapshot, and who owns it now."""

import time
from contextlib import closing
from typing import NamedTuple

from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.snapshots.join import LABELS, REQUESTS, JoinNotes, stored_join
from streamwood_worker.snapshots.manifest import TRAIN, Manifest
from streamwood_worker.snapshots.reader import StateReader


class ShardStatus(NamedTuple):
    shard: int
    owner: str | None
    records_learned: int = 0
    lag: int | None = None  # None, like the age, until there is a snapshot
    snapshot_age_seconds: float | None = None


class JoinStatus(NamedTuple):
    owner: str | None
    standing_by: int  # the other joiners
    events_joined: int
    events_waiting: int
    requests_lag: int
    labels_lag: int
    snapshot_age_seconds: float
    losses: list[dict[str, object]]  # since the join began


def join_status(cluster: Cluster) -> JoinStatus | None:
    """None until a join has been stored."""
    manifest = stored_join(cluster)
    if manifest is None:
        return None

    def lag(source: str) -> int:
        ends, position = cluster.offsets(cluster.settings.topic(source), "latest"), manifest.positions[source]
        return sum(max(0, end - position.get(partition, 0)) for partition, end in ends.items())

    members = cluster.members(cluster.names.joiners)
    owner = next((member for member, held in members if 0 in held), None)
    notes = JoinNotes.of(manifest)
    counts = (len(members) - (owner is not None), manifest.records_learned, notes.waiting)
    losses: list[dict[str, object]] = [
        {"code": code, "count": count, "message": text} for code, count, text in notes.losses
    ]
    return JoinStatus(owner, *counts, lag(REQUESTS), lag(LABELS), _age(manifest), losses)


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
