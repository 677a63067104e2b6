"""librdkafka's built-in cluster, for the demo. It neither fences nor compacts, so no guarantee holds on it."""

from typing import Any

import msgspec
from confluent_kafka import Consumer, Producer

from streamwood_worker.config.settings import TOPIC_KINDS, WorkerSettings
from streamwood_worker.kafka.cluster import FULL, Cluster, Patience, TopicInfo


class BuiltInCluster(Cluster):
    """A broker inside this process, on loopback, with the model's topics (4 partitions of 5 MiB each)."""

    has_admin_api = False

    def __init__(self, settings: WorkerSettings) -> None:
        self._host = Producer({"test.mock.num.brokers": 1, "log_level": 0})  # the broker lives as long as this client
        for topic in (*map(settings.topic, TOPIC_KINDS), *settings.source_topics):
            metadata = self._host.list_topics(topic, timeout=10)  # asking for a topic creates it
        (broker,) = metadata.brokers.values()
        super().__init__(msgspec.structs.replace(settings, brokers=f"{broker.host}:{broker.port}", kafka={}))

    def describe(self, topic: str, patience: Patience = FULL, *, sure: bool = True) -> TopicInfo:
        return TopicInfo(topic, partitions=4)  # it has no controller to ask

    def consumer(self, group: str, required: dict[str, Any]) -> Consumer:
        return super().consumer(group, required | {"fetch.wait.max.ms": 10})  # its fetches do not wake on new data

    def membership(self, assignor: str) -> dict[str, Any]:
        return {"group.protocol": "consumer"}  # joining takes 0.1 s, against 3 s with the classic protocol
