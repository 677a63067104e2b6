"""A command's own reading of a topic."""

import threading
from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import Message

from streamwood.ensemble import Ensemble
from streamwood.envelopes.opening import Opener, opener_of
from streamwood_worker.kafka.cluster import Cluster, Position
from streamwood_worker.kafka.feed import Feed, Input
from streamwood_worker.registry import open_registry
from streamwood_worker.registry.unset_labels import UnsetLabels
from streamwood_worker.roles.forgotten import Forgotten
from streamwood_worker.roles.intake import Intake, Received
from streamwood_worker.snapshots.manifest import Setup


def messages_between(cluster: Cluster, topic: str, start: Position, end: Position) -> Iterator[list[Message]]:
    """In the order that a trainer would take them."""
    source = Input(topic, cluster.existing(topic).id, "Try again.")
    wanted = {partition for partition, offset in end.items() if start.get(partition, 0) < offset}
    with closing(Feed(cluster, source, start, wanted.__contains__)) as feed:
        expired = cluster.deadline()
        while any(feed.position[partition] < end[partition] for partition in wanted) and not expired():
            if messages := [own for own in feed.read() if (own.offset() or 0) < end[own.partition() or 0]]:
                yield messages
                expired = cluster.deadline()


def last_records(cluster: Cluster, topic: str, count: int) -> Iterator[list[Message]]:
    """About that many, with each partition's share of them."""
    start, end = cluster.offsets(topic, "earliest"), cluster.offsets(topic, "latest")
    total = max(count, sum(end.values()) - sum(start.values()))
    first = {each: end[each] - (end[each] - start[each]) * count // total for each in end}
    return messages_between(cluster, topic, first, end)


class Opening:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._registry = cluster, open_registry(cluster.settings.schema_registry, threading.Event())

    def __call__(self, messages: list[Message], opener: Opener | None) -> Received:
        return Intake(self._registry, self._cluster.deadline()).take(messages, opener)

    def catch_up(self, forest: Ensemble, setup: Setup, start: Position, end: Position) -> None:
        """Learn what a trainer would."""
        if self._registry:
            self._registry.labels = UnsetLabels(setup.settings.target, [self._cluster.names.train])
        forgotten = Forgotten(setup)
        for messages in messages_between(self._cluster, self._cluster.names.train, start, end):
            opener = opener_of(setup.settings, "train", forest.state.extra)
            received = self([own for own in messages if not setup.skips_over(own)], opener)
            forest.learn(forgotten.left_out_of(received)[0].records)
