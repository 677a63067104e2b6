"""Go back to a restore point, and learn again from there without some of the records."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from streamwood.errors import SettingsError
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.operations.change import order_under
from streamwood_worker.operations.orders import Command, Order
from streamwood_worker.snapshots.current import model_at
from streamwood_worker.snapshots.history import History, Point
from streamwood_worker.snapshots.manifest import ModelVersion, Skip
from streamwood_worker.snapshots.points import is_before, is_untouched, of_model, whole_models
from streamwood_worker.terminal import moment

MOST_SKIPS = 100


class Rewinding(NamedTuple):
    order: Order
    point: list[Point]


def restore_points(
    cluster: Cluster, history: History, model_version: ModelVersion, skips: Sequence[Skip]
) -> list[list[Point]]:
    """Those that know nothing of the `skips`, and whose later records Kafka still has. The least advanced is first."""
    return whole_models(_usable(cluster, history, model_version, skips))


def skip_between(cluster: Cluster, start_ms: int, end_ms: int) -> Skip:
    """Only of the records that are there now: one that is sent later under an old timestamp may be the mended one."""
    if start_ms >= end_ms:
        raise SettingsError("--skip-to must be later than --skip-from. Nothing was changed.")
    topic = cluster.names.train
    skip = Skip(start_ms, end_ms, cluster.offsets(topic, f"{start_ms:012}"), cluster.offsets(topic, "latest"))
    if is_before(skip.ends, skip.starts):
        raise SettingsError(
            f"{topic} has no record as late as {moment(start_ms / 1000)}, so there is nothing to skip. Nothing was "
            "changed. Times are those of Kafka's timestamps, and in UTC unless they have an offset."
        )
    return skip


def rewinding(
    command: Command, model_version: ModelVersion, to_ms: int, skip: Skip | None, forget_skips: bool
) -> Rewinding:
    cluster, history = command.cluster, command.history
    if to_ms > 1000 * time.time():
        raise SettingsError(f"{moment(to_ms / 1000)} is in the future. Give a time in UTC, or with its offset.")
    earliest = cluster.offsets(cluster.names.train, "earliest")
    kept = [] if forget_skips else [own for own in model_version.setup.skips if not is_before(own.ends, earliest)]
    skips = (*kept, skip) if skip and skip not in kept else tuple(kept)
    if len(skips) > MOST_SKIPS:
        raise SettingsError(
            f"A model skips up to {MOST_SKIPS} stretches. Give --forget-skips, and one that covers them."
        )
    limit = cluster.offsets(cluster.names.train, f"{to_ms:012}")
    usable = _usable(cluster, history, model_version, skips)
    if not (models := whole_models(usable, lambda point: is_before(point.position, limit))):
        raise ClusterError(
            f"There is no restore point from before the records of {moment(to_ms / 1000)} and any that are skipped, or "
            f"{cluster.names.train} no longer holds what came after it. Nothing was changed. "
            "`streamwood rewind` lists the restore points."
        )
    setup = msgspec.structs.replace(model_version.setup, skips=skips)
    return Rewinding(order_under(cluster, model_at(cluster, history, models[-1]), setup), models[-1])


def _usable(cluster: Cluster, history: History, model_version: ModelVersion, skips: Sequence[Skip]) -> list[Point]:
    earliest = cluster.offsets(cluster.names.train, "earliest")
    points = of_model(history.points(), model_version)
    return [point for point in points if is_before(earliest, point.position) and is_untouched(point, skips)]
