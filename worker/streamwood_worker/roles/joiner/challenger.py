"""Each model with a join writes a training topic of its own. Sharing one would teach both every event twice."""

import logging
from contextlib import closing, suppress

import msgspec

from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import ClusterError, Denied
from streamwood_worker.roles.intake import headers_of
from streamwood_worker.roles.joiner.served import LOSSES_HEADER, TOLD_HEADER
from streamwood_worker.snapshots.reader import StateReader

_LAST_OFFSETS = 16  # some are those of transactions' markers
log = logging.getLogger(__name__)


def with_own_training_topic(settings: WorkerSettings) -> WorkerSettings:
    """A challenger that is pointed at another model's training topic means the same records: its events and labels."""
    topics = settings.topics
    other = (topics.train or "").removesuffix(".train")
    if not settings.label_wait or topics.train in (None, other) or other == settings.name:
        return settings
    with Cluster(settings) as cluster, suppress(Denied):
        if cluster.describe(f"{other}.join", sure=False):
            inputs = {kind: getattr(topics, kind) or f"{other}.{kind}" for kind in ("requests", "labels")}
            settings = msgspec.structs.replace(settings, topics=msgspec.structs.replace(topics, train=None, **inputs))
            log.warning(
                "%s is written by the join of %s. This model joins %s and %s itself, and writes %s",
                *(topics.train, other, *inputs.values(), settings.topic("train")),
            )
    return settings


def refuse_shared_training_topic(cluster: Cluster) -> None:
    """For a join that is about to begin."""
    if (topic := cluster.settings.topics.train) is None:
        return
    with closing(StateReader(cluster)) as reader, suppress(Denied):
        records = reader.log(topic, 0)
        last = records.read(max(records.end - _LAST_OFFSETS, 0), records.end)
        if any(name in (TOLD_HEADER, LOSSES_HEADER) for each in last for name, _ in headers_of(each) or ()):
            raise ClusterError(
                f"Topic {topic} is written by another join, so both models would learn each event twice. Nothing was "
                "started. Give this model its own train under [topics]; only requests and labels can be shared."
            )
