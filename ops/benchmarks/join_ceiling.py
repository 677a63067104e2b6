"""A join at production size, in one process, without a forest or Kafka: its memory, its disk and an event's cost.

    python -m ops.benchmarks.join_ceiling [--events 100000000] [--entities 5000000] [--labelled 0.01]

A thousand events come in each second of their own time, with two entities each, and all of them wait. Labels are for
events drawn evenly from all so far. Segments are cut, and snapshots forked, as in a worker. Files stand in for Kafka.

The peak is all that is resident, the mapped file's pages too, plus page tables, plus the pages that a forked child
no longer shares with its parent. The system's cache of files is left out: it is given back when memory is wanted.
Where the cache folder fits in it, no label waits for the disk.
"""

import argparse
import gc
import os
import pickle
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np

from ops.benchmarks.table import print_table
from ops.rig.process import resident_mib
from streamwood.events import cache
from streamwood.events.freezing import Freezing, freeze
from streamwood.events.join import Join
from streamwood.events.warm_up import warm_up_join
from streamwood.records.columns import Columns
from streamwood.settings import ModelSettings
from streamwood_worker.demo.payments import SETTINGS, START
from streamwood_worker.roles.joiner.replica.owner import SEGMENT_ENTRIES

BATCH, RATE = 1_000, 1_000
SMALL = 1_000_000  # events in the join that the large one is compared with
WINDOW = 500_000  # further events, over which their costs are taken
TURN = 25  # batches
SNAPSHOTS = 10
CPU, WALL, CUT_CPU, CUT_WALL = range(4)  # a batch's times include its cut's


