"""Other settings for a live model."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from streamwood.ensemble import Ensemble
from streamwood.errors import SettingsError
from streamwood.events.features.plan import with_derived
from streamwood.online.changing import CHANGEABLE, changed
from streamwood.records.threshold import class_name
from streamwood.settings import COST_SETTINGS, DECISION_SETTINGS, ModelSettings, with_whole_decision
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.operations.adding import with_additions
from streamwood_worker.operations.orders import Order
from streamwood_worker.operations.reading import Opening
from streamwood_worker.snapshots.adoption import ADDABLE, shown, stored_settings
from streamwood_worker.snapshots.current import ShardedModel
from streamwood_worker.snapshots.manifest import ModelVersion, Setup

_FREE = (*CHANGEABLE, *ADDABLE, "shards")
_WHY_NOT = {
    ("target", "task", "classes", "weight_field"): "the model has learned to answer another question",
    ("features", "numeric", "categorical", "missing", "id_field"): "its trees rest on how the fields were read",
    ("label_wait", "default_label", "time_field", "labels"): "the waiting events were joined under it",
    ("sharding",): "its members have learned from the partitions that they were dealt",
}


def added_up(
    stored: ModelSettings, flags: Mapping[str, Any], unset: Collection[str], let_in: Collection[str]
) -> dict[str, Any]:
    """The whole of each list that the flags add to. One that is `unset` starts empty; `let_in` comes off `ignore`."""
    lists: dict[str, Any] = {}
    if "class_weight" in flags:
        given = {class_name(name) for name in flags["class_weight"]}
        kept = {name: weight for name, weight in stored.class_weight.items() if class_name(name) not in given}
        lists["class_weight"] = ({} if "class_weight" in unset else kept) | flags["class_weight"]
    if "ignore" in flags or let_in:
        if absent := [glob for glob in let_in if glob not in stored.ignore]:
            raise SettingsError(
                f"--unignore is {absent[0]!r}, and ignore is {shown(stored.ignore)}. Nothing was changed. "
                "Name an entry of that list, as it is written there."
            )
        gone = with_derived(tuple(let_in), stored)
        before = () if "ignore" in unset else [glob for glob in stored.ignore if glob not in gone]
        lists["ignore"] = tuple(dict.fromkeys([*before, *flags.get("ignore", ())]))
    return lists


def wanted_setup(setup: Setup, given: Mapping[str, Any], flags: Collection[str]) -> Setup:
    """A flag always counts. A file or a variable does not undo what an earlier command changed."""
    stored = stored_settings(setup)
    kept = with_whole_decision(setup.overruled)
    if any(name in flags and given[name] is not None for name in DECISION_SETTINGS if name in given):
        kept.update(DECISION_SETTINGS)  # a budget takes the place of the file's threshold too
    counted = {name: value for name, value in given.items() if name in flags or name not in kept}
    if any(counted.get(name) is not None for name in DECISION_SETTINGS):  # one cost may be changed alone
        replaced = set(DECISION_SETTINGS).difference(COST_SETTINGS if any(map(counted.get, COST_SETTINGS)) else ())
        counted = dict.fromkeys(replaced) | counted
    counted |= with_additions(setup, given, flags)
    if "envelope" not in flags:  # it is each worker's own
        counted.pop("envelope", None)
    if setup.settings.label_wait and "ignore" in counted and counted["ignore"] != stored["ignore"]:
        counted["ignore"] = with_derived(counted["ignore"], setup.settings)
    changes = {name: value for name, value in counted.items() if name in stored and value != stored[name]}
    for name in changes.keys() - set(_FREE):
        why = next(
            (why for names, why in _WHY_NOT.items() if name in names), "its trees were grown by the stored value"
        )
        raise SettingsError(
            f"{name} cannot change from {shown(stored[name])} to {shown(changes[name])}, since {why}. Nothing was "
            f"changed. These can: {', '.join(_FREE)}. For another, start a model under a new name, and promote it."
        )
    overruled = tuple(sorted({*setup.overruled, *changes}))
    shards = changes.pop("shards", setup.shards)
    settings = ModelSettings.parse(msgspec.structs.asdict(setup.settings) | changes)
    return msgspec.structs.replace(setup, settings=settings, shards=shards, overruled=overruled)


def differences(old: Setup, new: Setup) -> dict[str, tuple[Any, Any]]:
    before, after = stored_settings(old), stored_settings(new)
    return {name: (before[name], after[name]) for name in before if before[name] != after[name]}


def order_under(cluster: Cluster, stored: ShardedModel, setup: Setup) -> Order:
    """The stored model under that setup, from where it stands."""
    old, positions = stored.model_version.setup, stored.positions
    if setup.shards != old.shards:
        positions = [stored.furthest] * setup.shards
        if old.sharding == "trees":  # the members that are behind would miss the difference
            for shard, position in zip(stored.shards, stored.positions, strict=True):
                Opening(cluster).catch_up(shard, old, position, stored.furthest)
    whole = stored.whole()
    if setup.settings != old.settings:
        whole = Ensemble.of(changed(whole.state, setup.settings, old.shards))
    elif setup.shards == old.shards:
        return Order(ModelVersion(stored.model_version.identity, setup), stored.shards, positions)
    return Order(ModelVersion(stored.model_version.identity, setup), whole.split(setup.shards), positions)
