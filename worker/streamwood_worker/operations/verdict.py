"""What a comparison comes to, as JSON and in words. No Kafka call is made here.

Two forests that differ only in their seed also differ lastingly in their scores. So the interval allows for luck, and
for more of it the more the lead comes in runs. It holds for one starting point: each new stretch of records is a new
chance of a false verdict.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from streamwood.errors import SettingsError
from streamwood.scoring.difference import LEVEL, difference_of
from streamwood.scoring.losses import LOG_LOSS, MISS, ranking_losses
from streamwood_worker.evaluation.report import NAMES, format_score
from streamwood_worker.operations.compare import Scored
from streamwood_worker.terminal import listing

Score = Literal["accuracy", "pr_auc", "log_loss", "mae"]

RARE_SHARE = 0.1  # of the records. With fewer in one of two classes, accuracy says little
_LEAST_LUCK = {"accuracy": 0.05, "pr_auc": 0.05, "log_loss": 0.05, "mae": 0.02}
_NEGLIGIBLE = {"accuracy": 0.001}
_UNDECIDED = {"alike": "no real difference", "too_early": "too early to say"}


def verdict_object(scored: Scored, this: str, other: str, score: Score | None) -> dict[str, Any]:
    """The difference is the other's score less this model's."""
    counts, ranked = Counter(scored.classes), None
    rarer = min(counts, key=counts.__getitem__) if len(counts) == 2 else None
    if rarer is not None:
        is_rarer = np.array(scored.classes) == rarer
        ranked = [ranking_losses(own[:, LOG_LOSS], is_rarer) for own in (scored.this, scored.other)]
    score = _checked(score or _fitting_score(scored.task, counts), scored.task, counts)
    ours, its = (losses[:, LOG_LOSS if score == "log_loss" else MISS] for losses in (scored.this, scored.other))
    if score == "pr_auc":  # which has no value until both classes have come
        ours, its = ranked or (ours[:0], its[:0])
    means = [float(own.mean()) if len(own) else None for own in (ours, its)]
    usual = min(own or 0.0 for own in means)
    one_miss = usual if score == "mae" else len(ours) / counts[rarer] if score == "pr_auc" and rarer else 1.0
    finer = scored.other[:, LOG_LOSS] - scored.this[:, LOG_LOSS] if score == "accuracy" else None
    found = difference_of(its - ours, one_miss, usual, _LEAST_LUCK[score], finer)
    verdict = found.verdict(_NEGLIGIBLE.get(score, 0.0))
    mean, low, high = found.mean, found.low, found.high
    if score in ("accuracy", "pr_auc"):
        means, mean, low, high = [None if own is None else 1 - own for own in means], 0 - mean, -high, -low
    better = {"this": this, "other": other}.get(verdict)
    return {
        "verdict": f"{better} is better" if better else _UNDECIDED[verdict],
        "better": better,
        "score": score,
        "records": len(scored.this),
        "scores": {this: means[0], other: means[1]},
        "difference": mean if len(ours) else None,
        "interval": {"low": low, "high": high, "level": LEVEL} if math.isfinite(low) else None,
        "pr_auc": ranked and {name: 1 - float(own.mean()) for name, own in zip((this, other), ranked, strict=True)},
        "rarer_class": None if rarer is None else {"name": rarer, "records": counts[rarer]},
        "scored_on": "answers" if scored.really_given else "replay",
        "hidden_fields": scored.hidden,
        "requests_seen": scored.requests_seen,
    }


def _fitting_score(task: str, counts: Counter[str]) -> Score:
    if task == "regression":
        return "mae"
    has_rare_class = max(counts.values(), default=0) > (1 - RARE_SHARE) * counts.total()
    return "pr_auc" if has_rare_class and len(counts) <= 2 else "accuracy"


def _checked(score: Score, task: str, counts: Counter[str]) -> Score:
    if (score == "mae") != (task == "regression"):
        raise SettingsError(f"--score {score} is not for {task}. Give mae for numbers, and another for classes.")
    if score == "pr_auc" and len(counts) > 2:
        raise SettingsError(f"--score pr_auc is for two classes, and these records have {len(counts)}. Give log_loss.")
    return score


def verdict_lines(found: dict[str, Any]) -> Iterator[str]:
    (this, other), in_points = found["scores"], found["score"] == "accuracy"
    how = (
        "the predictions that both really gave"
        if found["scored_on"] == "answers"
        else "each predicted before it was learned"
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
    if rarer := found["rarer_class"]:
        areas = ", ".join(f"{name} {format_score('pr_auc', area)}" for name, area in found["pr_auc"].items())
        yield f"PR AUC for {rarer['name'][:40]}, the class of {rarer['records']:,} of them: {areas}."
    if found["hidden_fields"]:
        yield f"Both were asked without the fields that requests lack: {listing(found['hidden_fields'])}."
    elif found["scored_on"] == "replay" and not found["requests_seen"]:
        yield "The request topic is empty, so a field that leaks the label would go unnoticed. Name any with --without."
    yield f"Verdict: {found['verdict']}."
