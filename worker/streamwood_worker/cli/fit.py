"""`streamwood fit`: a forest from a file of history."""

import contextlib
import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamwood.errors import SettingsError
from streamwood.exact.options import FitOptions
from streamwood.settings import ModelSettings
from streamwood_worker.cli.options import MODEL_SETTINGS, DataFile, JsonFlag, KeepRecords, file_flags, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.files.outputs import check_outputs, writing
from streamwood_worker.terminal import tell, warn

if TYPE_CHECKING:
    from streamwood.ensemble import Ensemble
    from streamwood.ensemble.table import TrainingTable
    from streamwood.exact.fitting import FitReport

_METHODS = {"out_of_bag": "Out-of-bag", "cross_validation": "Cross-validated", "held_out": "Held-out"}


def _flag(name: str, metavar: str, default: str | None = None) -> Any:
    return typer.Option(
        metavar=metavar, help=f"{FitOptions.help(name)}  [default: {default or getattr(FitOptions(), name)}]"
    )


@setting_flags(*MODEL_SETTINGS)
@file_flags
def fit(
    file: DataFile,
    model_out: Annotated[Path, typer.Option(metavar="MODEL", help="Save the model here.")],
    given: Given,
    dialect: Dialect,
    single_tree: Annotated[bool, typer.Option("--single-tree", help=FitOptions.help("single_tree"))] = False,
    criterion: Annotated[str | None, _flag("criterion", "NAME", "gini; variance")] = None,
    min_samples_split: Annotated[int | None, _flag("min_samples_split", "N")] = None,
    min_samples_leaf: Annotated[int | None, _flag("min_samples_leaf", "N")] = None,
    max_leaf_nodes: Annotated[int | None, _flag("max_leaf_nodes", "N", "no limit")] = None,
    min_impurity_decrease: Annotated[float | None, _flag("min_impurity_decrease", "X")] = None,
    ccp_alpha: Annotated[str | None, _flag("ccp_alpha", "X|auto")] = None,
    bootstrap: Annotated[
        bool | None, typer.Option(help=FitOptions.help("bootstrap") + "  [default: yes]", show_default=False)
    ] = None,
    sample_size: Annotated[str | None, _flag("sample_size", "N|X")] = None,
    threads: Annotated[int | None, typer.Option(min=1, metavar="N", help="Cores to use.  [default: all]")] = None,
    keep_records: KeepRecords = False,
    as_json: JsonFlag = False,
) -> None:
    """Fit a boosted forest on a whole file; or exact trees, given any of their flags. Needs no Kafka."""
    from streamwood.ensemble.table import TrainingTable
    from streamwood.exact.choosing import fit_settings
    from streamwood_worker.evaluation.summary import fields_object, warn_of_model
    from streamwood_worker.files.opening import open_source
    from streamwood_worker.files.survey import settings_for

    flags = {
        "single_tree": single_tree or None,
        "criterion": criterion,
        "min_samples_split": min_samples_split,
        "min_samples_leaf": min_samples_leaf,
        "max_leaf_nodes": max_leaf_nodes,
        "min_impurity_decrease": min_impurity_decrease,
        "ccp_alpha": _number_or_text(ccp_alpha),
        "bootstrap": bootstrap,
        "sample_size": _number_or_text(sample_size),
    }
    flags = {name: value for name, value in flags.items() if value is not None}
    options = FitOptions.parse(flags) if flags else None
    if given.get("entities"):
        raise SettingsError(
            "fit cannot work out the features of entities, which depend on when each label came. "
            "Use `streamwood evaluate EVENTS --labels LABELS --model-out MODEL`, or leave entities out."
        )
    if given.get("tables") or given.get("streams"):
        raise SettingsError(
            "fit cannot look up tables and streams, whose rows count as of each event's time. "
            "Use `streamwood evaluate EVENTS --labels LABELS --model-out MODEL`, or leave them out."
        )
    check_outputs([model_out], [file])
    source = open_source(file, dialect, given.values)
    settings = fit_settings(settings_for(source, given, ModelSettings), options)
    table = TrainingTable.read(source.batches(), settings, source.notations)
    if table.rejected:
        row, error = min(table.rejected.items())
        warn(f"{len(table.rejected):,} unusable rows were skipped. The first is data row {row + 1:,}: {error}")
    if table.unlabelled:
        tell(f"{table.unlabelled:,} rows with no {settings.target!r} were skipped.")

    forest, report = _fit_with_progress(table, options, threads)
    with writing(model_out):
        forest.save(model_out, keep_records=keep_records)
    warn_of_model(forest)
    if report.sorted_by_target:
        warn(
            f"The file is sorted by {settings.target!r} and has no date field, so the score is from random rows. "
            "If the data changes with time, that flatters: give the rows in order of time."
        )
    leaves = forest.leaves
    summary = {
        "task": settings.task,
        **{name: value for name, value in dataclasses.asdict(report).items() if value is not None},
        "rejected": len(table.rejected),
        "unlabelled": table.unlabelled,
        "trees": settings.trees,
        "leaves": leaves,
        "model_bytes": forest.size_bytes,
        "fields": fields_object(forest),
    }
    print(json.dumps(summary) if as_json else "\n".join(_lines(summary, options, forest.settings, model_out)))
    if (kept := forest.leaves_within_limit) < leaves:
        tell(
            f"To learn on within model_memory_mb ({settings.model_memory_mb:g}), as after an import, it would keep its "
            f"strongest {kept:,} leaves. Fit with a larger --model-memory-mb to keep more."
        )


