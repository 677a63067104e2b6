"""Scores as people read them."""

from collections.abc import Iterator, Mapping, Sequence

from streamwood.events.contributions import Contribution
from streamwood.scoring.scorer import Scorer
from streamwood.scoring.scores import Scores
from streamwood_worker.terminal import printable

NAMES = {
    "forest": "Forest",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "kappa": "Kappa",
    "log_loss": "Log loss",
    "roc_auc": "ROC AUC",
    "pr_auc": "PR AUC",
    "cost": "Cost of a record",
    "cost_without_flags": "  if none were flagged",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
    "interval_coverage": "Interval coverage",
    "majority": "Always the majority",
    "mean": "Always the mean",
    "last_label": "Repeat the last label",
}
SHARES = ("accuracy", "balanced_accuracy", "interval_coverage", "precision", "recall")
MOST_CLASSES_SHOWN = 30


def format_score(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    if name in SHARES:
        return f"{value:.2%}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:#.4g}"


def score_lines(scorer: Scorer) -> Iterator[str]:
    total, recent = scorer.cumulative(), scorer.recent()
    views = {"all rows": total}
    if total.records > recent.records:
        views[f"last {recent.records:,}"] = recent
    rows = [["", *views]]
    for name in total.values:
        about = f" ({total.positive_class})" if name.endswith("_auc") else ""
        rows.append([NAMES[name] + about, *(format_score(name, view.values.get(name)) for view in views.values())])
        if name == scorer.headline:
            for naive in total.baselines:
                scores = (format_score(name, view.baselines.get(naive)) for view in views.values())
                rows.append([f"  baseline: {NAMES[naive].lower()}", *scores])
    yield from _aligned(rows)
    if total.classes:
        yield ""
        yield from _class_lines(total)


def threshold_lines(scorer: Scorer) -> Iterator[str]:
    """Nothing unless there is a positive class."""
    if not (levels := scorer.thresholds()):
        return
    name = (scorer.cumulative().positive_class or "")[:40]
    rows = [[f"Threshold for {name}", "caught", "missed", "false alarms", "precision", "recall"]]
    for level in levels:
        rows.append(
            [
                f"{level.threshold:g}" + (" (set)" if level.threshold == scorer.threshold else ""),
                *(f"{count:,}" for count in (level.caught, level.missed, level.false_alarms)),
                format_score("precision", level.precision),
                format_score("recall", level.recall),
            ]
        )
    yield from _aligned(rows)
    yield ""


def contribution_lines(contributions: Mapping[str, Contribution]) -> Iterator[str]:
    """Nothing unless the join adds to the events."""
    if not contributions:
        return
    rows, best = [["Added by", "rows", "matched", "features", "importance"]], ["most of all"]
    for name, own in contributions.items():
        share = own.get("matched_share")
        rows.append(
            [
                f"{name[:40]} ({own['kind']})",
                f"{sum(own['rows'].values()):,}" if "rows" in own else "-",
                "-" if share is None else f"{share:.1%}",
                f"{len(own['features']):,}",
                f"{own['importance']:.1%}",
            ]
        )
        best.append(printable(own["features"][0][:60]) if own["features"] else "")
    yield from (f"{line}   {feature}".rstrip() for line, feature in zip(_aligned(rows), best, strict=True))
    for name, own in contributions.items():
        if unread := own.get("rows", {}).get("unread"):
            yield f"{unread:,} rows of {name} lie far past the last event. They were not read, and no model holds them."
    yield ""


def _class_lines(scores: Scores) -> Iterator[str]:
    rows = [["Class", "rows", "precision", "recall"]]
    for name, own in sorted(scores.classes.items(), key=lambda item: -item[1].records)[:MOST_CLASSES_SHOWN]:
        rows.append(
            [
                name[:40],
                f"{own.records:,}",
                format_score("precision", own.precision),
                format_score("recall", own.recall),
            ]
        )
    yield from _aligned(rows)
    if len(scores.classes) > MOST_CLASSES_SHOWN:
        yield f"and {len(scores.classes) - MOST_CLASSES_SHOWN:,} more; --json has them all."


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *values in cells:
        yield name.ljust(first) + "".join(value.rjust(width + 3) for value, width in zip(values, others, strict=True))
