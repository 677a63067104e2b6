"""Bring the cluster's topics in line with the plan, or say what is missing."""

import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ResourceType
from confluent_kafka.cimpl import NewPartitions, NewTopic

from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.cluster import Cluster, reply
from streamwood_worker.kafka.failures import ClusterError, explain
from streamwood_worker.kafka.plan import (
    HISTORY_PARTITIONS,
    JOIN_STATE_TOPICS,
    STATE_TOPICS,
    TopicPlan,
    check_record_size,
    check_retention,
    check_state_topic,
    configs_to_try,
    source_plan,
    source_topic_warning,
    topic_plan,
)

_CONFIG_REFUSED = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)
_CONTROLLER_BUSY = (KafkaError.NOT_CONTROLLER, KafkaError.REQUEST_TIMED_OUT, KafkaError.THROTTLING_QUOTA_EXCEEDED)
log = logging.getLogger(__name__)


def create_missing(cluster: Cluster, settings: WorkerSettings, kinds: Iterable[str]) -> None:
    create_planned(cluster, settings, {settings.topic(kind): topic_plan(settings, kind) for kind in kinds}.values())


def create_planned(cluster: Cluster, settings: WorkerSettings, plans: Iterable[TopicPlan]) -> None:
    missing = [plan for plan in plans if cluster.describe(plan.name, sure=False) is None]
    if not missing:
        return
    listed = ", ".join(plan.name for plan in missing)
    if not settings.create_topics:
        if all(cluster.describe(plan.name) for plan in missing):
            return
        raise ClusterError(
            f"These topics do not exist, and create_topics is false: {listed}. Nothing was started. "
            "Create them as `streamwood topics` describes, or name others under [topics]."
        )
    for plan in missing:
        _create(cluster, plan)
    for plan in missing:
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
        check_state_topic(topic, cluster.configs(ResourceType.TOPIC, topic))
        _give_each_a_partition(cluster, settings, topic, settings.shards)


def prepare_for_join_shards(cluster: Cluster, settings: WorkerSettings, shards: int) -> None:
    """The same for the shards of the join."""
    for kind in ("waiting", *JOIN_STATE_TOPICS) if cluster.has_admin_api else ():
        _give_each_a_partition(cluster, settings, settings.topic(kind), shards)


def _give_each_a_partition(cluster: Cluster, settings: WorkerSettings, topic: str, shards: int) -> None:
    if (partitions := cluster.existing(topic).partitions) >= shards:
        return
    if not settings.create_topics:
        raise ClusterError(
            f"Topic {topic} has {partitions} partitions, and each of the {shards} shards needs its own. "
            "Nothing was started. Add partitions to it."
        )
    _add_partitions(cluster, topic, shards)
    _await_leaders(cluster, topic, shards)


def create_optional(cluster: Cluster, settings: WorkerSettings, kind: str, sure: bool = False) -> None:
    """For a topic that a worker can do without. Unless `sure`, one broker's word that it is missing is enough."""
    topic = settings.topic(kind)
    if not sure and not settings.create_topics and cluster.describe(topic, sure=False) is None:
        raise ClusterError(f"There is no topic {topic}. Create it as `streamwood topics` describes.")
    create_missing(cluster, settings, [kind])


def prepare_history(cluster: Cluster, settings: WorkerSettings, sure: bool = True) -> None:
    topic = cluster.names.history
    if not cluster.has_admin_api:
        return
    create_optional(cluster, settings, "history", sure)
    check_state_topic(topic, cluster.configs(ResourceType.TOPIC, topic))
    if cluster.existing(topic).partitions < HISTORY_PARTITIONS:
        raise ClusterError(f"Topic {topic} needs {HISTORY_PARTITIONS} partitions. Add one to it.")


