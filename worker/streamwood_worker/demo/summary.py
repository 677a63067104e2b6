"""What a demo ends with, for people and as JSON."""

from collections.abc import Iterator
from typing import Any

from streamwood_worker.demo.joined import JoinedPipeline
from streamwood_worker.demo.pipeline import Pipeline
from streamwood_worker.demo.view import request_text, sample_line
from streamwood_worker.demo.worth import worth_lines, worth_object
from streamwood_worker.evaluation.report import score_lines, threshold_lines


def summary_object(pipeline: Pipeline, seconds: float) -> dict[str, Any]:
    return _figures(pipeline, seconds) | (worth_object(pipeline) if isinstance(pipeline, JoinedPipeline) else {})


def _figures(pipeline: Pipeline, seconds: float) -> dict[str, Any]:
    scorer = pipeline.scorer
    return {
        "task": pipeline.settings.task,
        "target": pipeline.settings.target,
        "seconds": seconds,
        "rows": pipeline.total("records_learned_total"),
        "unlabelled": pipeline.total("records_skipped_total", reason="unlabelled"),
        "rejected": pipeline.total("records_skipped_total", reason="rejected"),
        scorer.headline: None,  # stays so if no row was scored
        **scorer.cumulative().to_dict(),
        "recent": scorer.recent().to_dict(),
        "drifts": pipeline.total("drifts_total"),
        "answers": pipeline.answered,
        "samples": [{"request": sample.request, "answer": sample.answer} for sample in pipeline.samples],
    }


def summary_lines(pipeline: Pipeline, seconds: float) -> Iterator[str]:
    summary = _figures(pipeline, seconds)
    yield f"\nLearned {summary['rows']:,} records from Kafka in {seconds:.1f} s."
    yield f"Answered {summary['answers']:,} requests, and detected {summary['drifts']:,} drift(s)."
    if summary["unlabelled"] or summary["rejected"]:
        yield f"{summary['unlabelled']:,} more had no label, and {summary['rejected']:,} went to the errors topic."
    if summary["scored"]:
        yield ""
        yield from score_lines(pipeline.scorer)
        if isinstance(pipeline, JoinedPipeline):
            yield ""
            yield from threshold_lines(pipeline.scorer)
            yield from worth_lines(pipeline)
    yield "\nThe last answers:"
    yield from (f"  {sample_line(sample):32}{request_text(sample)}"[:76] + " ..." for sample in pipeline.samples)
    files = "EVENTS --labels LABELS" if pipeline.settings.label_wait else "FILE"
    yield f"\nNext: `streamwood evaluate {files} --target FIELD`, then `streamwood run`."
