"""The joiner as an owned task of one shard. Its state is the join, and its output the waiting log and the lessons."""

import logging
from contextlib import closing
from functools import partial

from streamwood.events.join import Join
from streamwood.records.rules import newest_rules
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kafka.feed import Input
from streamwood_worker.kafka.topics import check_for_join, prepare_sources
from streamwood_worker.owned.runner import Runner
from streamwood_worker.owned.task import Codec, Task
from streamwood_worker.roles.answering import limits_of_answers
from streamwood_worker.roles.intake import Intake
from streamwood_worker.roles.joiner.challenger import refuse_shared_training_topic
from streamwood_worker.roles.joiner.following import as_served
from streamwood_worker.roles.joiner.times import Timing
from streamwood_worker.roles.joiner.work import Joining
from streamwood_worker.roles.role import Context
from streamwood_worker.snapshots.adoption import adopt, binding_join_settings, join_settings
from streamwood_worker.snapshots.join import LABELS, REQUESTS, WAITING, join_edition, join_origin, settings_of_join
from streamwood_worker.snapshots.manifest import Edition
from streamwood_worker.snapshots.reader import StateReader

_RESTART = (
    "To go on with this model, stop the workers, run `streamwood export --keep-records`, and then `streamwood import "
    "--replace --train-from latest`."
)
log = logging.getLogger(__name__)


class Joiner:
    """One worker owns the join. The others stand by, and count as ready."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._runner = Runner(context.cluster, context.supervisor, _task(context))

    def run(self) -> None:
        while not self._context.served.loaded.wait(0.05):  # or it would answer not_ready though there is a model
            if self._context.supervisor.stop.is_set():
                return
        self._runner.run()

    def unready(self) -> list[str]:
        return self._runner.unready() if self._context.served.loaded.is_set() else ["loading the published model"]


def _task(context: Context) -> Task[Join]:
    cluster, settings, names = context.cluster, context.settings, context.cluster.names
    check_for_join(cluster, settings)
    for warning in prepare_sources(cluster, settings):
        log.warning("Joiner: %s", warning)
    limits, edition, model = limits_of_answers(cluster), _edition(context), settings.model_settings()
    ids = edition.identity.topic_ids
    intake = Intake(context.registry, context.supervisor.stop.is_set)
    event_times = Timing(settings, intake)
    label_times = event_times if settings.one_table else Timing(settings, intake, "labels")
    answer_from = cluster.offsets(names.requests, settings.requests_from)
    origin = join_origin(cluster, settings.train_from, settings.requests_from)
    origin[REQUESTS] = {each: min(offset, answer_from.get(each, 0)) for each, offset in origin[REQUESTS].items()}
    return Task(
        names=names.joining,
        edition=edition,
        inputs={
            REQUESTS: Input(names.requests, ids[REQUESTS], _RESTART, event_times.of),
            # If one partition's labels were left behind, their events would be taken for unlabelled.
            LABELS: Input(names.labels, ids[LABELS], _RESTART, label_times.of, whole=True),
            WAITING: Input(names.waiting, ids[WAITING], _RESTART),
        },
        origin=origin,
        codec=Codec(
            new=lambda shard: Join(as_served(model, context.served.current), edition.identity.record_rules),
            encode=Join.to_bytes,
            decode=lambda data: Join.from_bytes(data, as_served(model, context.served.current)),
            records=lambda join: join.next_number,
            unit="events joined",
        ),
        snapshot_seconds=settings.snapshot_seconds,
        outputs=(names.waiting, names.train),
        work=partial(Joining, context, edition, limits, answer_from),
    )


def _edition(context: Context) -> Edition:
    cluster, names = context.cluster, context.cluster.names
    with closing(StateReader(cluster)) as reader:
        # Looked at first, since a joiner that is running writes its first snapshot no later than its first page.
        waiting = reader.log(names.waiting, 0)
        logged = any(True for _ in waiting.read(0, waiting.end))
        stored = reader.manifest(names.join, 0)
        # Its commit may still be on its way. Only then wait: a dead joiner's transaction stays open until it is fenced.
        if logged and not stored:
            stored = reader.manifest(names.join, 0, settled=True)
    if stored:
        adopt(
            context.settings,
            binding_join_settings(context.stored and context.stored.setup),
            join_settings(settings_of_join(stored)),
            names.join,
        )
        return stored.edition
    if logged:
        raise ClusterError(
            f"Events have been joined into {names.waiting}, but {names.join} holds no readable snapshot. To start anew "
            f"would learn them twice, so nothing was started. {_RESTART}"
        )
    refuse_shared_training_topic(cluster)
    rules = context.stored.identity.record_rules if context.stored else newest_rules()
    return join_edition(cluster, context.settings, cluster.existing(names.join).id, rules)