def check_for_join(cluster: Cluster, settings: WorkerSettings) -> None:
    """Check that the topics can keep the join's state, and each event for as long as it waits."""
    if not cluster.has_admin_api:
        return
    for topic in (cluster.names.join, cluster.names.journal):
        check_state_topic(topic, cluster.configs(ResourceType.TOPIC, topic))
    for topic in (cluster.names.waiting, cluster.names.train):
        configs = cluster.optional_configs(ResourceType.TOPIC, topic)
        if topic == cluster.names.waiting:
            check_retention(topic, configs, settings)
        check_record_size(topic, configs, "a large event")


def prepare_sources(cluster: Cluster, settings: WorkerSettings) -> list[str]:
    """Create the sources' topics where that is allowed, and return warnings. A model can run without any of them."""
    warnings = []
    for topic in settings.source_topics if cluster.has_admin_api else ():
        try:
            if settings.create_topics:
                create_planned(cluster, settings, [source_plan(settings, topic)])
            elif cluster.describe(topic, sure=False) is None:
                raise ClusterError(f"There is no topic {topic}. Create it as `streamwood topics` describes.")
        except ClusterError as error:
            warnings.append(str(error).replace(" Nothing was started.", "").removesuffix("."))
            continue
        if warning := source_topic_warning(settings, topic, cluster.optional_configs(ResourceType.TOPIC, topic)):
            warnings.append(warning)
    return warnings


def _create(cluster: Cluster, plan: TopicPlan) -> None:
    """Ask for the whole plan, and do without the optional configs that the cluster refuses."""
    refusals: list[KafkaError] = []
    for configs in configs_to_try(plan):
        wanted = [NewTopic(plan.name, plan.partitions, config=configs)]
        refusal = _change(cluster, partial(_create_topic, wanted))
        if refusal is None and refusals:
            left_out = ", ".join(name for name in plan.configs if name not in configs)
            log.warning("Created %s without %s, which Kafka refused: %s", plan.name, left_out, refusals[0].str())
        if refusal is None or refusal.code() == KafkaError.TOPIC_ALREADY_EXISTS:  # workers start together
            return
        refusals.append(refusal)
        if refusal.code() not in _CONFIG_REFUSED:
            break
    if cluster.describe(plan.name) is None:  # or the broker that said so was only behind
        cause = explain(refusals[-1], f"creating topic {plan.name}")
        raise ClusterError(f"{cause} Nothing was started. Have the topic created as `streamwood topics` describes.")


def _add_partitions(cluster: Cluster, topic: str, total: int) -> None:
    wanted = [NewPartitions(topic, total)]
    refusal = _change(cluster, lambda admin, seconds: admin.create_partitions(wanted, request_timeout=seconds))
    if refusal and refusal.code() != KafkaError.INVALID_PARTITIONS:  # workers start together
        raise explain(refusal, f"adding partitions to {topic}")


def _create_topic(wanted: list[NewTopic], admin: AdminClient, seconds: float) -> dict[str, Future[None]]:
    return admin.create_topics(wanted, request_timeout=seconds)


def _change(cluster: Cluster, request: Callable[[AdminClient, float], dict[str, Future[None]]]) -> KafkaError | None:
    """The controller's refusal, if it refuses. A request that did not reach it is repeated."""

    def question(admin: AdminClient, seconds: float) -> KafkaError | None:
        try:
            for change in request(admin, seconds).values():
                reply(change, seconds)
        except KafkaException as failure:
            error: KafkaError = failure.args[0]
            if error.code() < 0 or error.code() in _CONTROLLER_BUSY:  # the client's own codes are negative
                raise
            return error
        return None

    return cluster.ask(question)


def _await_leaders(cluster: Cluster, topic: str, partitions: int) -> None:
    """The controller confirms a change before the brokers act on it."""
    expired = cluster.deadline()
    while not expired():
        info = cluster.describe(topic, sure=False)
        if info and info.partitions >= partitions:
            cluster.offsets(topic, "latest", range(info.partitions))
            return
        time.sleep(0.05)
