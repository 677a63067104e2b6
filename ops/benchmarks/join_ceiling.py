"""A join at production size, in one process, without a forest or Kafka: its memory, its disk and an event's cost.

    python -m ops.benchmarks.join_ceiling [--events 100000000] [--entities 5000000] [--labelled 0.01]

A thousand events come in each second of their own time, with two entities each, and all of them wait. Labels are for
events drawn evenly from all so far. Segments are cut, and snapshots forked, as in a worker. Files stand in for Kafka.
"""

import argparse
import pickle
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np

from ops.benchmarks.table import print_table
from ops.rig.process import resident_mib
from streamwood.events import cache
from streamwood.events.freezing import Freezing, freeze
from streamwood.events.join import Join, warm_up_join
from streamwood.records.columns import Columns
from streamwood.settings import ModelSettings
from streamwood_worker.demo.payments import SETTINGS, START

BATCH, RATE = 1_000, 1_000
WINDOW = 500_000  # events over which the cost is taken, from a million on and at the end
SNAPSHOTS = 10
CUT_AT = 10_000  # changed rows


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


def serve(join: Join, stream: Stream, log: IO[bytes]) -> tuple[float, float, float]:
    """One batch. The seconds of this thread's CPU, of all threads', and of the wall's for a cut."""
    events, labels = stream.next_batch()
    thread, process = time.thread_time(), time.process_time()
    join.add_labels(labels)
    list(join.take(events, lambda: False))
    join.release(len(join.outcomes))
    cutting = time.perf_counter()
    segment = join.cut(CUT_AT)
    spent = time.thread_time() - thread, time.process_time() - process, time.perf_counter() - cutting
    if segment:
        pickle.dump(segment, log)
    return spent


def segments_in(log: IO[bytes]) -> Iterator[bytes]:
    log.seek(0)
    while True:
        yield pickle.load(log)


class Peak(threading.Thread):
    """Of this process's resident memory, and what its forked children do not share with it."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.mib = 0.0

    def run(self) -> None:
        while True:
            with suppress(OSError):
                children = Path(f"/proc/self/task/{threading.main_thread().native_id}/children").read_text().split()
                lines = (
                    line for child in children for line in Path(f"/proc/{child}/smaps_rollup").read_text().splitlines()
                )
                own = sum(int(line.split()[1]) for line in lines if line.startswith("Private_")) / 1024
                self.mib = max(self.mib, resident_mib("self") + own)
            time.sleep(0.1)


def disk_bytes(folder: Path) -> int:
    """The mapped file has no name, so it is found among the open ones."""
    found = {}
    for path in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if path.readlink().is_relative_to(folder):
                found[path.stat().st_ino] = path.stat().st_blocks * 512
    return sum(found.values())


def snapshot(join: Join, log: IO[bytes], folder: Path) -> tuple[Freezing, float]:
    started = time.perf_counter()
    while segment := join.cut():
        pickle.dump(segment, log)
    (path := folder / "snapshot").unlink(missing_ok=True)
    return freeze(join.write, path.open("w+b")), time.perf_counter() - started


def measure(events: int, stream: Stream, folder: Path) -> list[tuple[str, str]]:
    cache.use_folder(str(folder / "cache"))
    warm_up_join()
    (peak := Peak()).start()
    join, log = Join(ModelSettings.parse(SETTINGS | {"label_wait": "30d"})), (folder / "segments").open("w+b")
    costs, pauses, frozen = [], [], None
    for batch in range(1, events // BATCH + 1):
        costs.append(serve(join, stream, log))
        # Midway between the windows' places, so that neither pays for a snapshot.
        if batch % (every := events // BATCH // SNAPSHOTS) == every // 2 or batch == events // BATCH:
            if frozen:
                frozen.result()
                frozen.close()
            frozen, pause = snapshot(join, log, folder)
            pauses.append(pause)
            print(
                f"{stream.sent:,} events: {1e6 * np.mean(costs[-every:], 0)[0] / BATCH:.1f} µs each, {resident_mib('self'):,.0f} MiB",
                flush=True,
            )
    assert frozen
    file, counts, held, disk, logged = (
        frozen.result(),
        join.counts(),
        resident_mib("self"),
        disk_bytes(folder / "cache"),
        log.tell(),
    )
    settings, started = join.settings, time.perf_counter()
    join.close()
    del join
    join = Join.read(file, settings, segments_in(log))
    restored = time.perf_counter() - started
    assert join.counts().waiting == counts.waiting
    log.seek(logged)
    after = [serve(join, stream, log) for _ in range(WINDOW // BATCH)]
    assert join.counts().labels["matched"] > counts.labels["matched"] and not join.counts().labels_unclaimed
    spent, window = np.array(costs), WINDOW // BATCH
    early, late = (1e6 * own.mean(0) / BATCH for own in (spent[10**6 // BATCH :][:window], spent[-window:]))
    return [
        ("events waiting, and entities", f"{counts.waiting:,}, {counts.entities:,}"),
        ("resident at the end, MiB", f"{held:,.0f}"),
        ("of that, the entities", f"{counts.entity_bytes / 2**20:,.0f}"),
        ("the peak, with snapshots and a restore, MiB", f"{max(peak.mib, resident_mib('self', peak=True)):,.0f}"),
        ("the cache folder, bytes an event", f"{disk / events:.0f}"),
        ("segments, bytes an event", f"{logged / events:.0f}"),
        ("a snapshot, MiB", f"{(folder / 'snapshot').stat().st_size / 2**20:,.0f}"),
        ("CPU of the join's thread, µs an event: at a million, at the end", f"{early[0]:.1f}, {late[0]:.1f}"),
        ("their ratio", f"{late[0] / early[0]:.2f}"),
        ("the same with RocksDB's threads", f"{early[1]:.1f}, {late[1]:.1f}"),
        ("the join's thread just after the restore", f"{1e6 * np.mean(after, 0)[0] / BATCH:.1f}"),
        (f"CPU for {BATCH:,} events, ms: median, p99.9, most", _spread(spent[:, 0], (50, 99.9, 100))),
        ("a cut, ms: p99.9, most", _spread(spent[:, 2], (99.9, 100))),
        ("the pause for a snapshot, ms: median, most", _spread(np.array(pauses), (50, 100))),
        ("a restore, s", f"{restored:.0f}"),
    ]


def _spread(seconds: np.ndarray, percentiles: tuple[float, ...]) -> str:
    return ", ".join(f"{each:.1f}" for each in np.percentile(1e3 * seconds, percentiles))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=100_000_000)
    parser.add_argument("--entities", type=int, default=5_000_000)
    parser.add_argument("--labelled", type=float, default=0.01, help="labels for each event")
    options = parser.parse_args()
    if options.events < 10**6 + WINDOW:
        parser.error(f"Give at least {10**6 + WINDOW} events.")
    cache.folder().mkdir(0o700, parents=True, exist_ok=True)
    if shutil.disk_usage(cache.folder()).free < (needed := 350 * options.events):
        parser.error(f"This needs {needed / 2**30:.0f} GiB in {cache.folder()}. Name another in STREAMWOOD_CACHE_DIR.")
    with TemporaryDirectory(dir=cache.folder()) as folder:
        table = measure(options.events, Stream(options.entities, options.labelled), Path(folder).resolve())
    print_table(("", ""), table)


if __name__ == "__main__":
    main()
