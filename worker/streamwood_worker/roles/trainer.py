"""The train role: an owned task whose state is a shard of the forest, and whose one view is the published model."""

import logging
from contextlib import suppress
from functools import partial

from confluent_kafka import KafkaException

from streamwood.ensemble import Ensemble
from streamwood.records.rules import newest_rules
from streamwood_worker.kafka.cluster import BRIEF, Patience
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kafka.feed import Input
from streamwood_worker.kafka.topics import prepare_for_shards, prepare_history
from streamwood_worker.owned.runner import Runner
from streamwood_worker.owned.task import Codec, Task, View
from streamwood_worker.roles.role import Context
from streamwood_worker.roles.trainer_task import TrainerTask
from streamwood_worker.snapshots.history import ORDER, History, newer
from streamwood_worker.snapshots.manifest import TRAIN, ModelVersion, Setup
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.restore import Restored

ORDER_SECONDS = 0.5  # between looks for a command's order
ABSENT_SECONDS = 10.0  # the same, while there is no history topic
_RESTART = (
    "Run `streamwood export`, then `streamwood import --replace --train-from earliest`, to go on with this model."
)
log = logging.getLogger(__name__)


class Trainer:
    def __init__(self, context: Context) -> None:
        self._context, self._cluster = context, context.cluster
        prepare_for_shards(self._cluster, context.settings)
        try:
            prepare_history(self._cluster, context.settings, sure=False)
        except ClusterError as error:  # a cluster that was set up for the first release lacks it
            log.warning("No restore points are kept, and change, promote and rewind cannot be used. %s", error)
        self._history = History(self._cluster).refresh()
        self._origin = {TRAIN: self._cluster.offsets(self._cluster.names.train, context.settings.train_from)}
        self._task = self._task_of(context.stored or _new_model(context))
        self._runner = Runner(self._cluster, context.supervisor, self._task, self._current_task)

    def run(self) -> None:
        self._context.supervisor.spawn("orders", self._follow_orders)
        self._runner.run()

    def unready(self) -> list[str]:
        return self._runner.unready()

    def _follow_orders(self) -> None:
        stop = self._context.supervisor.stop
        while not stop.wait(ORDER_SECONDS if self._history.exists else ABSENT_SECONDS):
            with suppress(KafkaException):  # the shards tell of an outage
                self._history.refresh(Patience(BRIEF.seconds, stop.is_set))

    def _current_task(self, sure: bool) -> Task[Ensemble]:
        if sure:
            self._history.refresh(Patience(cancelled=self._context.supervisor.stop.is_set))
        if (
            model_version := newer(self._task.model_version, self._history.order)
        ) and model_version is not self._task.model_version:
            self._task = self._task_of(model_version)
        return self._task

    def _task_of(self, model_version: ModelVersion) -> Task[Ensemble]:
        context, names, (identity, setup) = self._context, self._cluster.names, model_version
        context.metrics.set_shards(setup.shards)
        return Task(
            names=names.training,
            model_version=model_version,
            inputs={TRAIN: Input(names.train, identity.topic_ids[TRAIN], _RESTART)},
            origin=self._origin,
            codec=Codec(
                new=lambda shard: Ensemble(setup.settings, shard, setup.shards, identity.record_rules),
                encode=Ensemble.to_bytes,
                decode=Ensemble.from_bytes,
                records=lambda forest: forest.records_learned,
            ),
            snapshot_seconds=context.settings.snapshot_seconds,
            views=[View(names.models, context.settings.publish_seconds, partial(Ensemble.to_bytes, published=True))],
            ordered=partial(self._ordered, model_version),
            work=partial(TrainerTask, context, model_version, self._history),
        )

    def _ordered(self, model_version: ModelVersion, shard: int, reader: StateReader) -> Restored[Ensemble] | None:
        for point in self._history.in_slot(ORDER):
            if (point.manifest.model_version, point.manifest.shard) == (model_version, shard):
                log.info("Shard %d: carrying out `streamwood %s`", shard, point.manifest.notes["command"])
                return Restored(Ensemble.from_bytes(self._history.data(point, reader)), point.manifest, False)
        return None


def _new_model(context: Context) -> ModelVersion:
    cluster, settings = context.cluster, context.settings
    return ModelVersion.new(
        lineage=cluster.existing(cluster.names.snapshots).id,  # shards that start apart must agree on it
        topic_ids={TRAIN: cluster.existing(cluster.names.train).id},
        record_rules=newest_rules(),
        setup=Setup(shards=settings.shards, sharding=settings.sharding, settings=settings.model_settings()),
    )
