"""The cluster's model: each shard's last snapshot, or what a command has ordered it to be."""

from contextlib import closing
from typing import NamedTuple

from streamwood.ensemble import Ensemble
from streamwood_worker.kafka.cluster import Cluster, Position
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.snapshots.history import ORDER, History, Point, newer
from streamwood_worker.snapshots.manifest import TRAIN, Manifest, ModelVersion
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.restore import restore


class ShardedModel(NamedTuple):
    """A whole model, by shard."""

    manifests: list[Manifest]
    shards: list[Ensemble]

    @property
    def model_version(self) -> ModelVersion:
        return self.manifests[0].model_version

    @property
    def positions(self) -> list[Position]:
        return [manifest.positions[TRAIN] for manifest in self.manifests]

    @property
    def furthest(self) -> Position:
        return furthest(self.positions)

    def whole(self) -> Ensemble:
        return Ensemble.merge(self.shards)


def furthest(positions: list[Position]) -> Position:
    partitions = {partition for position in positions for partition in position}
    return {each: max(position.get(each, 0) for position in positions) for each in partitions}


def current_version(cluster: Cluster, history: History) -> ModelVersion | None:
    with closing(StateReader(cluster)) as reader:
        manifest = reader.any_manifest(cluster.names.snapshots)
    return newer(manifest.model_version if manifest else None, history.refresh().order)


def current_model(cluster: Cluster, history: History) -> ShardedModel:
    """Trainers may be running."""
    model_version, stored = current_version(cluster, history), ShardedModel([], [])
    ordered = history.in_slot(ORDER) if model_version == history.order else []
    with closing(StateReader(cluster)) as reader:
        for shard in range(model_version.setup.shards if model_version else 1):
            found = restore(cluster.names.training, shard, reader.log, bytes)
            if found and found.manifest.model_version == model_version:
                manifest, data = found.manifest, found.state
            elif ordered:
                manifest, data = ordered[shard].manifest, history.data(ordered[shard], reader)
            else:
                raise ClusterError(
                    f"Topic {cluster.names.snapshots} does not hold a snapshot of every shard, so there is no whole "
                    "model. Run a trainer first; `streamwood status` shows the shards."
                )
            stored.manifests.append(manifest)
            stored.shards.append(Ensemble.from_bytes(data))
    return stored


def model_at(cluster: Cluster, history: History, points: list[Point]) -> ShardedModel:
    with closing(StateReader(cluster)) as reader:
        shards = [Ensemble.from_bytes(history.data(point, reader)) for point in points]
    return ShardedModel([point.manifest for point in points], shards)
