"""Bring the cluster's topics in line with the plan, or say what is missing."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import Future

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType
from confluent_kafka.cimpl import NewPartitions, NewTopic

from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import ClusterError, explain, raise_if_lasting, timed_out
from streamwood_worker.kafka.plan import STATE_TOPICS, check_state_topic, topic_plan

log = logging.getLogger(__name__)


def create_missing(cluster: Cluster, settings: WorkerSettings, kinds: Iterable[str]) -> None:
    plans = {settings.topic(kind): topic_plan(settings, kind) for kind in kinds}
    missing = [plan for plan in plans.values() if cluster.describe(plan.name) is None]
    if not missing:
        return
    listed = ", ".join(plan.name for plan in missing)
    if not settings.create_topics:
        raise ClusterError(
            f"These topics do not exist, and create_topics is false: {listed}. Nothing was started. "
            "Create them as `streamwood topics` describes, or name others under [topics]."
        )
    wanted = [NewTopic(plan.name, plan.partitions, config=plan.configs) for plan in missing]
    asked = cluster.admin.create_topics(wanted, request_timeout=cluster.timeout)
    for plan in missing:
        _finish(asked[plan.name], f"creating topic {plan.name}", raced=KafkaError.TOPIC_ALREADY_EXISTS)
        _await_leaders(cluster, plan.name, 1)
    log.info("Topics now exist: %s", listed)


def prepare_for_shards(cluster: Cluster, settings: WorkerSettings) -> None:
    """Check that the topics can keep `settings.shards` shards, adding partitions to our own where needed."""
    if settings.sharding == "records":
        partitions = cluster.existing(cluster.names.train).partitions
        if partitions < settings.shards:
            raise ClusterError(
                f'sharding = "records" deals out the partitions of {cluster.names.train}, but it has {partitions} for '
                f'{settings.shards} shards. Add partitions to it, lower shards, or use sharding = "trees".'
            )
    if not cluster.has_admin_api:
        return
    for topic in map(settings.topic, STATE_TOPICS):
        resource = ConfigResource(ResourceType.TOPIC, topic)
        entries = cluster.admin.describe_configs([resource], request_timeout=cluster.timeout)[resource].result()
        check_state_topic(topic, {name: entry.value for name, entry in entries.items()})
        partitions = cluster.existing(topic).partitions
        if partitions >= settings.shards:
            continue
        if not settings.create_topics:
            raise ClusterError(
                f"Topic {topic} has {partitions} partitions, and each of the {settings.shards} shards needs its own. "
                "Nothing was started. Add partitions to it."
            )
        asked = cluster.admin.create_partitions(
            [NewPartitions(topic, settings.shards)], request_timeout=cluster.timeout
        )
        _finish(asked[topic], f"adding partitions to {topic}", raced=KafkaError.INVALID_PARTITIONS)
        _await_leaders(cluster, topic, settings.shards)


def _finish(change: Future[None], doing: str, raced: int) -> None:
    """Workers that start together make the same change, and all but one are told `raced`."""
    try:
        change.result()
    except KafkaException as error:
        if error.args[0].code() != raced:
            raise explain(error.args[0], doing) from None


def _await_leaders(cluster: Cluster, topic: str, partitions: int) -> None:
    """The controller confirms a change before the brokers act on it."""
    deadline = time.monotonic() + cluster.timeout
    while time.monotonic() < deadline:
        try:
            info = cluster.describe(topic)
            if info and info.partitions >= partitions:
                cluster.offsets(topic, "latest", range(info.partitions))
                return
        except KafkaException as error:
            raise_if_lasting(error.args[0], f"waiting for {topic}")
        time.sleep(0.05)
    raise timed_out(f"topic {topic} has no leader yet")
