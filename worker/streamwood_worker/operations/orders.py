"""A command's one step: it stores the shards as they are to be, in one transaction, and the trainers take them up."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

import msgspec

from streamwood.ensemble import Ensemble
from streamwood.online.erasing import erase
from streamwood.records.pseudonyms import Erasure
from streamwood_worker.kafka.cluster import Cluster, Position
from streamwood_worker.kafka.coordinators import check_coordinators
from streamwood_worker.kafka.failures import ClusterError, Fenced
from streamwood_worker.kafka.names import COMMAND
from streamwood_worker.kafka.topics import prepare_for_shards, prepare_history
from streamwood_worker.kafka.transactions import FencedProducer, Record
from streamwood_worker.snapshots.current import ShardedModel, current_model, model_at
from streamwood_worker.snapshots.generations import Frozen
from streamwood_worker.snapshots.history import INDEX, ORDER, UNDO, History
from streamwood_worker.snapshots.manifest import TRAIN, ModelVersion
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.transfer import write_lineage

LOOK_SECONDS, MARKER_SECONDS = 0.25, 0.01


class Order(NamedTuple):
    model_version: ModelVersion  # its revision is given when it is stored
    shards: list[Ensemble]
    positions: list[Position]

    @classmethod
    def of(cls, stored: ShardedModel) -> "Order":
        return cls(stored.model_version, stored.shards, stored.positions)


class Command:
    """Of two at once, the later fences the earlier, and only then reads. So none acts on a model that has changed."""

    def __init__(self, cluster: Cluster, name: str, producer: FencedProducer) -> None:
        self.cluster, self._name, self._producer = cluster, name, producer
        self.history = History(cluster).refresh()
        if not self.history.exists:
            raise ClusterError(
                f"Topic {self.history.topic} cannot be read. `streamwood topics` lists a trainer's ACLs."
            )

    def model(self) -> ShardedModel:
        return current_model(self.cluster, self.history)

    def give(self, order: Order, replaced: ShardedModel, keep_for_undo: bool = False) -> Order:
        setup = replaced.model_version.setup
        return self._give(order, setup.revision + 1, setup.forgotten, Order.of(replaced) if keep_for_undo else None)

    def forget(self, model: Order, forgotten: tuple[Erasure, ...]) -> Order:
        """The model that `promote --undo` would bring back is kept for good, so it forgets them too."""
        points = self.history.in_slot(UNDO)
        undo = Order.of(model_at(self.cluster, self.history, points)) if points else None
        return self._give(model, model.model_version.setup.revision + 1, forgotten, undo)

    def _give(self, order: Order, revision: int, forgotten: tuple[Erasure, ...], undo: Order | None) -> Order:
        """No order brings back an entity that was forgotten, wherever its shards come from."""
        setup = msgspec.structs.replace(order.model_version.setup, revision=revision, forgotten=forgotten)
        order = order._replace(model_version=ModelVersion(order.model_version.identity, setup))
        for shard in (*order.shards, *(undo.shards if undo else ())):
            erase(shard.state, forgotten)
        layout = msgspec.structs.replace(self.cluster.settings, shards=setup.shards, sharding=setup.sharding)
        prepare_for_shards(self.cluster, layout)
        self.commit(chain(self._records(ORDER, order), self._records(UNDO, undo) if undo else ()))
        return order

    def commit(self, records: Iterable[Record]) -> None:
        if not self._producer.commit_alone(records):
            raise ClusterError(f"Kafka aborted `streamwood {self._name}`. Nothing was changed. Try again.")
        # Kafka confirms a commit before readers can see it.
        ends, expired = partial(self.cluster.offsets, self.history.topic, "latest", [INDEX]), self.cluster.deadline()
        written = ends(uncommitted=True)[INDEX]
        while ends()[INDEX] < written and not expired():
            time.sleep(MARKER_SECONDS)

    def _records(self, slot: str, order: Order) -> Iterator[Record]:
        for shard, (forest, position) in enumerate(zip(order.shards, order.positions, strict=True)):
            own = {
                each: offset for each, offset in position.items() if order.model_version.setup.learns_from(shard, each)
            }
            frozen = Frozen(forest.to_bytes(), {TRAIN: own}, forest.records_learned)
            Ensemble.from_bytes(frozen.data)  # what the trainers could not read would stop them all
            yield from self.history.records(slot, order.model_version, shard, frozen, command=self._name)


@contextmanager
def command(cluster: Cluster, name: str) -> Iterator[Command]:
    cluster.existing(cluster.names.snapshots)
    check_coordinators(cluster, transactions=True)
    prepare_history(cluster, cluster.settings)
    with closing(FencedProducer(cluster, cluster.names.training, COMMAND, lambda: False)) as producer:
        try:
            producer.take_over(cluster.deadline())
            yield Command(cluster, name, producer)
        except Fenced as cause:
            raise ClusterError(
                f"`streamwood {name}` was cut off, probably by another command on this model ({cause}). It is stored "
                "whole or not at all: `streamwood inspect` shows the model as it is."
            ) from None


def await_order(cluster: Cluster, order: Order, seconds: float, may_stand_in: bool = True) -> str:
    """How far the order has come, in words. With no trainer, the command publishes it if it `may_stand_in`."""
    deadline, setup = time.monotonic() + seconds, order.model_version.setup
    with closing(StateReader(cluster)) as reader:
        while True:
            published = (reader.manifest(cluster.names.models, shard) for shard in range(setup.shards))
            if all(manifest and manifest.setup.revision >= setup.revision for manifest in published):
                return "It is published, and answers come from it."
            if not cluster.members(cluster.names.trainers):
                break
            if time.monotonic() > deadline:
                return "The trainers are still carrying it out. Until then, answers come from the model as it was."
            time.sleep(LOOK_SECONDS)
    if may_stand_in:
        with suppress(ClusterError):  # a trainer has started, and does it
            write_lineage(cluster, *order)
            return "No trainer is running. It is published, and answers come from it."
    return "No trainer is running. The next one carries it out; until then, answers come from the model as it was."