def _number_or_text(text: str | None) -> float | str | None:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text or "")
    return text


def _fit_with_progress(
    table: "TrainingTable", options: FitOptions | None, threads: int | None
) -> tuple["Ensemble", "FitReport"]:
    from rich.console import Console
    from rich.progress import Progress

    from streamwood.exact.cart import is_compiled
    from streamwood.exact.choosing import fit_table
    from streamwood_worker.kernels import load_kernels

    if table.state.settings.ensemble == "boosting":
        load_kernels(table.state.settings.task)
    elif not is_compiled():
        tell("Compiling the kernels for exact trees. That happens once, and takes a few seconds.")
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Growing trees", total=None)
        return fit_table(table, options, threads, lambda done, of: bar.update(task, completed=done, total=of))


def _lines(summary: dict[str, Any], options: FitOptions | None, settings: ModelSettings, path: Path) -> list[str]:
    trees = "one tree" if summary["trees"] == 1 else f"{summary['trees']:,} trees"
    grown = "a boosted forest" if settings.ensemble == "boosting" else f"{trees} with {summary['leaves']:,} leaves"
    lines = [f"Fitted {grown} on {summary['rows']:,} rows."]
    if options and options.ccp_alpha == "auto":
        lines.append(f"Validation chose --ccp-alpha {summary['ccp_alpha']:.6g}.")
    return [*lines, *_score_lines(summary), f"Saved {path} ({path.stat().st_size / 1024:,.0f} KiB)."]


def _score_lines(summary: dict[str, Any]) -> list[str]:
    from streamwood.ensemble.describe import number_text

    key, name = ("accuracy", "accuracy") if summary["task"] == "classification" else ("rmse", "RMSE")
    shown = "{:.2%}".format if key == "accuracy" else number_text
    if key not in summary:
        return []
    score = f"{_METHODS[summary['validation']]} {name}: {shown(summary[key])}"
    if not (latest := summary["latest_rows"]):
        return [score]
    which = (
        f"latest {latest:,} rows by {summary['date_field']!r}" if "date_field" in summary else f"last {latest:,} rows"
    )
    lines = [f"{score}, on the {which}."]
    if (shuffled := summary.get(f"shuffled_{key}")) is not None:
        lines.append(f"On random rows it is {shown(shuffled)}. That holds only if the rows are not in order of time.")
    return lines
