"""A worker: some roles, each on its threads, around one connection to a cluster."""

import logging
import time
from collections.abc import Callable, Collection
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Self

from streamwood.compiled import is_cached
from streamwood.ensemble import Ensemble, warm_up
from streamwood.errors import CacheError, SettingsError
from streamwood.events import cache
from streamwood.events.warm_up import warm_up_join
from streamwood.settings import with_whole_decision
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.extras import require_extra
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.coordinators import check_coordinators
from streamwood_worker.kafka.ownership import HANDOVER_SECONDS
from streamwood_worker.kafka.plan import topic_kinds
from streamwood_worker.kafka.start import Start
from streamwood_worker.kafka.topics import create_missing
from streamwood_worker.observability.metrics import Metrics
from streamwood_worker.registry import open_registry
from streamwood_worker.roles.delay.answered import AnsweredLog, can_measure
from streamwood_worker.roles.delivery_watch import DeliveryWatch
from streamwood_worker.roles.joiner.role import Joiner
from streamwood_worker.roles.monitor.role import Monitor
from streamwood_worker.roles.predictor import Predictor
from streamwood_worker.roles.role import Context, Role
from streamwood_worker.roles.served import ServedModel
from streamwood_worker.roles.trainer import Trainer
from streamwood_worker.snapshots.adoption import FREE_TO_CHANGE, adopt, differs, join_settings, shown, stored_settings
from streamwood_worker.snapshots.history import History, newer
from streamwood_worker.snapshots.join import settings_of_join, stored_join, with_join_shards
from streamwood_worker.snapshots.manifest import ModelVersion
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.supervisor import Supervisor

if TYPE_CHECKING:
    from streamwood_worker.http.server import HttpServer

ROLES: dict[str, Callable[[Context], Role]] = {"train": Trainer, "predict": Predictor, "monitor": Monitor}
JOIN_ROLES = ROLES | {"predict": Joiner}  # with label_wait
STOP_SECONDS = HANDOVER_SECONDS + 5  # within the 30 s that Kubernetes allows by default
log = logging.getLogger(__name__)


class Worker:
    """Making one checks the settings against the cluster. Entering starts it; leaving stops it in good order."""

    def __init__(
        self,
        cluster: Cluster,
        roles: Collection[str],
        explicit: Collection[str] = ("target", "task"),
        start: Start | None = None,
    ) -> None:
        """`explicit` names the settings that the user gave. The model's other settings come from the stored one.

        `start` is what `latest` means. By default that is now.
        """
        if serves_http := cluster.settings.http_port is not None and "predict" in roles:
            require_extra("serve", "http_port is set, and answering over HTTP")
        start = start or Start(cluster, roles, time.time())
        self.supervisor = Supervisor()
        self._registry = registry = open_registry(cluster.settings.schema_registry, self.supervisor.stop)
        settings, stored = _settle(cluster, roles, explicit)
        settings = start.settle(settings)
        if settings.label_wait and "predict" in roles:
            _open_cache(settings.cache_dir)
        self.metrics = Metrics(settings.name, settings, settings.shards)
        self.metrics.intake.registry_waits = registry.waits if registry else None
        self.stuck: list[str] = []  # threads that outlived the stop
        own = {name: getattr(settings, name) for name in FREE_TO_CHANGE & with_whole_decision(explicit)}
        self.served = served = ServedModel(cluster, own)
        measures = ("train" in roles or "predict" in roles) and can_measure(cluster, settings)
        answered = AnsweredLog(cluster) if measures and "predict" in roles else None
        self._context = Context(
            cluster, settings, stored, self.metrics, self.supervisor, served, registry, measures, answered
        )
        kinds = JOIN_ROLES if settings.label_wait else ROLES
        self._roles = {name: role(self._context) for name, role in kinds.items() if name in roles}
        self.http: HttpServer | None = None
        if serves_http:
            from streamwood_worker.http import server

            self._roles["http"] = self.http = server.HttpServer(self._context)
        elif "predict" in roles:
            self._roles["delivery"] = DeliveryWatch(self._context)
        self._started = False

    def __enter__(self) -> Self:
        if not is_cached():
            log.info("Compiling the kernels. This happens once, and takes up to a minute")
        warm_up(self._context.settings.task)  # before joining any group, so that no shard or request waits for it
        if isinstance(self._roles.get("predict"), Joiner):
            warm_up_join()
        if self._roles.keys() - {"train"}:
            self.supervisor.spawn("models", partial(self._context.served.follow, self.supervisor.stop))
        for name, role in self._roles.items():
            self.supervisor.spawn(name, role.run)
        self._started = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self.http:
            self.http.drain()
        self.supervisor.stop.set()
        self.stuck = self.supervisor.join(STOP_SECONDS)
        if self._context.answered and not self.stuck:
            self._context.answered.close()
        if error is None:
            self.check()

    def check(self) -> None:
        """Raise the failure of a role, if there has been one."""
        if self.supervisor.failure:
            raise self.supervisor.failure

    def unhealthy(self) -> list[str]:
        return ["a role has failed"] if self.supervisor.failure else []

    def unready(self) -> list[str]:
        if self.supervisor.stop.is_set():
            return ["stopping"]
        if not self._started:
            return ["loading the kernels"]
        reasons = [reason for role in self._roles.values() for reason in role.unready()]
        return reasons + (self._registry.waits() if self._registry else [])