class Stream:
    def __init__(self, entities: int, labelled: float) -> None:
        self._entities, self._labels, self._draw = entities, round(labelled * BATCH), np.random.default_rng(1)
        self.sent = 0

    def next_batch(self) -> tuple[Columns, Columns]:
        numbers, draw = np.arange(self.sent, self.sent + BATCH), self._draw
        events = {
            "id": numbers,
            "time": START + numbers / RATE,
            "customer": draw.integers(self._entities * 9 // 10, size=BATCH),
            "terminal": draw.integers(self._entities // 10, size=BATCH),
            "amount": draw.lognormal(3, 1, BATCH),
        }
        labels = {
            "id": draw.integers(self.sent + 1, size=self._labels),
            "time": np.linspace(events["time"][0], events["time"][-1], self._labels),
            "fraud": np.ones(self._labels, np.bool_),
        }
        self.sent += BATCH
        return _columns(events), _columns(labels)


def _columns(fields: dict[str, np.ndarray]) -> Columns:
    return Columns(len(fields["id"]), {name: values.tolist() for name, values in fields.items()})


class Driven:
    """A join, its stream, and the file of its segments."""

    def __init__(self, stream: Stream, log: IO[bytes]) -> None:
        self.stream, self.log = stream, log
        self.join = Join(ModelSettings.parse(SETTINGS | {"label_wait": "30d"}))

    def serve(self, batches: int) -> np.ndarray:
        """Seconds, as [batches, 4]: see CPU, WALL, CUT_CPU and CUT_WALL."""
        spent, join = np.empty((batches, 4)), self.join
        for own in spent:
            (events, labels), started = self.stream.next_batch(), _clocks()
            join.add_labels(labels)
            list(join.take(events, lambda: False))
            join.release(len(join.outcomes))
            cutting, segment = _clocks(), join.cut(SEGMENT_ENTRIES)
            own[:2], own[2:] = _clocks() - started, _clocks() - cutting
            if segment:
                pickle.dump(segment, self.log)
        return spent

    def snapshot(self, path: Path) -> tuple[Freezing, np.ndarray]:
        path.unlink(missing_ok=True)
        file, started = path.open("w+b"), _clocks()
        segments, freezing = list(iter(self.join.cut, None)), freeze(self.join.write, file)
        pause = _clocks() - started
        for segment in segments:
            pickle.dump(segment, self.log)
        return freezing, pause

    def restore(self, file: IO[bytes]) -> None:
        settings, logged = self.join.settings, self.log.tell()
        self.join.close()
        del self.join
        gc.collect()
        self.log.seek(0)
        self.join = Join.read(file, settings, iter(lambda: pickle.load(self.log), None))
        self.log.seek(logged)


def _clocks() -> np.ndarray:
    return np.array([time.thread_time(), time.perf_counter()])


def beside_a_small_join(large: Driven, entities: int, labelled: float) -> tuple[np.ndarray, np.ndarray]:
    """Each one's seconds. They take turns, so a busy machine slows both. The small one has a process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn"), _begin_small, (cache.folder(), entities, labelled)) as other:
        other.submit(_serve_small, SMALL // BATCH).result()
        turns = [(other.submit(_serve_small, TURN).result(), large.serve(TURN)) for _ in range(WINDOW // BATCH // TURN)]
    return np.concatenate([own for own, _ in turns]), np.concatenate([own for _, own in turns])


_small: Driven


def _begin_small(folder: Path, entities: int, labelled: float) -> None:
    global _small
    cache.use_folder(str(folder))
    warm_up_join()
    _small = Driven(Stream(entities, labelled), cache.unnamed_file())


def _serve_small(batches: int) -> np.ndarray:
    return _small.serve(batches)


class Peak(threading.Thread):
    """Of this process's resident pages and page tables, with those that its forked child does not share."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.mib = self.child_mib = self.cpu_seconds = 0.0

    def run(self) -> None:
        ours, command = Path("/proc/self"), Path("/proc/self/cmdline").read_bytes()
        while True:
            with suppress(OSError):
                children = [Path("/proc", each) for each in (ours / f"task/{os.getpid()}/children").read_text().split()]
                forked = (each for each in children if (each / "cmdline").read_bytes() == command)
                own = sum(_mib(each / "smaps_rollup", "Private_") + _mib(each / "status", "VmPTE") for each in forked)
                self.mib = max(self.mib, _mib(ours / "status", "VmRSS", "VmPTE") + own)
                self.child_mib, self.cpu_seconds = max(self.child_mib, own), time.thread_time()
            time.sleep(0.1)


def _mib(path: Path, *names: str) -> float:
    return sum(int(line.split()[1]) for line in path.read_text().splitlines() if line.startswith(names)) / 1024


def disk_bytes(folder: Path) -> int:
    """The mapped file has no name, so it is found among the open ones."""
    found = {}
    for path in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if path.readlink().is_relative_to(folder):
                found[path.stat().st_ino] = path.stat().st_blocks * 512
    return sum(found.values())


def fill(driven: Driven, events: int, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The seconds of each batch, and of each pause. Each snapshot is written while the next events come."""
    spent, pauses = [], []
    for part in np.array_split(np.arange(events // BATCH), SNAPSHOTS):
        spent.append(driven.serve(len(part) // 2))
        freezing, pause = driven.snapshot(path)
        with closing(freezing):
            spent.append(driven.serve(len(part) - len(part) // 2))
            freezing.result()
        pauses.append(pause)
        each, mib = _microseconds(np.concatenate(spent[-2:]))[CPU], resident_mib("self")
        print(f"{driven.stream.sent:,} events: {each:.1f} µs each, {mib:,.0f} MiB", flush=True)
    return np.concatenate(spent), np.array(pauses)


def measure(events: int, entities: int, labelled: float, folder: Path) -> Iterator[tuple[str, str]]:
    cache.use_folder(str(folder / "cache"))
    warm_up_join()
    (peak := Peak()).start()
    idle, driven = resident_mib("self"), Driven(Stream(entities, labelled), (folder / "segments").open("w+b"))
    others = time.process_time() - time.thread_time()
    spent, pauses = fill(driven, events, folder / "snapshot")
    others = time.process_time() - time.thread_time() - peak.cpu_seconds - others
    small, large = map(_microseconds, beside_a_small_join(driven, entities, labelled))
    counts, held, status = driven.join.counts(), resident_mib("self"), Path("/proc/self/status")
    yield "events waiting, and entities", f"{counts.waiting:,}; {counts.entities:,}"
    yield "resident, MiB: before the first event, and after the last", f"{idle:,.0f}; {held:,.0f}"
    yield "of that, the entities", f"{counts.entity_bytes / 2**20:,.0f}"
    yield "of that, pages of mapped files, libraries included", f"{_mib(status, 'RssFile'):,.0f}"
    yield "the cache folder, bytes an event", f"{disk_bytes(folder / 'cache') / counts.waiting:.0f}"
    yield "segments, bytes an event", f"{driven.log.tell() / counts.waiting:.0f}"
    for name, clock in (("the join's thread's CPU", CPU), ("wall time", WALL)):
        yield f"{name}, µs an event: at a million, and at the end", f"{small[clock]:.1f}; {large[clock]:.1f}"
        yield "their ratio", f"**{large[clock] / small[clock]:.2f}**"
        yield f"ms for {BATCH:,} events: median, p99.9, most", _spread(spent[:, clock], (50, 99.9, 100))
        yield "the slowest came after so many events", f"{BATCH * spent[:, clock].argmax():,}"
        yield "ms for a cut: p99.9, most", _spread(spent[:, CUT_CPU + clock], (99.9, 100))
        yield "ms of pause for a snapshot: median, most", _spread(pauses[:, clock], (50, 100))
    yield "RocksDB's threads, µs an event over the whole run", f"{1e6 * others / events:.1f}"

    with closing(driven.snapshot(folder / "snapshot")[0]) as freezing:
        file, started = freezing.result(), _clocks()
        driven.restore(file)
    each = (_clocks() - started) * 1e6 / counts.waiting
    assert driven.join.counts().waiting == counts.waiting
    after, later = _microseconds(driven.serve(WINDOW // BATCH)), driven.join.counts()
    assert later.labels["matched"] > counts.labels["matched"] and not later.labels_unclaimed
    yield "a snapshot, MiB", f"{(folder / 'snapshot').stat().st_size / 2**20:,.0f}"
    yield "a restore, s for a million events: CPU, wall", f"{each[CPU]:.2f}; {each[WALL]:.2f}"
    yield "CPU just after it, µs an event", f"{after[CPU]:.1f}"
    yield "the most that a forked child added, MiB", f"{peak.child_mib:,.0f}"
    yield "the peak, with snapshots and a restore, MiB", f"**{max(peak.mib, resident_mib('self', peak=True)):,.0f}**"


def _microseconds(spent: np.ndarray) -> np.ndarray:
    each: np.ndarray = 1e6 * spent.mean(0) / BATCH
    return each


def _spread(seconds: np.ndarray, percentiles: tuple[float, ...]) -> str:
    return "; ".join(f"{each:.1f}" for each in np.percentile(1e3 * seconds, percentiles))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=100_000_000)
    parser.add_argument("--entities", type=int, default=5_000_000)
    parser.add_argument("--labelled", type=float, default=0.01, help="labels for each event")
    options = parser.parse_args()
    if options.events < SMALL:
        parser.error(f"Give at least {SMALL} events.")
    if cache.free_bytes() < (needed := 350 * options.events):
        parser.error(f"This needs {needed / 2**30:.0f} GiB in {cache.folder()}. Name another in STREAMWOOD_CACHE_DIR.")
    with TemporaryDirectory(dir=cache.folder()) as folder:
        rows = measure(options.events, options.entities, options.labelled, Path(folder).resolve())
        print_table(("", ""), chain([next(rows)], rows))  # the progress comes before the table


if __name__ == "__main__":
    main()
