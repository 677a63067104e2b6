"""Groups and transactions each need an internal topic, which a cluster of too few brokers can never create."""

from contextlib import suppress

from confluent_kafka import KafkaException
from confluent_kafka.admin import ResourceType

from streamwood_worker.kafka.cluster import NEWS_SECONDS, Cluster, Patience
from streamwood_worker.kafka.failures import ClusterError, Denied

DEFAULT_REPLICATION = 3
GROUP_LOG, TRANSACTION_LOG = "__consumer_offsets", "__transaction_state"
REPLICATION_SETTINGS = {
    GROUP_LOG: "offsets.topic.replication.factor",
    TRANSACTION_LOG: "transaction.state.log.replication.factor",
}
GROUP_REMEDY = (
    f"Kafka has no group coordinator while fewer brokers are up than {REPLICATION_SETTINGS[GROUP_LOG]} needs."
)
TRANSACTION_REMEDY = (
    f"Check that Kafka has transactions, and as many brokers up as its {REPLICATION_SETTINGS[TRANSACTION_LOG]} and "
    "transaction.state.log.min.isr need. With one broker, both must be 1."
)


def check_coordinators(cluster: Cluster, transactions: bool) -> None:
    """Refuse such a cluster, where its settings can be read. Otherwise the roles say what they are waiting for."""
    if not cluster.has_admin_api:
        return
    brokers = cluster.ask(lambda admin, seconds: admin.list_topics(cluster.names.models, seconds).brokers)
    if not 0 < len(brokers) < DEFAULT_REPLICATION:
        return
    with suppress(Denied):
        needed = [GROUP_LOG, TRANSACTION_LOG] if transactions else [GROUP_LOG]
        absent = [topic for topic in needed if cluster.describe(topic, sure=False) is None]
        configs = cluster.optional_configs(ResourceType.BROKER, str(min(brokers))) if absent else {}
        for topic in absent:
            setting = REPLICATION_SETTINGS[topic]
            if int(configs.get(setting, 1)) > len(brokers) and not _can_be_created(cluster, topic):
                also = " and transaction.state.log.min.isr=1" if topic == TRANSACTION_LOG else ""
                raise ClusterError(
                    f"Kafka has {setting}={configs[setting]} but only {len(brokers)} broker(s), so it cannot create "
                    f"its own topic {topic}. Nothing was started. Start more brokers, or set "
                    f"{setting}={len(brokers)}{also} on the brokers and restart them."
                )


def _can_be_created(cluster: Cluster, topic: str) -> bool:
    """Kafka creates it when a coordinator is first asked for, and counts brokers that are down for the moment."""
    with suppress(KafkaException):
        if topic == GROUP_LOG:
            cluster.members(cluster.names.readers, Patience(NEWS_SECONDS))
        else:
            unused_id = f"{cluster.names.training.transactional_prefix}probe"
            cluster.producer({"transactional.id": unused_id}).init_transactions(NEWS_SECONDS)
    return cluster.describe(topic, sure=False) is not None