def _open_cache(given: str | None) -> None:
    """The folder may first be needed days later, and then by every worker at once. A small join never needs it."""
    cache.use_folder(given)
    try:
        log.info("Joiner: the cache folder is %s, with %.1f GiB free", cache.folder(), cache.free_bytes() / 2**30)
    except CacheError as error:
        if given:
            raise
        log.warning("Joiner: this worker will stop once some 400,000 events wait. %s", error)


def _settle(
    cluster: Cluster, roles: Collection[str], explicit: Collection[str]
) -> tuple[WorkerSettings, ModelVersion | None]:
    """Which topics a worker needs depends on the stored settings, so those are looked for first."""
    trains = "train" in roles
    settings, stored = _adopted(cluster, trains, explicit)
    if trains and stored is None:
        Ensemble(settings.model_settings(), 0, settings.shards)  # refuses impossible settings before topics are made
    if settings.join_shards > 1 and not settings.label_wait:
        raise SettingsError(
            f"join_shards is {settings.join_shards}, but without label_wait there is no join. Nothing was started. "
            "Remove it: predictors share the requests as they are."
        )
    check_coordinators(cluster, transactions=trains or ("predict" in roles and bool(settings.label_wait)))
    create_missing(cluster, settings, topic_kinds(settings, roles))
    if stored is None:  # a broker may not have heard of the topic
        settings, stored = _adopted(cluster, trains, explicit, sure=True)
        create_missing(cluster, settings, topic_kinds(settings, roles))
    if settings.label_wait and "predict" in roles:
        settings = with_join_shards(settings, explicit, stored_join(cluster))
    return settings, stored


def _adopted(
    cluster: Cluster, trains: bool, explicit: Collection[str], sure: bool = False
) -> tuple[WorkerSettings, ModelVersion | None]:
    settings, topic = cluster.settings, cluster.names.snapshots if trains else cluster.names.models
    manifest = None
    if sure or cluster.describe(topic, sure=False):
        with closing(StateReader(cluster)) as reader:
            manifest = reader.any_manifest(topic)
    model_version = manifest.model_version if manifest else None
    if trains and model_version:
        model_version = newer(model_version, History(cluster).refresh().order)
    if model_version is None:
        join = stored_join(cluster)  # a joiner may have started before any trainer
        return adopt(
            settings, explicit, join_settings(settings_of_join(join)) if join else {}, cluster.names.join
        ), None
    # The other roles follow whatever is published, even across an import, as long as it answers the same question.
    question = {
        "target",
        "task",
        *FREE_TO_CHANGE,
        *join_settings(settings),
        *join_settings(model_version.setup.settings),
    }
    binding, stored = set(explicit) if trains else question.intersection(explicit), stored_settings(model_version.setup)
    for name in sorted(overruled := with_whole_decision(model_version.setup.overruled)):
        if name in explicit and differs(settings, name, stored[name]):
            log.warning(
                "%s is %s, as a command has set it. The value given here is not used", name, shown(stored[name])
            )
    return adopt(settings, binding - overruled, stored, topic), model_version
