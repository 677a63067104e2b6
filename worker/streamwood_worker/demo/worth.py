"""What the table and the stream have added to a demo."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from streamwood.ensemble import Ensemble
from streamwood.settings import ModelSettings
from streamwood_worker.demo.joined import JoinedPipeline
from streamwood_worker.demo.sources import payments_with_sources
from streamwood_worker.evaluation.replaying import JoinedEvaluation
from streamwood_worker.evaluation.report import NAMES, format_score

_ROWS_AT_ONCE = 4096
_ROW = "{:<16}{:>8}{:>10}{:>13}   {}"


def worth_object(pipeline: JoinedPipeline) -> dict[str, Any]:
    sources, importances = {}, pipeline.importances()
    for name in pipeline.settings.sources:
        own = {feature: share for feature, share in importances.items() if feature.startswith(f"{name}.") and share}
        look_ups = pipeline.total("source_lookups_total", source=name)
        sources[name] = {
            "kind": "table" if name in pipeline.settings.tables else "stream",
            "rows": pipeline.total("source_rows_total", source=name, result="taken"),
            "matched": pipeline.total("source_lookups_total", source=name, result="matched") / (look_ups or 1),
            "importance": sum(own.values()),
            "best_feature": max(own, key=own.__getitem__, default=None),
        }
    # Both are replays: live answers come from a model that is a moment old, and a moment here is a day of payments.
    settings = pipeline.settings.model_settings()
    plain = msgspec.structs.replace(settings, tables={}, streams={})
    replayed = {"with_sources": _replayed(pipeline, settings), "without_sources": _replayed(pipeline, plain)}
    return {"sources": sources, "replayed": replayed}


def worth_lines(pipeline: JoinedPipeline) -> Iterator[str]:
    worth, score = worth_object(pipeline), pipeline.headline
    yield _ROW.format("Source", "rows", "matched", "importance", "its best feature")
    for name, own in worth["sources"].items():
        figures = f"{own['rows']:,}", f"{own['matched']:.0%}", f"{own['importance']:.0%}"
        yield _ROW.format(f"{name} ({own['kind']})", *figures, own["best_feature"] or "-")
    with_them, without = (format_score(score, own[score]) for own in worth["replayed"].values())
    yield f"In a replay of these payments, {NAMES[score]} is {with_them} with the two sources, and {without} without."


def _replayed(pipeline: JoinedPipeline, settings: ModelSettings) -> dict[str, float | None]:
    """The stream is made again from its seed, so that a long demo need not keep it."""

    def batches(topic: str) -> Iterator[list[dict[str, Any]]]:
        sent = islice(payments_with_sources(settings.seed), pipeline.sent)
        records = (happening.record for happening in sent if happening.topic == topic)
        while batch := list(islice(records, _ROWS_AT_ONCE)):
            yield batch

    evaluation = JoinedEvaluation(Ensemble(settings), settings)
    for _ in evaluation.run(batches("requests"), batches("labels"), {name: batches(name) for name in settings.sources}):
        pass
    return {pipeline.headline: evaluation.scorer.cumulative().values.get(pipeline.headline)}
