"""`streamwood inspect`: what a saved model holds."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from streamwood_worker.cli.options import JsonFlag
from streamwood_worker.files.outputs import check_outputs, check_picture, writing
from streamwood_worker.terminal import printable, tell


def inspect(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from fit, evaluate or export.")],
    tree: Annotated[int, typer.Option(metavar="N", help="The tree to show, counted from 0.")] = 0,
    depth: Annotated[int, typer.Option(min=1, metavar="N", help="Its levels to print and draw; JSON has all.")] = 4,
    pruning_path: Annotated[bool, typer.Option("--pruning-path", help="Show its cost-complexity path too.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="PNG", help="Draw it here.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show a saved model's size, fields and importances, and one of its trees."""
    from streamwood.ensemble import Ensemble
    from streamwood.ensemble.describe import outline
    from streamwood.ensemble.node_stream import stream_nodes
    from streamwood_worker.inspection import json_pieces, meaning_of_values, report_lines, report_object

    check_outputs([plot], [model])
    if plot:
        check_picture(plot)
    forest = Ensemble.load(model)
    report = report_object(forest, tree, pruning_path)
    lines = outline(list(stream_nodes(forest, forest.held_tree(tree), depth)), depth) if plot or not as_json else []
    if plot:
        from streamwood.ensemble.picture import draw_tree

        title = f"Tree {tree} of {model.name}" if report["trees"] > 1 else model.name
        caption = f"{meaning_of_values(report)} Thicker branches carry more rows."
        with writing(plot):
            draw_tree(lines, report["tree_values"] == "parts", title, caption, plot)
        tell(f"Drew {plot}.")
    if as_json:
        sys.stdout.writelines(json_pieces(report))
    else:
        print("\n".join(map(printable, report_lines(report, lines))))
