"""From a partition's log to a shard in memory. Unreadable never means empty."""

import logging
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kafka.names import TaskNames
from streamwood_worker.snapshots.generations import Generation
from streamwood_worker.snapshots.manifest import Manifest
from streamwood_worker.snapshots.search import FileFor, PartitionLog, in_memory, newest_generation

NO_SNAPSHOT_REMEDY = (
    "Nothing was changed. Put a backup in its place with `streamwood import --replace`, "
    "or delete the topic to start anew."
)
State = TypeVar("State")
log = logging.getLogger(__name__)


class Restored(NamedTuple, Generic[State]):
    state: State
    manifest: Manifest
    fell_back: bool


def restore(
    names: TaskNames, shard: int, partition_log: Callable[[str, int], PartitionLog], decode: Callable[[bytes], State]
) -> Restored[State] | None:
    """None only if nothing was ever stored."""
    found = whole_generation(names, shard, partition_log)
    return found and Restored(decode(found[0].data), found[0].manifest, found[1])


def whole_generation(
    names: TaskNames,
    shard: int,
    partition_log: Callable[[str, int], PartitionLog],
    file_for: FileFor = in_memory,
) -> tuple[Generation, bool] | None:
    """The newest, and whether a newer one is damaged."""
    topic, label = names.topic, names.label(shard)
    generation, damage = newest_generation(partition_log(topic, shard), file_for)
    if generation is None:
        if damage is None:
            return None
        raise ClusterError(
            f"{label} has no readable snapshot in {topic}: at offset {damage.offset}, {damage.reason}. "
            + NO_SNAPSHOT_REMEDY
        )
    if damage:
        log.error(
            "%s: the newest snapshot (%s, offset %d) cannot be read: %s. Falling back to the one before it",
            *(label, topic, damage.offset, damage.reason),
        )
    return generation, damage is not None
