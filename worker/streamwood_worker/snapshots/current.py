"""The cluster's model: each shard's last snapshot, or what a command has ordered it to be."""

from contextlib import closing
from typing import NamedTuple

from streamwood.ensemble import Ensemble
from streamwood_worker.kafka.cluster import Cluster, Position
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.snapshots.history import ORDER, History, Point, newer
from streamwood_worker.snapshots.manifest import TRAIN, Edition, Manifest
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.restore import restore


class Stored(NamedTuple):
    """A whole model, by shard."""

    manifests: list[Manifest]
    shards: list[Ensemble]

    @property
    def edition(self) -> Edition:
        return self.manifests[0].edition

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


def current_edition(cluster: Cluster, history: History) -> Edition | None:
    with closing(StateReader(cluster)) as reader:
        manifest = reader.any_manifest(cluster.names.snapshots)
    return newer(manifest.edition if manifest else None, history.refresh().order)


def current_model(cluster: Cluster, history: History) -> Stored:
    """Trainers may be running."""
    edition, stored = current_edition(cluster, history), Stored([], [])
    ordered = history.in_slot(ORDER) if edition == history.order else []
    with closing(StateReader(cluster)) as reader:
        for shard in range(edition.setup.shards if edition else 1):
            found = restore(cluster.names.training, shard, reader.log, bytes)
            if found and found.manifest.edition == edition:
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


def model_at(cluster: Cluster, history: History, points: list[Point]) -> Stored:
    with closing(StateReader(cluster)) as reader:
        shards = [Ensemble.from_bytes(history.data(point, reader)) for point in points]
    return Stored([point.manifest for point in points], shards)
