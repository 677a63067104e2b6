"""What surrounds the model in `evaluate`: reading a CSV, scoring, and the memory of a file ten times as long.

python -m ops.benchmarks.files [--rows 100000]

The limit for reading is Python's csv module cutting the same file into text cells, which converts nothing.
"""

import argparse
import csv
import gzip
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import duckdb

from ops.benchmarks.streams import DATA, read_stream
from ops.benchmarks.table import print_table
from streamwood.ensemble import Ensemble
from streamwood.records.batch import Batch
from streamwood.scoring.scorer import Scorer
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.files.source import DataSource

# The command reports its own peak, since the one that its parent is told starts from the parent's size.
WITH_PEAK = """
import atexit
from streamwood_worker.cli.app import main
atexit.register(lambda: print(open("/proc/self/status").read()))
main()
"""


def cpu_seconds(work: Callable[[], Iterable[object]]) -> float:
    """The best of three runs of `work` to its end."""
    times = []
    for _ in range(3):
        started = time.process_time()
        for _ in work():
            pass
        times.append(time.process_time() - started)
    return min(times)


def costs(name: str) -> list[str]:
    stream, path = read_stream(name), DATA / f"{name}.csv.gz"
    settings = stream.settings()

    def cells() -> Iterable[object]:
        with gzip.open(path, "rt", newline="") as text:
            yield from csv.reader(text)

    def batches() -> Iterable[Batch]:
        for records in DataSource(path, Dialect()).batches():
            yield from forest.decoder.batches(records)

    forest = Ensemble(settings)
    outcomes = [forest.learn(batch).outcomes for batch in batches()]
    bare, ours, scoring = map(cpu_seconds, (cells, batches, partial(map, Scorer(settings).add, outcomes)))
    per_row = (f"{seconds / len(stream.records) * 1e6:.2f}" for seconds in (ours, scoring))
    return [name, f"{ours / bare:.1f}", *per_row]


def peak_mib(folder: Path, suffix: str, rows: int) -> float:
    path = folder / f"{rows}.{suffix}"
    table = f"SELECT random() a, random() b, 'c' || (range % 9) c FROM range({rows})"
    duckdb.sql(f"COPY (SELECT *, a > b y FROM ({table})) TO '{path}'")
    command = [sys.executable, "-c", WITH_PEAK, "evaluate", str(path), "--target=y", "--model-memory-mb=1"]
    status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    rows = parser.parse_args().rows

    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("csv.gz", "jsonl", "parquet"):
            short, long = (peak_mib(Path(folder), suffix, count) for count in (rows, 10 * rows))
            peaks.append([suffix, f"{short:.0f}", f"{long:.0f}", f"{long / short:.2f}"])
    print_table(["evaluate on", f"peak MiB, {rows:,} rows", f"{10 * rows:,} rows", "ratio"], peaks)
    print()
    header = ["stream", "file to matrix / bare csv", "file to matrix, µs a row", "scoring, µs a row"]
    print_table(header, [costs(name) for name in ("elec", "adult", "letter", "gas_prefix", "california")])


if __name__ == "__main__":
    main()
