"""Forget entities. The order names each by its pseudonym, and the trainers and the join follow it."""

import time
from collections.abc import Sequence
from contextlib import closing

import msgspec

from streamwood.errors import SettingsError
from streamwood.records.features import Reading
from streamwood.records.keys import SOURCE_KEY
from streamwood.records.pseudonyms import Erasure, pseudonym_of
from streamwood.records.rules import VERSIONS
from streamwood.records.values import is_pseudonym
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.operations.orders import LOOK_SECONDS
from streamwood_worker.roles.forgotten import skipped_until
from streamwood_worker.snapshots.current import ShardedModel
from streamwood_worker.snapshots.join import JoinNotes, stored_join
from streamwood_worker.snapshots.manifest import Setup
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.terminal import listing

MOST_BYTES = 700_000  # of the list, which is in every manifest


def erasures_of(named: Sequence[tuple[str, str]], stored: ShardedModel) -> list[Erasure]:
    """No message quotes a value: it may end up in a log."""
    identity, setup = stored.model_version
    settings, erasures = setup.settings, list[Erasure]()
    keyed = [*settings.entities, *(source.event_field for source in settings.sources.values())]
    fields = list(dict.fromkeys([*keyed, *sorted(stored.shards[0].vocabulary.fields)]))
    reading = Reading(VERSIONS[identity.record_rules], settings.missing)
    now = max([round(1000 * time.time()), *(own.at_ms + 1 for own in setup.forgotten)])
    for field, value in named:
        if field not in fields:
            raise SettingsError(
                f"The model keeps nothing by the field {field!r}. Nothing was changed. Name one of {listing(fields)}."
            )
        kind = settings.entities.index(field) + 1 if field in settings.entities else SOURCE_KEY
        for as_spelt in (False, True):  # as a join of format 2 goes by
            if not is_pseudonym(pseudonym := pseudonym_of(value, kind, reading, as_spelt)):
                raise SettingsError(f"A value for {field} counts as missing, so it names nobody. Nothing was changed.")
            erasures.append(Erasure(field, str(pseudonym), now))
    return list(dict.fromkeys(erasures))


def still_needed(cluster: Cluster, setup: Setup, new: Sequence[Erasure]) -> tuple[Erasure, ...]:
    """The new ones, and the earlier ones whose records the training topic may hold. No rewind reaches further."""
    oldest = _oldest_training_record(cluster) if setup.forgotten else 0
    again = {(own.field, own.pseudonym) for own in new}
    earlier = (own for own in setup.forgotten if (own.field, own.pseudonym) not in again)
    erasures = (*(own for own in earlier if skipped_until(own, setup.settings) >= oldest), *new)
    if len(msgspec.msgpack.encode(erasures)) > MOST_BYTES:
        raise SettingsError(
            f"That would make {len(erasures):,} entities whose records {cluster.names.train} may hold, and a model can "
            "list about 10,000. Nothing was changed. Name fewer now, and the others once those records have expired."
        )
    return erasures


def await_join(cluster: Cluster, at_ms: int, seconds: float) -> bool:
    """Whether every shard of the join has stored a snapshot without them."""
    deadline, first = time.monotonic() + seconds, stored_join(cluster)
    with closing(StateReader(cluster)) as reader:
        while first:
            manifests = [reader.manifest(cluster.names.join, shard) for shard in range(first.setup.shards)]
            if all(JoinNotes.of(own).forgotten_at_ms >= at_ms for own in manifests):
                return True
            if time.monotonic() > deadline or not cluster.members(cluster.names.joiners):
                break
            time.sleep(LOOK_SECONDS)
    return False


def _oldest_training_record(cluster: Cluster) -> int:
    topic, stamps = cluster.names.train, [round(1000 * time.time())]
    with closing(StateReader(cluster)) as reader:
        for partition, start in cluster.offsets(topic, "earliest").items():
            log = reader.log(topic, partition)
            if first := next(iter(log.read(start, log.end)), None):
                stamps.append(first.timestamp()[1])
    return min(stamps)
