"""Three Kafka nodes as one cluster, replicated as a production cluster is."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from ops.broker.java import QUICK_COMPILER, JavaBroker, new_cluster_id
from ops.broker.relay import Relay

NODES = 3
SMALL_JAVA = ("-Xmx384m", QUICK_COMPILER)  # so that three fit on two cores
REPLICATED = {
    "default.replication.factor": "3",
    "min.insync.replicas": "2",
    "offsets.topic.replication.factor": "3",
    "offsets.topic.num.partitions": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
    "transaction.state.log.num.partitions": "3",
    "leader.imbalance.check.interval.seconds": "2",  # a node that is back leads again, so its next fault matters
}


class Trio:
    """Each node is a broker and a controller.

    Clients that are given `address` reach the nodes directly. Those given `relayed_address` reach each one through
    its entry in `relays`. The nodes never use the relays among themselves.
    """

    def __init__(self, folder: Path, properties: Mapping[str, str] | None = None, version: str | None = None) -> None:
        cluster_id = new_cluster_id()
        self.nodes = [
            JavaBroker(
                folder / f"node-{number}",
                properties={**REPLICATED, **(properties or {}), "node.id": str(number)},
                listeners={"RELAYED": "PLAINTEXT"},
                version=version,
                cluster_id=cluster_id,
                java_options=SMALL_JAVA,
            )
            for number in range(NODES)
        ]
        self.relays = [Relay(int(node.addresses["RELAYED"].rpartition(":")[2])) for node in self.nodes]
        voters = ",".join(f"{number}@{node.addresses['CONTROLLER']}" for number, node in enumerate(self.nodes))
        for node, relay in zip(self.nodes, self.relays, strict=True):
            node.properties["controller.quorum.voters"] = voters
            node.properties["advertised.listeners"] = f"PLAINTEXT://{node.address},RELAYED://{relay.address}"
        self.address = ",".join(node.address for node in self.nodes)
        self.relayed_address = ",".join(relay.address for relay in self.relays)

    def __enter__(self) -> Self:
        with ExitStack() as running:
            for node, relay in zip(self.nodes, self.relays, strict=True):
                running.callback(node.kill)
                running.enter_context(relay)
            with ThreadPoolExecutor(NODES) as together:  # none can finish starting alone
                list(together.map(JavaBroker.start, self.nodes))
            self._running = running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def in_sync(self) -> bool:
        """Whether every node says that every partition is on all three, under its usual leader."""
        return all(map(_sees_all_in_sync, self.nodes))


def _sees_all_in_sync(node: JavaBroker) -> bool:
    try:
        metadata = AdminClient({"bootstrap.servers": node.address, "log_level": 0}).list_topics(timeout=5)
    except KafkaException:
        return False
    partitions = [partition for topic in metadata.topics.values() for partition in topic.partitions.values()]
    return len(metadata.brokers) == NODES and all(
        len(partition.isrs) == NODES and partition.leader == partition.replicas[0] for partition in partitions
    )
