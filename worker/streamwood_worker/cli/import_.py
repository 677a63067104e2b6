"""`streamwood import`: a model file becomes the cluster's model."""

import json
from pathlib import Path
from typing import Annotated

import typer

from streamwood_worker.cli.options import CLUSTER_SETTINGS, JsonFlag, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.config.settings import start_time
from streamwood_worker.terminal import tell, warn

# Not the setting of that name, which is about new models: a shared file must not send every backup to "earliest".
_TRAIN_FROM = (
    "Where learning goes on: earliest, latest or an ISO time.  "
    "[default: where the file was exported, else the setting train_from]"
)


@setting_flags(*CLUSTER_SETTINGS, "shards", "sharding", "join_shards", "target", "task", "cache_dir")
def import_(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from export, fit or evaluate.")],
    given: Given,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the model that the cluster holds.")] = False,
    train_from: Annotated[str | None, typer.Option(metavar="START", help=_TRAIN_FROM)] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a model file the cluster's model. Stop the trainers first; predictors keep running."""
    from streamwood.ensemble import Ensemble
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.snapshots.transfer import import_model

    if train_from is not None:
        start_time("--train-from", train_from)
    settings, forest = given.cluster(), Ensemble.load(model)
    with Cluster(settings) as cluster:
        imported = import_model(cluster, given.values, forest, replace, train_from)
    (identity, setup), start, joins_anew, twice, without_records = imported
    if without_records:
        warn(
            f"{without_records:,} events were waiting for their labels, and {model} does not hold their records. Their "
            "labels reach the entities, but they are not learned. To learn them, save it with --keep-records."
        )
    if twice:
        warn(
            f"--train-from lies before the export, so about {twice:,} records will be learned "
            "twice. If that is not meant, import it again without --train-from."
        )
    if as_json:
        print(json.dumps({"lineage": identity.lineage, "shards": setup.shards, "start": start, "learned_twice": twice}))
    else:
        who = "The join" if joins_anew else "Trainers"
        tell(f"Imported {model} as {settings.name} (shards = {setup.shards}). {who} will go on from {start}.")
