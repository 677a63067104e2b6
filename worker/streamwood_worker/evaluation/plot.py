"""A picture of an evaluation: the score over time against the baselines, and where members detected drift."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from streamwood.scoring.scorer import Scorer
from streamwood_worker.evaluation.history import ScoreHistory
from streamwood_worker.evaluation.report import NAMES, format_score
from streamwood_worker.terminal import printable

LINES = {
    "forest": ("#1b6ca8", 2.0),
    "last_label": ("#e69f00", 1.2),
    "majority": ("#888888", 1.2),
    "mean": ("#888888", 1.2),
}
DRIFT_COLOUR = "#c0392b"
DRIFT_BARS = 150


def draw(history: ScoreHistory, scorer: Scorer, title: str, path: Path) -> None:
    window, rows, curves = history.curves(scorer)
    total, classifies = scorer.cumulative(), scorer.headline == "accuracy"
    overall = {"forest": total.values.get(scorer.headline, 0.0), **total.baselines}
    figure = Figure(figsize=(10, 5.5), dpi=120, layout="constrained")
    figure.suptitle(printable(title), parse_math=False, fontweight="bold")
    scores, drifts = figure.subplots(2, sharex=True, height_ratios=(5, 1))

    for name, curve in curves.items():
        colour, width = LINES[name]
        label = f"{NAMES[name]}: {format_score(scorer.headline, overall[name])} overall"
        scores.plot(rows, curve, color=colour, linewidth=width, label=label, zorder=2 + width)
    if curves:
        scores.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    scores.set_ylabel(
        f"{NAMES[scorer.headline]} over the last {window:,} rows\n({'higher' if classifies else 'lower'} is better)"
    )
    if classifies:
        scores.yaxis.set_major_formatter(PercentFormatter(1))
        scores.set_ylim(max(scores.get_ylim()[0], -0.01), min(scores.get_ylim()[1], 1.01))
    else:
        scores.set_ylim(bottom=0)
    scores.grid(alpha=0.25)

    last_row = int(rows.max(initial=1))
    if history.drifts:
        drifts.hist(
            list(history.drifts.elements()), DRIFT_BARS, range=(0, max(last_row, *history.drifts)), color=DRIFT_COLOUR
        )
        drifts.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    else:
        drifts.text(
            0.5, 0.5, "No drift was detected", transform=drifts.transAxes, ha="center", va="center", color="#666666"
        )
        drifts.set_yticks([])
    drifts.set(xlabel="Row of the file", ylabel="Drifts", xlim=(0, last_row))
    drifts.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    for axes in (scores, drifts):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)
