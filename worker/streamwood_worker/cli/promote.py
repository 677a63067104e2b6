"""`streamwood promote`: another model takes this one's place."""

import json
from typing import Annotated

import typer

from streamwood.errors import SettingsError
from streamwood_worker.cli.options import CLUSTER_SETTINGS, DryRun, JsonFlag, WaitSeconds, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.terminal import tell


@setting_flags(*CLUSTER_SETTINGS)
def promote(
    given: Given,
    other: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The other model's name.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Bring back the model that was last replaced.")] = False,
    dry_run: DryRun = False,
    wait: WaitSeconds = 60,
    as_json: JsonFlag = False,
) -> None:
    """Copy another model into this one's place. Callers change nothing, and it can be undone."""
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.operations.change import differences
    from streamwood_worker.operations.orders import await_order, command
    from streamwood_worker.operations.promote import promotion, settings_of_other, undoing
    from streamwood_worker.snapshots.adoption import shown
    from streamwood_worker.snapshots.current import current_model
    from streamwood_worker.snapshots.history import History

    if (other is None) != undo:
        raise SettingsError("Give either the name of the model to promote, or --undo.")
    settings = given.cluster()
    with Cluster(settings) as cluster:
        with command(cluster, "promote") as step:
            this = step.model()
            if other is None or other == settings.name:
                order = undoing(step, this)
            else:
                with Cluster(settings_of_other(settings, other)) as others:
                    order = promotion(this, current_model(others, History(others)), other)
            changes = differences(this.model_version.setup, order.model_version.setup)
            learned = max(shard.records_learned for shard in order.shards)
            who = "The model from before the last promotion" if other in (None, settings.name) else other
            tell(f"{who}, which has learned {learned:,} records, takes the place of {settings.name}.")
            for name, (before, after) in changes.items():
                tell(f"  {name}: {shown(before)} -> {shown(after)}")
            if not dry_run:
                order = step.give(order, this, keep_for_undo=True)
        tell(
            "Nothing was changed." if dry_run else f"{await_order(cluster, order, wait)} `promote --undo` undoes this."
        )
    if as_json:
        print(
            json.dumps(
                {"lineage": order.model_version.identity.lineage, "records_learned": learned, "stored": not dry_run}
            )
        )
