"""Rows scored and learned per second on one core, beside River's and MOA's forests, and what a second thread adds.

python -m ops.benchmarks.speed [--river-seconds 10] [STREAM ...]

We start from dicts, as River does; MOA parses an ARFF file in its Java loop. Ours is the median of five passes.
"""

import argparse
import os
import time
from statistics import geometric_mean, median

from ops.benchmarks.peers import moa_rows_per_second, river_pass
from ops.benchmarks.streams import CLASSIFICATION, REGRESSION, Stream, prequential, read_stream
from ops.benchmarks.table import header, row
from streamwood.ensemble import Ensemble, warm_up

PASSES = 5


def against_peers(streams: list[Stream], river_seconds: float) -> None:
    header("stream", "Streamwood", "River", "MOA", "times the faster")
    ratios = []
    for stream in streams:
        ours = len(stream.records) / median(prequential(stream).seconds for _ in range(PASSES))
        river, moa = river_pass(stream, river_seconds).rows_per_second, moa_rows_per_second(stream)
        compared = ["crashes", "left out"]  # River alone would flatter us
        if moa:
            ratios.append(ours / max(river, moa))
            compared = [f"{moa:,.0f}", f"{ratios[-1]:.1f}"]
        row(stream.name, f"{ours:,.0f}", f"{river:,.0f}", *compared)
    if ratios:
        row("geometric mean", "", "", "", f"{geometric_mean(ratios):.1f}")


def second_thread(streams: list[Stream]) -> None:
    header("stream", "2 threads, from dicts", "2 threads, records already read", "same model")
    gains = []
    for stream in streams:
        runs = [[prequential(stream, threads) for threads in (1, 2)] for _ in range(PASSES)]
        from_dicts = median(one.seconds / two.seconds for one, two in runs)
        gains.append((from_dicts, median(_seconds_learning(stream, 1) / _seconds_learning(stream, 2) for _ in runs)))
        same = runs[0][0].model.to_bytes() == runs[0][1].model.to_bytes()
        row(stream.name, *(f"{gain:.2f}" for gain in gains[-1]), "yes" if same else "NO")
    row("geometric mean", *(f"{geometric_mean(column):.2f}" for column in zip(*gains, strict=True)), "")


def _seconds_learning(stream: Stream, threads: int) -> float:
    model = Ensemble(stream.settings())
    model.threads = threads
    batches = list(model.decoder.batches(stream.records))
    began = time.perf_counter()
    for batch in batches:
        model.learn(batch)
    return time.perf_counter() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--river-seconds", type=float, default=10)
    parser.add_argument("streams", nargs="*", default=CLASSIFICATION + REGRESSION)
    options = parser.parse_args()
    streams = [read_stream(name) for name in options.streams]
    warm_up()
    second_thread(streams)
    print()
    if hasattr(os, "sched_setaffinity"):  # before the JVM starts, so that its helper threads share the core too
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    against_peers(streams, options.river_seconds)
