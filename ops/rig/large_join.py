"""A large join in a cluster, and what its workers and its checkpoints cost."""

import re
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from ops.rig.deployment import Deployment
from ops.rig.live import Waits, taught_forest
from ops.rig.process import WorkerProcess, resident_mib, wait_for
from ops.rig.traffic import Sender
from streamwood.events.join import Join
from streamwood.records.columns import Columns
from streamwood_worker.snapshots.join import stored_join
from streamwood_worker.snapshots.manifest import Manifest
from streamwood_worker.snapshots.transfer import import_model

BATCH = 4_000
FILLED_SECONDS = 86_400  # well within the wait
LONGEST_SECONDS = 1800  # for a restore, or between two checkpoints


def import_large_join(model: Deployment, events: int, entities: int) -> None:
    """Its events came in the last day, and name every entity. They have no records, so they could not be learned."""
    forest = taught_forest(model)
    join, draw, start = Join(forest.settings), np.random.default_rng(1), time.time() - FILLED_SECONDS
    for first in range(0, events, BATCH):
        numbers = np.arange(first, min(first + BATCH, events))
        fields = {
            "id": numbers,
            "time": start + numbers * (FILLED_SECONDS / events),
            "customer": numbers % (entities * 9 // 10),
            "terminal": numbers % (entities // 10),
            "amount": draw.lognormal(3, 1, len(numbers)),
        }
        list(join.take(Columns(len(numbers), {name: own.tolist() for name, own in fields.items()}), lambda: False))
    join.store_in(forest)
    del join
    import_model(model.cluster, (), forest, replace=False, train_from=None)


def await_checkpoints(model: Deployment, count: int, owner: "PeakMemory") -> list[tuple[float, float]]:
    """Of the next so many: a moment before it was begun, and when it was seen to be stored.

    A manifest is dated when its child has finished. One that was too quick to be seen was forked just before that.
    """
    spans, since = [], time.time()

    def stored_since() -> Manifest | None:
        return manifest if (manifest := stored_join(model.cluster)) and manifest.written_at > since else None

    while len(spans) < count:
        written = wait_for(stored_since, "a checkpoint", LONGEST_SECONDS, every=1).written_at
        begun = min([written, *(seen for seen in owner.forked if seen > since)]) - 1
        spans.append((begun, since := time.time()))
    return spans


def stall_rows(waits: Waits, spans: list[tuple[float, float]], start: float) -> list[tuple[str, str]]:
    """The waits between checkpoints show what the machine and the broker add by themselves."""
    during = np.logical_or.reduce([(begun <= waits.sent) & (waits.sent < end) for begun, end in spans])
    between, seconds, rows = ~during & (waits.sent > start), waits.predicted - waits.sent, []
    for name, chosen in ((f"during checkpoints ({len(spans)})", during), ("outside them", between)):
        figures = 1000 * np.percentile(seconds[chosen], [50, 99, 100]) if chosen.any() else ()
        rows.append((f"ms to a prediction {name}: median, p99, longest", ", ".join(f"{ms:.0f}" for ms in figures)))
    gaps = np.diff(np.sort(waits.predicted))  # each is counted with the payment that was sent at its start
    longest = (1000 * gaps[chosen[:-1]].max(initial=0) for chosen in (during, between))
    return [*rows, ("the longest gap between predictions, ms: during, outside", "{:.0f}, {:.0f}".format(*longest))]


class PeakMemory(Sender):
    """Of a worker and the processes that it forks, with the pages of mapped files. Linux only."""

    def __init__(self, worker: WorkerProcess) -> None:
        super().__init__(tick_seconds=0.1)
        self._pid, self.mib = worker.process.pid, 0.0
        self.forked: list[float] = []  # the times at which it had a child

    def tick(self) -> None:
        with suppress(OSError):  # one of them has just ended
            self.mib = max(self.mib, resident_mib(self._pid, peak=True))
            children = [path.name for path in Path("/proc").glob("[0-9]*") if _parent(path.name) == self._pid]
            self.forked += [time.time()] * bool(children)
            self.mib = max(self.mib, resident_mib(self._pid) + sum(map(_private_mib, children)))


def _parent(process: str) -> int | None:
    with suppress(OSError):
        return int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[1])
    return None


def _private_mib(process: str) -> float:
    """What it does not share with its parent, such as the pages that either has written since the fork."""
    return sum(map(int, re.findall(r"Private_\w+:\s+(\d+)", Path(f"/proc/{process}/smaps_rollup").read_text()))) / 1024
