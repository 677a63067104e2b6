"""What an evaluation ends with, for people and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from streamwood.ensemble import Ensemble
from streamwood.events.contributions import field_reports
from streamwood.events.join import Join
from streamwood.records.threshold import class_name, threshold_warning
from streamwood.replaying import fates_of
from streamwood.results import RESTARTED
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.fates import check_fates, fate_lines
from streamwood_worker.evaluation.ledger import Ledger
from streamwood_worker.evaluation.replaying import JoinedEvaluation
from streamwood_worker.evaluation.report import contribution_lines, score_lines, threshold_lines
from streamwood_worker.files.dialect import FileError
from streamwood_worker.terminal import listing, printable, warn


def check_rows(evaluation: Ledger) -> None:
    """Says which rows and fields were of no use, and refuses a file in which no row was."""
    for rejections in evaluation.rejections.values():
        warn(f"set aside {rejections.count:,} row(s). The first is row {rejections.first_row:,}: {rejections.message}")
    if evaluation.restarts:
        warn(f"{len(evaluation.restarts):,} restart(s). The last is at row {evaluation.restarts[-1]:,}: {RESTARTED}")
    if joined := isinstance(evaluation, JoinedEvaluation):
        check_fates(evaluation)
    elif evaluation.unlabelled:
        warn(f"skipped {evaluation.unlabelled:,} row(s) that have no label.")
    if not evaluation.learned:
        raise FileError(f"None of the {evaluation.rows_read:,} rows could be learned. Check --target and --task.")
    if not evaluation.scorer.cumulative().records:
        remedy = "Give more rows, or " + ("a shorter --label-wait." if joined else "less --delay.")
        warn(f"no row was scored, as each came before the first label was learned. {remedy}")
    warn_of_model(evaluation.forest, evaluation.settings, _join_of(evaluation))


def warn_of_model(forest: Ensemble, settings: ModelSettings | None = None, join: Join | None = None) -> None:
    """What it has made of the classes and the fields. `settings` are its own, unless they are given."""
    settings, classes = settings or forest.settings, forest.classes
    if len(classes) == 1:
        warn(
            f"every label is {classes[0][:40]!r}, so the model answers that to everything. Give rows of other classes."
        )
    for name in filter(None, (settings.positive_class, *settings.class_weight)):
        if class_name(name, classes) not in classes:
            warn(f"the settings name the class {name!r}, but the classes are {listing(classes)}.")
    if doubt := threshold_warning(settings, classes):
        warn(doubt)
    for field in field_reports(forest, join):
        if field.note:
            warn(f"field {field.name!r}: {field.note}")


def _join_of(evaluation: Ledger) -> Join | None:
    return evaluation.replay.join if isinstance(evaluation, JoinedEvaluation) else None


def fields_object(forest: Ensemble, join: Join | None = None) -> dict[str, Any]:
    return {
        field.name: {"kind": field.kind, "missing_share": field.missing_share, "note": field.note}
        for field in field_reports(forest, join)
    }


def summary_object(evaluation: Ledger) -> dict[str, Any]:
    forest, scorer = evaluation.forest, evaluation.scorer
    return {
        "task": forest.settings.task,
        "target": forest.settings.target,
        "rows": evaluation.learned,
        "unlabelled": evaluation.unlabelled,
        "rejected": sum(rejections.count for rejections in evaluation.rejections.values()),
        "not_ready": scorer.not_ready,
        "delay": evaluation.delay,
        scorer.headline: None,  # stays so if no row was scored
        **scorer.cumulative().to_dict(),
        "recent": scorer.recent().to_dict(),
        **({"thresholds": list(map(asdict, levels))} if (levels := scorer.thresholds()) else {}),
        **evaluation.flags.as_object(),
        "drifts": evaluation.drifts,
        "replacements": evaluation.replacements,
        "model_seconds": evaluation.model_seconds,
        "model_bytes": forest.size_bytes,
        "importances": forest.importances(),
        "fields": fields_object(forest, _join_of(evaluation)),
        **(_join_object(evaluation) if isinstance(evaluation, JoinedEvaluation) else {}),
    }


def _join_object(evaluation: JoinedEvaluation) -> dict[str, Any]:
    return {"join": fates_of(evaluation.counts), "sources": evaluation.contributions}


def summary_lines(evaluation: Ledger) -> Iterator[str]:
    forest = evaluation.forest
    yield ""
    if evaluation.scorer.cumulative().records:
        yield from score_lines(evaluation.scorer)
        yield ""
        yield from threshold_lines(evaluation.scorer)
    yield from evaluation.flags.lines()
    if isinstance(evaluation, JoinedEvaluation):
        yield from fate_lines(evaluation.counts, evaluation.settings)
        yield ""
        yield from contribution_lines(evaluation.contributions)
    if important := [f"{name} {share:.0%}" for name, share in forest.importances().items() if share >= 0.01]:
        yield printable(f"Fields that matter most: {listing(important, 6)}")
    yield (
        f"Learned {evaluation.learned:,} rows in {evaluation.model_seconds:.2f} s "
        f"({evaluation.learned / evaluation.model_seconds:,.0f} rows/s). "
        f"The model takes {forest.size_bytes / 2**20:.1f} of its {forest.settings.model_memory_mb:g} MiB."
    )
    yield f"Members detected {evaluation.drifts:,} drift(s), and were replaced {evaluation.replacements:,} time(s)."
