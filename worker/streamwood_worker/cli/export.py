"""`streamwood export`: the cluster's model to a file."""

import json
from pathlib import Path
from typing import Annotated

import typer

from streamwood_worker.cli.options import JsonFlag, KeepRecords, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.terminal import tell


@setting_flags("name", "brokers", "connect_timeout_seconds", "cache_dir")
def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model file to write.")],
    given: Given,
    keep_records: KeepRecords = False,
    without_waiting: Annotated[
        bool, typer.Option("--without-waiting", help="Leave out the events that wait for their labels.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write the shards' last snapshots to one model file. The workers can keep running."""
    from streamwood.replaying import save
    from streamwood_worker.files.outputs import check_outputs, writing
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.snapshots.transfer import export_model

    settings = given.cluster()
    check_outputs([model], [])
    with Cluster(settings) as cluster:
        forest, origin, waiting, left_out = export_model(cluster, keep_records, not without_waiting)
        with writing(model):
            save(forest, model, waiting, origin=origin)
    if as_json:
        print(json.dumps({"path": str(model), "records_learned": forest.records_learned}))
    else:
        tell(f"Wrote {model}: {forest.settings.trees} trees, {forest.records_learned:,} records learned.")
    if left_out:
        tell(f"{left_out:,} waiting events are left out. A join that is started from this file will not learn them.")
    if not keep_records:
        tell("It holds no training record. For a backup that goes on exactly as this model will, give --keep-records.")
