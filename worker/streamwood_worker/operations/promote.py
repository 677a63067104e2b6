"""Another model takes this one's place. It is copied, so its own workers can stop afterwards."""

import uuid

import msgspec

from streamwood.ensemble import Ensemble
from streamwood.errors import SettingsError
from streamwood.events.features.plan import with_derived
from streamwood.online.changing import changed
from streamwood.settings import JOIN_CHANGEABLE
from streamwood_worker.config.settings import Topics, WorkerSettings
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.operations.change import differences
from streamwood_worker.operations.orders import Command, Order
from streamwood_worker.snapshots.adoption import ADDABLE, essence, join_settings, shown
from streamwood_worker.snapshots.current import ShardedModel, model_at
from streamwood_worker.snapshots.history import UNDO
from streamwood_worker.snapshots.manifest import TRAIN, ModelVersion, Setup


def settings_of_other(settings: WorkerSettings, name: str) -> WorkerSettings:
    """Enough to find its state, which must be under the usual names."""
    own = {"name": name, "topics": Topics(), "schema_registry": settings.schema_registry, "kafka": settings.kafka}
    return WorkerSettings.without_model(
        {"brokers": settings.brokers, "connect_timeout_seconds": settings.connect_timeout_seconds, **own}
    )


def require_same(
    this: ModelVersion, other: ModelVersion, name: str, settings: tuple[str, ...], consequence: str
) -> None:
    for setting, (ours, its) in differences(this.setup, other.setup).items():
        if setting in settings and essence(setting, ours) != essence(setting, its):
            raise SettingsError(f"{setting} is {shown(its)} in {name}, and {shown(ours)} here, so {consequence}")


def promotion(this: ShardedModel, other: ShardedModel, name: str) -> Order:
    (identity, setup), its = this.model_version, other.model_version.setup
    nothing = "Nothing was changed."
    require_same(
        this.model_version,
        other.model_version,
        name,
        ("target", "task", "id_field"),
        f"answers would differ in kind. {nothing}",
    )
    of_join = tuple({*join_settings(setup.settings), *join_settings(its.settings)} - {"ignore", *JOIN_CHANGEABLE})
    remedy = f"To move to it, point the callers at its predictions topic, or export it and import it here. {nothing}"
    require_same(
        this.model_version,
        other.model_version,
        name,
        of_join,
        f"it needs other features than this join makes. {remedy}",
    )
    if of_join and identity.record_rules != other.model_version.identity.record_rules:
        raise SettingsError(f"{name} reads records by other rules than this model's join. {remedy}")
    if not all(shard.ready for shard in other.shards):
        raise ClusterError(
            f"{name} has stored nothing learned yet, so it would answer not_ready. {nothing} Wait for it."
        )

    ignore = with_derived(its.settings.ignore, its.settings) if of_join else its.settings.ignore
    kept = {name: getattr(setup.settings, name) for name in ("envelope", *JOIN_CHANGEABLE, *ADDABLE)}
    settings = msgspec.structs.replace(its.settings, ignore=ignore, **kept)
    shards = Ensemble.of(changed(other.whole().state, settings, its.shards)).split(its.shards)
    same_topic = other.model_version.identity.topic_ids[TRAIN] == identity.topic_ids[TRAIN]
    new = msgspec.structs.replace(its, settings=settings, skips=its.skips if same_topic else setup.skips)
    model_version = ModelVersion.new(
        uuid.uuid4().hex, identity.topic_ids, other.model_version.identity.record_rules, _after(setup, new)
    )
    return Order(model_version, shards, other.positions if same_topic else [this.furthest] * its.shards)


def undoing(command: Command, this: ShardedModel) -> Order:
    """The model that the last promotion replaced. It goes on from where it stood, so it misses no record."""
    points = command.history.in_slot(UNDO)
    if not points or points[0].manifest.identity.topic_ids != this.model_version.identity.topic_ids:
        raise ClusterError("No model has been promoted here, so there is nothing to undo.")
    before = model_at(command.cluster, command.history, points)
    (identity, setup), shards = before.model_version, before.shards
    added = {name: getattr(this.model_version.setup.settings, name) for name in ADDABLE}  # the join cannot give them up
    if (settings := msgspec.structs.replace(setup.settings, **added)) != setup.settings:
        shards = Ensemble.of(changed(before.whole().state, settings, setup.shards)).split(setup.shards)
        setup = msgspec.structs.replace(setup, settings=settings)
    return Order(ModelVersion(identity, _after(this.model_version.setup, setup)), shards, before.positions)


def _after(old: Setup, new: Setup) -> Setup:
    """Workers still have the old settings in their files."""
    return msgspec.structs.replace(new, overruled=tuple(sorted({*old.overruled, *differences(old, new)})))
