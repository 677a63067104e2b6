"""`streamwood inspect`: what a saved model, or the cluster's, holds."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamwood.errors import SettingsError
from streamwood_worker.cli.options import JsonFlag, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.files.outputs import check_outputs, check_picture, writing
from streamwood_worker.terminal import printable, tell

if TYPE_CHECKING:
    from streamwood.ensemble import Ensemble


@setting_flags("name", "brokers", "connect_timeout_seconds")
def inspect(
    given: Given,
    model: Annotated[
        Path | None,
        typer.Argument(metavar="[MODEL]", help="A file from fit, evaluate or export.  [default: the cluster's]"),
    ] = None,
    tree: Annotated[int, typer.Option(metavar="N", help="The tree to show, counted from 0.")] = 0,
    depth: Annotated[int, typer.Option(min=1, metavar="N", help="Its levels to print and draw; JSON has all.")] = 4,
    pruning_path: Annotated[bool, typer.Option("--pruning-path", help="Show its cost-complexity path too.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="PNG", help="Draw it here.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show a model's settings, size, fields and importances, and one of its trees."""
    from streamwood.ensemble import Ensemble
    from streamwood.ensemble.describe import outline
    from streamwood.ensemble.node_stream import stream_nodes
    from streamwood_worker.inspection import json_pieces, meaning_of_values, report_lines, report_object

    check_outputs([plot], [model] if model else [])
    if plot:
        check_picture(plot)
    forest, stored, left_out = (Ensemble.load(model), {}, 0) if model else _of_cluster(given)
    report, name = stored | report_object(forest, tree, pruning_path), model.name if model else given.get("name")
    if left_out:
        report["join"]["waiting"] = left_out
    lines = outline(list(stream_nodes(forest, forest.held_tree(tree), depth)), depth) if plot or not as_json else []
    if plot:
        from streamwood.ensemble.picture import draw_tree

        title = f"Tree {tree} of {name}" if report["trees"] > 1 else name
        caption = f"{meaning_of_values(report)} Thicker branches carry more rows."
        with writing(plot):
            draw_tree(lines, report["tree_values"] == "parts", title, caption, plot)
        tell(f"Drew {plot}.")
    if as_json:
        sys.stdout.writelines(json_pieces(report))
    else:
        print("\n".join(map(printable, report_lines(report, lines))))
        if any(usage.names_withheld for usage in forest.vocabulary.usage.values()):
            tell("Categories that may name people are shown as hashes, unless the model is saved with --keep-records.")


def _of_cluster(given: Given) -> tuple["Ensemble", dict[str, Any], int]:
    """And how many events wait. They are not read, since they may be billions."""
    from streamwood_worker.inspection import stored_object
    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.snapshots.current import current_model
    from streamwood_worker.snapshots.history import History
    from streamwood_worker.snapshots.transfer import exported

    if "name" not in given:
        raise SettingsError("Give a model file; or, for the cluster's model, --name or --config.")
    with Cluster(given.cluster()) as cluster:
        stored = current_model(cluster, History(cluster))
        found = exported(cluster, stored, keep_records=False, with_waiting=False)
        return found.forest, stored_object(given.get("name"), stored.manifests), found.left_out
