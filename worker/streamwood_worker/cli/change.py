"""`streamwood change`: other settings for the cluster's model, while it runs."""

import json
import sys
from typing import Annotated

import msgspec
import typer

from streamwood.errors import SettingsError
from streamwood.settings import DECISION_SETTINGS, ModelSettings
from streamwood.source_settings import SOURCE_KINDS
from streamwood_worker.cli.options import CLUSTER_SETTINGS, MODEL_SETTINGS, DryRun, JsonFlag, WaitSeconds, setting_flags
from streamwood_worker.config.fields import SETTINGS
from streamwood_worker.config.load import Given
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.terminal import listing, tell, warn


@setting_flags(*CLUSTER_SETTINGS, *MODEL_SETTINGS, "shards", "sharding", adding=True)
def change(
    given: Given,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="SETTING", help="Give it its default. Repeat for several.")
    ] = None,
    unignore: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Take these off ignore, and learn them from now on.")
    ] = None,
    dry_run: DryRun = False,
    wait: WaitSeconds = 60,
    as_json: JsonFlag = False,
) -> None:
    """Change the running model's trees, limits, ignore, weights, threshold or shards, or add entities and sources."""
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.kafka.topics import prepare_sources
    from streamwood_worker.operations.change import added_up, differences, order_under, wanted_setup
    from streamwood_worker.operations.orders import await_order, command
    from streamwood_worker.snapshots.adoption import ADDABLE, essence, shown, stored_settings

    defaults = {name: _default_of(name) for name in (own.replace("-", "_") for own in unset or ())}
    let_in = SETTINGS["ignore"].from_text(",".join(unignore or ()), "--unignore")
    flags, state = given.flags | defaults.keys() | ({"ignore"} if let_in else set()), "Nothing was changed."
    # These are checked against the stored model, which may have a label_wait or a cost that they need.
    of_cluster = Given(
        {name: value for name, value in given.values.items() if name not in (*ADDABLE, *DECISION_SETTINGS)}
    )
    with Cluster(of_cluster.cluster()) as cluster:
        with command(cluster, "change") as step:
            stored = step.model()
            old = stored.model_version.setup
            lists = added_up(old.settings, {name: given.get(name) for name in given.flags}, defaults, let_in)
            new = wanted_setup(old, {**given.values, **defaults, **lists}, flags)
            for name in set(old.overruled) - flags:
                kept = stored_settings(new)[name]
                if name in given and essence(name, given.get(name)) != essence(name, kept):
                    remedy = "" if name in ADDABLE else " A flag changes it."
                    tell(f"{name} stays {shown(kept)}, as a command set it.{remedy}")
            changes = differences(old, new)
            added = _with_added_sources(cluster.settings, old.settings, new.settings)
            order = order_under(cluster, stored, new) if changes else None
            for name, (before, after) in changes.items():
                print(
                    f"{name}: {shown(before)} -> {shown(after)}", file=sys.stderr if as_json else sys.stdout, flush=True
                )
            if order and changes.keys() & {"ignore", "entities"}:
                known = stored.whole().vocabulary.fields
                if forgotten := sorted(known - order.shards[0].vocabulary.fields):
                    tell(f"The model forgets {listing(forgotten)}.")
                elif set(new.settings.ignore) - set(old.settings.ignore):
                    warn(f"ignore names no field that the model has learned. It has {listing(sorted(known))}.")
            for warning in [] if dry_run else prepare_sources(cluster, added):
                warn(f"{warning}.")
            given_order = step.give(order, stored) if order and not dry_run else None
        if given_order:
            state = await_order(cluster, given_order, wait)
    tell(state if changes else "The model has these settings already. Nothing was changed.")
    if as_json:
        listed = {name: {"from": before, "to": after} for name, (before, after) in changes.items()}
        print(json.dumps({"changes": msgspec.to_builtins(listed), "stored": given_order is not None}))


def _with_added_sources(settings: WorkerSettings, old: ModelSettings, new: ModelSettings) -> WorkerSettings:
    """Those of the cluster, with just the sources that are new. One whose topic is the model's own is refused."""
    added = {
        kind: {name: source for name, source in getattr(new, kind).items() if name not in old.sources}
        for kind in SOURCE_KINDS
    }
    return WorkerSettings.parse(msgspec.structs.asdict(settings) | added | {"label_wait": new.label_wait})


def _default_of(name: str) -> object:
    if name not in (*MODEL_SETTINGS, "shards") or name in ("target", "task"):
        raise SettingsError(f"--unset is {name!r}. Name a setting of the model that has a default, such as threshold.")
    return SETTINGS[name].default
