"""Reconcile a worker's settings with those of the model that is stored."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from streamwood.errors import SettingsError
from streamwood.settings import DECISION_SETTINGS, JOIN_CHANGEABLE, ModelSettings, with_whole_decision
from streamwood.source_settings import SOURCE_KINDS, Source
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.snapshots.manifest import Setup

FREE_TO_CHANGE = {"positive_class", *DECISION_SETTINGS, "envelope"}  # nothing that is learned depends on them
ADDABLE = ("entities", *SOURCE_KINDS)  # `change` adds to these while the join runs
# What the join's state rests on. The forest's other settings are no business of the joiner's.
JOIN_SETTINGS = (
    *("target", "task", "id_field", "weight_field", "features", "ignore", "numeric", "categorical", "missing"),
    *("classes", "label_wait", "default_label", "time_field", "labels", *ADDABLE, *JOIN_CHANGEABLE),
)


def stored_settings(setup: Setup) -> dict[str, Any]:
    return msgspec.structs.asdict(setup.settings) | {"shards": setup.shards, "sharding": setup.sharding}


def join_settings(settings: ModelSettings) -> dict[str, Any]:
    """Empty without a join."""
    return {name: essence(name, getattr(settings, name)) for name in JOIN_SETTINGS} if settings.label_wait else {}


def essence(name: str, value: Any) -> Any:
    """A setting's value, as far as a model rests on it: where a source is read from makes no difference."""
    if name not in SOURCE_KINDS:
        return value
    return {own: msgspec.structs.replace(source, topic=None) for own, source in value.items()}


def is_within(join: ModelSettings, forest: ModelSettings) -> bool:
    """Whether the join is the forest's, or will be once it has followed what `change` has added."""
    ours, its = join_settings(join), join_settings(forest)
    return (
        same_join(join, forest, but=ADDABLE)
        and forest.entities[: len(join.entities)] == join.entities
        and all(ours[kind].items() <= its[kind].items() for kind in SOURCE_KINDS)
    )


def same_join(one: ModelSettings, other: ModelSettings, but: Collection[str] = ()) -> bool:
    """But for what can change in a forest while its join runs on."""
    free = dict.fromkeys(("ignore", *JOIN_CHANGEABLE, *but))
    return join_settings(one) | free == join_settings(other) | free


def binding_join_settings(forest: Setup | None) -> list[str]:
    """Those in which a worker, its join and its forest must agree. In the others, the join follows the forest."""
    free = (*JOIN_CHANGEABLE, *(forest.overruled if forest else ()))
    return [name for name in JOIN_SETTINGS if name not in free]


def as_overruled(settings: WorkerSettings, setup: Setup) -> WorkerSettings:
    stored = stored_settings(setup)
    return _taking(settings, {name: stored[name] for name in with_whole_decision(setup.overruled)})


def with_sources_of(settings: WorkerSettings, other: ModelSettings) -> WorkerSettings:
    return _taking(settings, {kind: getattr(other, kind) for kind in SOURCE_KINDS})


def adopt(settings: WorkerSettings, explicit: Collection[str], stored: Mapping[str, Any], where: str) -> WorkerSettings:
    """Take from `stored` whatever the user did not set, and refuse what they set otherwise."""
    explicit = with_whole_decision(explicit)
    conflicts = [
        f"  {name}: stored {shown(value)}, given {shown(getattr(settings, name))}"
        for name, value in stored.items()
        if name in explicit and name not in FREE_TO_CHANGE and differs(settings, name, value)
    ]
    if conflicts:
        remedy = (
            "Nothing was changed. Remove these settings to keep the stored ones, or choose another name for a new "
            "model. `streamwood change` alters some of them in the running model."
        )
        raise SettingsError("\n".join([f"The settings conflict with the model in {where}:", *conflicts, remedy]))
    return _taking(settings, {name: stored[name] for name in stored if name not in explicit or name in SOURCE_KINDS})


def differs(settings: WorkerSettings, name: str, value: object) -> bool:
    return bool(essence(name, value) != essence(name, getattr(settings, name)))


def _taking(settings: WorkerSettings, values: Mapping[str, Any]) -> WorkerSettings:
    sources = {kind: _with_own_topics(values[kind], getattr(settings, kind)) for kind in SOURCE_KINDS if kind in values}
    return msgspec.structs.replace(settings, **{**values, **sources})


def _with_own_topics(stored: Mapping[str, Source], own: Mapping[str, Source]) -> dict[str, Source]:
    """A topic's name is each worker's own, as under [topics]. The stored one is for a worker that is given none."""
    return {
        name: msgspec.structs.replace(source, topic=own.get(name, source).topic or source.topic)
        for name, source in stored.items()
    }


def shown(value: object) -> str:
    return msgspec.json.encode(value).decode()
