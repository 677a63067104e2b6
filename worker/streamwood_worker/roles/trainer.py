"""The train role: an owned task whose state is a shard of the forest, and whose one view is the published model."""

from functools import partial

from streamwood.ensemble import Ensemble
from streamwood.records.rules import newest_rules
from streamwood_worker.kafka.feed import Input
from streamwood_worker.kafka.topics import prepare_for_shards
from streamwood_worker.owned.runner import Runner
from streamwood_worker.owned.task import Codec, Task, View
from streamwood_worker.roles.lessons import Lessons
from streamwood_worker.roles.role import Context
from streamwood_worker.snapshots.manifest import TRAIN, Edition, Setup

_RESTART = (
    "Run `streamwood export`, then `streamwood import --replace --train-from earliest`, to go on with this model."
)


def trainer(context: Context) -> Runner[Ensemble]:
    cluster, settings, names = context.cluster, context.settings, context.cluster.names
    prepare_for_shards(cluster, settings)
    edition = context.stored or _new_model(context)
    identity, setup = edition
    task = Task(
        names=names.training,
        edition=edition,
        inputs={TRAIN: Input(names.train, identity.topic_ids[TRAIN], _RESTART)},
        origin={TRAIN: cluster.offsets(names.train, settings.train_from)},
        codec=Codec(
            new=lambda shard: Ensemble(setup.settings, shard, setup.shards, identity.record_rules),
            encode=Ensemble.to_bytes,
            decode=Ensemble.from_bytes,
            records=lambda forest: forest.records_learned,
        ),
        snapshot_seconds=settings.snapshot_seconds,
        views=[View(names.models, settings.publish_seconds, partial(Ensemble.to_bytes, published=True))],
        work=partial(Lessons, context, edition),
    )
    return Runner(cluster, context.supervisor, task)


def _new_model(context: Context) -> Edition:
    cluster, settings = context.cluster, context.settings
    return Edition.new(
        lineage=cluster.existing(cluster.names.snapshots).id,  # shards that start apart must agree on it
        topic_ids={TRAIN: cluster.existing(cluster.names.train).id},
        record_rules=newest_rules(),
        setup=Setup(shards=settings.shards, sharding=settings.sharding, settings=settings.model_settings()),
    )
