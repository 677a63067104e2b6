"""The predict role with a join: a replica of each shard, and a place in the group that says who owns which."""

import logging
import threading
from contextlib import closing
from functools import partial

from streamwood.records.rules import newest_rules
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kafka.feed import Input, same_topic
from streamwood_worker.kafka.ownership import Lease, Ownership
from streamwood_worker.kafka.topics import check_for_join, prepare_for_join_shards, prepare_sources
from streamwood_worker.roles.intake import Intake
from streamwood_worker.roles.joiner.challenger import refuse_shared_training_topic
from streamwood_worker.roles.joiner.replica.replica import JoinTask, Replica
from streamwood_worker.roles.joiner.times import Timing
from streamwood_worker.roles.request_handler import limits_of_answers
from streamwood_worker.roles.role import Context
from streamwood_worker.snapshots.adoption import adopt, binding_join_settings, join_settings
from streamwood_worker.snapshots.join import (
    LABELS,
    REQUESTS,
    WAITING,
    JoinNotes,
    join_origin,
    join_version,
    settings_of_join,
)
from streamwood_worker.snapshots.manifest import Manifest, ModelVersion
from streamwood_worker.snapshots.reader import StateReader

_RESTART = (
    "To go on with this model, stop the workers, run `streamwood export --keep-records`, and then `streamwood import "
    "--replace --train-from latest`."
)
log = logging.getLogger(__name__)


class Joiner:
    """A worker joins the group only once its copies are warm, so that no shard waits for a restore needlessly."""

    def __init__(self, context: Context) -> None:
        self._context, task = context, _task(context)
        for source in task.inputs.values():
            same_topic(context.cluster, source)
        self._replicas = [Replica(context, task, shard) for shard in range(task.model_version.setup.shards)]
        context.replicas.update(enumerate(self._replicas))
        self._ownership: Ownership | None = None

    def run(self) -> None:
        context, supervisor = self._context, self._context.supervisor
        if not self._await(context.served.loaded):  # or it would answer not_ready though there is a model
            return
        for replica in self._replicas:
            supervisor.spawn(f"joiner {replica.shard}", replica.run)
        if all(self._await(replica.looked) for replica in self._replicas):
            with closing(Ownership(context.cluster, context.cluster.names.joining, self._hold)) as ownership:
                self._ownership = ownership
                while not supervisor.stop.is_set():
                    ownership.poll()
                    for replica in self._replicas:
                        replica.is_standby |= ownership.joined and replica.shard not in ownership.leases

    def unready(self) -> list[str]:
        if not self._context.served.loaded.is_set():
            return ["loading the published model"]
        joining = [] if self._ownership and self._ownership.joined else ["joining the joiners' group"]
        return [reason for replica in self._replicas for reason in replica.unready()] + joining

    def _await(self, event: threading.Event) -> bool:
        while not event.wait(0.05):
            if self._context.supervisor.stop.is_set():
                return False
        return True

    def _hold(self, lease: Lease) -> None:
        if lease.shard < len(self._replicas):
            self._context.supervisor.spawn("lease", partial(self._replicas[lease.shard].hold, lease))
        else:  # Kafka cannot remove a partition
            lease.finished.set()


def _task(context: Context) -> JoinTask:
    cluster, settings, names = context.cluster, context.settings, context.cluster.names
    check_for_join(cluster, settings)
    for warning in prepare_sources(cluster, settings):
        log.warning("Joiner: %s", warning)
    limits, model_version = limits_of_answers(cluster), _model_version(context, stored := _stored(cluster))
    prepare_for_join_shards(cluster, settings, shards := model_version.setup.shards)
    if (partitions := cluster.existing(names.join).partitions) > shards > 1:
        log.warning(
            "Joiner: %s has %d partitions for %d shards. Kafka deals out partitions, so with fewer than %d workers one "
            "may get several shards, and another none",
            *(names.join, partitions, shards, partitions),
        )
    ids = model_version.identity.topic_ids
    intake = Intake(context.registry, context.supervisor.stop.is_set)
    event_times = Timing(settings, intake)
    label_times = event_times if settings.one_table else Timing(settings, intake, "labels")
    # A shard that begins after another answers from where that one did.
    answer_from = JoinNotes.of(stored).answer_from or cluster.offsets(names.requests, settings.requests_from)
    origin = join_origin(cluster, settings.train_from, settings.requests_from)
    origin[REQUESTS] = {each: min(offset, answer_from.get(each, 0)) for each, offset in origin[REQUESTS].items()}
    inputs = {
        REQUESTS: Input(names.requests, ids[REQUESTS], _RESTART, event_times.of),
        # If one partition's labels were left behind, their events would be taken for unlabelled.
        LABELS: Input(names.labels, ids[LABELS], _RESTART, label_times.of, whole=True),
        WAITING: Input(names.waiting, ids[WAITING], _RESTART),
    }
    return JoinTask(model_version, inputs, origin, limits, answer_from)


def _stored(cluster: Cluster) -> Manifest | None:
    """Of the first shard that has begun. A shard that has logged events must not begin again."""
    names, first = cluster.names, None
    shards = min(cluster.existing(topic).partitions for topic in (names.join, names.waiting))
    with closing(StateReader(cluster)) as reader:
        for shard in range(shards):
            if first and shard >= first.setup.shards:
                break
            # Looked at first, since a joiner that is running writes its first snapshot no later than its first page.
            waiting = reader.log(names.waiting, shard)
            logged = any(True for _ in waiting.read(0, waiting.end))
            stored = reader.manifest(names.join, shard)
            # Its commit may be on its way. Only then wait: a dead joiner's transaction stays open until it is fenced.
            if logged and not (stored := stored or reader.manifest(names.join, shard, settled=True)):
                raise ClusterError(
                    f"Events have been joined into {names.waiting}, but {names.join} holds no readable snapshot. To "
                    f"start anew would learn them twice, so nothing was started. {_RESTART}"
                )
            first = first or stored
    return first


def _model_version(context: Context, stored: Manifest | None) -> ModelVersion:
    cluster, names = context.cluster, context.cluster.names
    if stored:
        adopt(
            context.settings,
            binding_join_settings(context.stored and context.stored.setup),
            join_settings(settings_of_join(stored)),
            names.join,
        )
        return stored.model_version
    refuse_shared_training_topic(cluster)
    rules = context.stored.identity.record_rules if context.stored else newest_rules()
    return join_version(cluster, context.settings, cluster.existing(names.join).id, rules)
