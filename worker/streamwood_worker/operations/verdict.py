"""What a comparison comes to, as JSON and in words. No Kafka call is made here."""

import math
from collections.abc import Iterator
from typing import Any, Literal

from streamwood.errors import SettingsError
from streamwood.scoring.difference import LEVEL, difference_of
from streamwood.scoring.losses import LOG_LOSS, MISS
from streamwood_worker.evaluation.report import NAMES, format_score
from streamwood_worker.operations.compare import Scored
from streamwood_worker.terminal import listing

Score = Literal["accuracy", "log_loss", "mae"]

_LEAST_LUCK = {"accuracy": 0.05, "log_loss": 0.05, "mae": 0.02}
_NEGLIGIBLE_ACCURACY = 0.001
_UNDECIDED = {"alike": "no real difference", "too_early": "too early to say"}


def verdict_object(scored: Scored, this: str, other: str, score: Score | None) -> dict[str, Any]:
    """The difference is the other's score less this model's."""
    score = score or ("mae" if scored.task == "regression" else "accuracy")
    if (score == "mae") != (scored.task == "regression"):
        raise SettingsError(f"--score {score} is not for {scored.task}. Give mae for numbers, and another for classes.")
    ours, its = (losses[:, LOG_LOSS if score == "log_loss" else MISS] for losses in (scored.this, scored.other))
    means = [float(own.mean()) if len(own) else None for own in (ours, its)]
    usual = min(own or 0.0 for own in means)
    finer = scored.other[:, LOG_LOSS] - scored.this[:, LOG_LOSS] if score == "accuracy" else None
    found = difference_of(its - ours, usual if score == "mae" else 1.0, usual, _LEAST_LUCK[score], finer)
    verdict = found.verdict(_NEGLIGIBLE_ACCURACY if score == "accuracy" else 0.0)
    mean, low, high = found.mean, found.low, found.high
    if score == "accuracy":
        means, mean, low, high = [None if own is None else 1 - own for own in means], 0 - mean, -high, -low
    better = {"this": this, "other": other}.get(verdict)
    return {
        "verdict": f"{better} is better" if better else _UNDECIDED[verdict],
        "better": better,
        "score": score,
        "records": len(ours),
        "scores": {this: means[0], other: means[1]},
        "difference": mean if len(ours) else None,
        "interval": {"low": low, "high": high, "level": LEVEL} if math.isfinite(low) else None,
        "scored_on": "answers" if scored.really_given else "replay",
        "hidden_fields": scored.hidden,
        "requests_seen": scored.requests_seen,
    }


def verdict_lines(found: dict[str, Any]) -> Iterator[str]:
    (this, other), in_points = found["scores"], found["score"] == "accuracy"
    how = (
        "the answers that both really gave"
        if found["scored_on"] == "answers"
        else "each answered before it was learned"
    )
    yield f"{NAMES[found['score']]} on {found['records']:,} records, {how}:"
    for name, value in found["scores"].items():
        yield f"  {name:{max(len(this), len(other))}}  {format_score(found['score'], value)}"
    if interval := found["interval"]:
        mean, low, high = (
            f"{100 * own:+.2f}" if in_points else f"{own:+.3g}"
            for own in (found["difference"], interval["low"], interval["high"])
        )
        yield f"{other} less {this}: {mean}{' points' * in_points}, from {low} to {high} with {LEVEL:.0%} confidence."
    if found["hidden_fields"]:
        yield f"Both were asked without the fields that requests lack: {listing(found['hidden_fields'])}."
    elif found["scored_on"] == "replay" and not found["requests_seen"]:
        yield "The request topic is empty, so a field that leaks the label would go unnoticed. Name any with --without."
    yield f"Verdict: {found['verdict']}."
