"""`streamwood forget`: erase entities from the cluster's model, while it runs."""

import json
from typing import Annotated

import typer

from streamwood.errors import SettingsError
from streamwood_worker.cli.options import CLUSTER_SETTINGS, DryRun, JsonFlag, WaitSeconds, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.terminal import tell


@setting_flags(*CLUSTER_SETTINGS)
def forget(
    entities: Annotated[list[str], typer.Argument(metavar="FIELD=VALUE...", help="Such as customer=c17.")],
    given: Given,
    dry_run: DryRun = False,
    wait: WaitSeconds = 60,
    as_json: JsonFlag = False,
) -> None:
    """Erase entities: their histories, and their rows in tables, streams and samples. Workers keep running."""
    from streamwood.online.erasing import erase
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.operations.forget import await_join, erasures_of, still_needed
    from streamwood_worker.operations.orders import Order, await_order, command

    if not all("=" in own for own in entities):
        raise SettingsError("Name each entity as FIELD=VALUE, such as customer=c17. Nothing was changed.")
    named = list(dict.fromkeys((field, value) for field, _, value in (own.partition("=") for own in entities)))
    with Cluster(given.cluster()) as cluster:
        with command(cluster, "forget") as step:
            stored = step.model()
            erasures = erasures_of(named, stored)
            forgotten = still_needed(cluster, stored.model_version.setup, erasures)
            rows = sum(erase(shard.state, erasures) for shard in stored.shards)
            tell(f"Entities to forget: {len(named):,}. Their rows in the forest's sample: {rows:,}.")
            order = None if dry_run else step.forget(Order.of(stored), forgotten)
        tell(await_order(cluster, order, wait) if order else "Nothing was changed.")
        joins = bool(order and stored.model_version.setup.settings.label_wait)
        has_followed = await_join(cluster, erasures[0].at_ms, wait) if joins else None
    if joins:
        tell("The join has forgotten them." if has_followed else "The join forgets them once a joiner has that model.")
    if as_json:
        done = {"entities": len(named), "sample_rows": rows, "stored": not dry_run, "join_has_forgotten": has_followed}
        print(json.dumps(done))
