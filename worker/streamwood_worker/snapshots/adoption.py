"""Reconcile a worker's settings with those of the model that is stored."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from streamwood.errors import SettingsError
from streamwood.settings import JOIN_CHANGEABLE, ModelSettings
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.snapshots.manifest import Setup

FREE_TO_CHANGE = {"positive_class", "threshold", "envelope"}  # nothing that is learned depends on them
# What the join's state rests on. The forest's other settings are no business of the joiner's.
JOIN_SETTINGS = (
    *("target", "task", "id_field", "weight_field", "features", "ignore", "numeric", "categorical", "missing"),
    *("classes", "label_wait", "default_label", "time_field", "labels", "entities", *JOIN_CHANGEABLE),
)


def stored_settings(setup: Setup) -> dict[str, Any]:
    return msgspec.structs.asdict(setup.settings) | {"shards": setup.shards, "sharding": setup.sharding}


def join_settings(settings: ModelSettings) -> dict[str, Any]:
    """Empty without a join."""
    return {name: getattr(settings, name) for name in JOIN_SETTINGS} if settings.label_wait else {}


def same_join(one: ModelSettings, other: ModelSettings) -> bool:
    """But for what can change in a forest while its join runs on."""
    free = dict.fromkeys(("ignore", *JOIN_CHANGEABLE))
    return join_settings(one) | free == join_settings(other) | free


def binding_join_settings(forest: Setup | None) -> list[str]:
    """Those in which a worker, its join and its forest must agree. In the others, the join follows the forest."""
    free = (*JOIN_CHANGEABLE, *(forest.overruled if forest else ()))
    return [name for name in JOIN_SETTINGS if name not in free]


def as_overruled(settings: WorkerSettings, setup: Setup) -> WorkerSettings:
    stored = stored_settings(setup)
    return msgspec.structs.replace(settings, **{name: stored[name] for name in setup.overruled})


def adopt(settings: WorkerSettings, explicit: Collection[str], stored: Mapping[str, Any], where: str) -> WorkerSettings:
    """Take from `stored` whatever the user did not set, and refuse what they set otherwise."""
    conflicts = [
        f"  {name}: stored {shown(value)}, given {shown(getattr(settings, name))}"
        for name, value in stored.items()
        if name in explicit and name not in FREE_TO_CHANGE and value != getattr(settings, name)
    ]
    if conflicts:
        remedy = (
            "Nothing was changed. Remove these settings to keep the stored ones, or choose another name for a new "
            "model. `streamwood change` alters some of them in the running model."
        )
        raise SettingsError("\n".join([f"The settings conflict with the model in {where}:", *conflicts, remedy]))
    return msgspec.structs.replace(settings, **{name: stored[name] for name in stored if name not in explicit})


def shown(value: object) -> str:
    return msgspec.json.encode(value).decode()
