"""Play the scenario on the local stack, and plot what Prometheus recorded of the classifier."""

import argparse
import tempfile
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ops.stack.local import local_stack
from ops.stack.producer import SHIFT_FACTOR, SHIFTED_FIELD
from ops.stack.running import Stack
from ops.stack.scenario import ACCURACY, Timeline, play

LINGER_SECONDS = 25
MODEL = 'model="review"'
BLUE, LIGHT_BLUE, ORANGE, PURPLE, GREY = "#1f62a8", "#8fbbe3", "#d9730d", "#7b4fa3", "#8a8a8a"


def draw(stack: Stack, times: Timeline) -> Figure:
    def plot(axes: Axes, query: str, label: str | None, color: str, width: float = 1.5, style: str = "-") -> None:
        for number, (_, values) in enumerate(stack.history(query, times.start, times.end)):
            seconds = [at - times.start for at in values]
            name = None if number else label
            axes.plot(seconds, list(values.values()), style, label=name, color=color, linewidth=width)

    figure = Figure(figsize=(9, 6), dpi=130, layout="constrained")
    quality, drifts, shifts = figure.subplots(3, sharex=True, height_ratios=(2.2, 1, 1.3))

    plot(quality, f'avg(streamwood_accuracy{{{MODEL}, view="shard"}})', "shards, as they learn", LIGHT_BLUE)
    plot(quality, ACCURACY, "served model", BLUE, width=2.2)
    baseline = f'streamwood_baseline_accuracy{{{MODEL}, view="served", baseline="majority"}}'
    plot(quality, baseline, "always the majority class", GREY, style="--")
    quality.set_title("Accuracy over the latest 1,000 records", loc="left", fontsize=10)
    quality.set_ylim(top=1)
    quality.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))

    plot(drifts, f"sum(streamwood_drifts_total{{{MODEL}}})", None, ORANGE, width=2.2)
    for _, firing in stack.history(f'ALERTS{{{MODEL}, alertname="StreamwoodDriftBurst"}}', times.start, times.end):
        span = min(firing) - times.start, max(firing) - times.start
        drifts.axvspan(*span, color=ORANGE, alpha=0.1, linewidth=0, label="drift alert firing")
    drifts.set_title("Drifts found by the forest's members", loc="left", fontsize=10)
    drifts.yaxis.set_major_locator(MaxNLocator(4, integer=True))

    requests = f'{MODEL}, source="requests"'
    plot(shifts, f'streamwood_field_shift{{{requests}, field="{SHIFTED_FIELD}"}}', SHIFTED_FIELD, PURPLE, width=2.2)
    plot(shifts, f'streamwood_field_shift{{{requests}, field!="{SHIFTED_FIELD}"}}', "the other fields", GREY, width=1)
    shifts.set_title("Shift in the requests' fields (needs no labels)", loc="left", fontsize=10)
    shifts.set_xlabel("seconds (a generated stream; Prometheus data, drawn with matplotlib)")
    shifts.set_xlim(0, times.end - times.start)

    events = {times.flip: (quality, "the concept flips"), times.shift: (shifts, f"amounts rise {SHIFT_FACTOR}-fold")}
    for at, (axes, text) in events.items():
        place = (at - times.start, 0.62)
        axes.annotate(text, place, (-5, 0), ("data", "axes fraction"), "offset points", ha="right", style="italic")
    for axes, corner in ((quality, "center right"), (drifts, "upper left"), (shifts, "upper left")):
        for at in events:
            axes.axvline(at - times.start, color="black", linewidth=0.8, linestyle=":")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc=corner, frameon=False, fontsize=9)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ops.stack.picture", description=__doc__)
    parser.add_argument("picture", type=Path)
    picture = parser.parse_args().picture
    with tempfile.TemporaryDirectory() as folder, local_stack(Path(folder)) as stack:
        draw(stack, play(stack, LINGER_SECONDS)).savefig(picture, metadata={"Software": None})


if __name__ == "__main__":
    main()
