"""The demo as it runs: a live panel on a terminal, and a line every second or two anywhere else."""

import json
import time
from collections import deque
from collections.abc import Iterator

from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from streamwood_worker.demo.pipeline import Pipeline, SampleRequest
from streamwood_worker.evaluation.report import NAMES, format_score
from streamwood_worker.terminal import printable, tell

FRAME_SECONDS = 0.25
LINE_SECONDS = 2.0
BARS = "▁▂▃▄▅▆▇█"


def watch(pipeline: Pipeline, ticks: Iterator[None]) -> None:
    """Run `ticks` to their end, showing the pipeline's state on stderr."""
    console = Console(stderr=True)
    if not console.is_interactive or not console.encoding.startswith("utf"):
        for frame in _frames(pipeline, ticks, LINE_SECONDS):
            tell(f"{frame.seconds:3.0f} s  {frame.throughput}  " + ", ".join(map(" ".join, frame.scores)))
        return
    trend: deque[float] = deque(maxlen=100)
    with Live(console=console, auto_refresh=False, transient=True) as live:
        for frame in _frames(pipeline, ticks, FRAME_SECONDS):
            if frame.headline is not None:
                trend.append(frame.headline)
            width = min(console.width - 3, 120)  # with room for the echo of ^C, which would otherwise wrap
            live.update(_panel(pipeline, frame, list(trend), width), refresh=True)


def sample_line(sample: SampleRequest) -> str:
    """What was predicted, how surely, and what was true."""
    answer = sample.answer
    if answer["status"] != "ok":
        return printable(f"error: {answer['error']['message']}")
    if interval := answer.get("interval"):
        low, value, high = (
            format_score("value", each) for each in (interval["low"], answer["prediction"], interval["high"])
        )
        said = f"{value} ({low} to {high})"
    else:
        said = f"{_shown(answer['prediction'])} ({min(max(answer['probabilities'].values()), 0.99):.0%} sure)"
    return printable(said if sample.truth is None else f"{said}, truly {_shown(sample.truth)}")


def request_text(sample: SampleRequest) -> str:
    return printable("  " + json.dumps(sample.request, ensure_ascii=False)[:300])


class Screen:
    """The pipeline's state at one moment."""

    def __init__(self, pipeline: Pipeline, seconds: float, earlier: "Screen | None") -> None:
        score, recent = pipeline.headline, pipeline.scorer.recent()
        self.seconds = seconds
        self.learned: int = pipeline.total("records_learned_total")
        rate = (self.learned - earlier.learned) / (seconds - earlier.seconds) if earlier else self.learned / seconds
        drifts = pipeline.total("drifts_total")
        self.throughput = f"{self.learned:,} learned ({rate:,.0f}/s), {drifts:,} drifts, {pipeline.answered:,} answers"
        self.headline = recent.values.get(score)
        self.scores = [(NAMES[score], format_score(score, self.headline))]
        if score == pipeline.scorer.headline:  # the baselines are given for no other
            self.scores += [(NAMES[name].lower(), format_score(score, each)) for name, each in recent.baselines.items()]


def _frames(pipeline: Pipeline, ticks: Iterator[None], every: float) -> Iterator[Screen]:
    started = time.monotonic()
    frames: deque[Screen] = deque(maxlen=max(1, round(LINE_SECONDS / every)))  # throughput is taken across these
    due = every
    for _ in ticks:
        if (seconds := time.monotonic() - started) >= due:
            frames.append(Screen(pipeline, seconds, frames[0] if frames else None))
            due = (seconds // every + 1) * every
            yield frames[-1]


def _panel(pipeline: Pipeline, frame: Screen, trend: list[float], width: int) -> Panel:
    scores = Table.grid(padding=(0, 1))
    (name, value), *baselines = frame.scores
    scores.add_row(Text(name, "bold"), Text(value, "bold", justify="right"))
    for name, value in baselines:
        scores.add_row(Text(name, "dim"), Text(value, "dim", justify="right"))
    answers = [
        Text.assemble(sample_line(sample).ljust(32), (request_text(sample), "dim"), no_wrap=True, overflow="ellipsis")
        for sample in pipeline.samples
    ]
    parts = Group(
        Text(frame.throughput),
        Text(f"\n{pipeline.caption}", "cyan"),
        scores,
        _trend(trend[-max(1, width - 28) :], pipeline.headline),
        Text(f"\nAnswers on {pipeline.settings.topic('predictions')}", "cyan"),
        *(answers or [Text("Waiting for the first published model", "dim")]),
    )
    title = Text(printable(f"Streamwood: predicting {pipeline.settings.target}"))
    return Panel(parts, width=width, title=title, subtitle=f"{frame.seconds:.0f} s; Ctrl-C ends it")


def _trend(values: list[float], score: str) -> Text:
    if not values:
        return Text()
    low, high = min(values), max(values)
    bars = "".join(BARS[round((value - low) / (high - low or 1) * (len(BARS) - 1))] for value in values)
    span = f" {format_score(score, low)} to {format_score(score, high)}"
    return Text.assemble((bars, "green"), (span, "dim"), no_wrap=True)


def _shown(label: object) -> str:
    return label[:30] if isinstance(label, str) else json.dumps(label)[:30]
