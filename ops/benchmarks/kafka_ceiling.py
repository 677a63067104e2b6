"""A large join through a real broker and a real worker: its memory, its checkpoints, its restore and its storage.

    python -m ops.benchmarks.kafka_ceiling [--events 20000000] [--entities 5000000] [--checkpoints 1]

One worker with every role and default settings predicts and joins a backlog of payments, whose times fill a wait of
30 days. It is stopped and started again. Once it has restored them, it gets 1,000 live payments a second until it has
stored a checkpoint. Small batches take more room than full ones, so storage is given for both. Linux only.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import numpy as np

from ops.benchmarks.table import header, row
from ops.broker.java import JavaBroker
from ops.rig.deployment import Deployment
from ops.rig.large_join import LONGEST_SECONDS, PeakMemory, await_checkpoints, stall_rows
from ops.rig.live import FRAUD_SHARE, LiveTraffic, create_topics, taught_forest
from ops.rig.process import WorkerProcess, open_bytes, resident_mib, wait_for
from streamwood.events import cache
from streamwood_worker.demo.payments import DAY, SETTINGS
from streamwood_worker.kernels import load_kernels
from streamwood_worker.snapshots.join import JoinNotes, stored_join
from streamwood_worker.snapshots.journal import SEGMENTS, parts_of
from streamwood_worker.snapshots.transfer import import_model

WAIT_DAYS = 30
SPARE_SECONDS = 2 * 3600  # of the wait, so that enough events still wait when the run ends
SETTLED = 20_000  # further events, whose wait is over
BATCH = 10_000
MOST_AHEAD = 500_000  # events that are sent and not yet predicted
PER_SECOND = 1_000
SETTLING_SECONDS = 5
DISK_BYTES_AN_EVENT = 1_500
EVENT = b'{"id":"p%d","customer":%d,"terminal":%d,"amount":%.2f,"time":%.3f}'
LABEL = b'{"id":"p%d","time":%.3f,"fraud":true}'
TOPICS = ("requests", "predictions", "waiting", "journal")

Rows = Iterator[tuple[str, str]]


def send_backlog(model: Deployment, worker: WorkerProcess, events: int, entities: int) -> int:
    """They name every entity. Each label is for any event that still waits. Returns how many were predicted."""
    step, draw = (WAIT_DAYS * DAY - SPARE_SECONDS) / events, np.random.default_rng(1)
    total = round(WAIT_DAYS * DAY / step) + SETTLED
    start, partitions = time.time() - total * step, model.cluster.existing(model.names.requests).partitions
    customers, terminals = draw.permutation(entities * 9 // 10), draw.permutation(entities // 10)

    def await_predictions(count: int) -> None:
        worker.until(lambda: model.cluster.offsets(model.names.predictions, "latest")[0] >= count, "it had predicted")

    for first in range(0, total, BATCH):
        numbers = np.arange(first, min(first + BATCH, total))
        times, labelled = start + numbers * step, draw.random(len(numbers)) < FRAUD_SHARE
        frauds = draw.integers(np.maximum(numbers[labelled] - events, 0), numbers[labelled] + 1)
        model.send("labels", [LABEL % each for each in zip(frauds, times[labelled] + step / 2, strict=True)])
        keys = customers[numbers % len(customers)], terminals[numbers % len(terminals)]
        fields = (each.tolist() for each in (numbers, *keys, draw.lognormal(3, 1, len(numbers)), times))
        for number, event in enumerate(zip(*fields, strict=True)):
            model.producer.produce(model.names.requests, EVENT % event, partition=number % partitions)
        model.producer.flush()
        if first % (10 * BATCH) == 0:
            await_predictions(first - MOST_AHEAD)
    for count in range(max(total - MOST_AHEAD, 0), total + BATCH, BATCH):
        await_predictions(min(count, total))
    return total


def stored_bytes(model: Deployment, broker: JavaBroker, kind: str) -> int:
    """On the broker's disk, without its indexes."""
    return sum(path.stat().st_size for path in broker.storage.glob(f"{model.settings.topic(kind)}-*/*.log"))


def segment_bytes(model: Deployment, broker: JavaBroker, end: int) -> int:
    """Of the journal, only these are kept while their events wait. They are copied, to be weighed as compressed."""
    producer, before = model.cluster.producer({}), stored_bytes(model, broker, "errors")
    for message in takewhile(lambda each: (each.offset() or 0) < end, model.read("journal")):
        if (parts := parts_of(message.key())) and parts[1] == SEGMENTS:
            producer.produce(model.names.errors, message.value(), message.key())
            producer.flush()
    return stored_bytes(model, broker, "errors") - before


def measure(model: Deployment, broker: JavaBroker, folder: Path, events: int, entities: int, checkpoints: int) -> Rows:
    create_topics(model)
    import_model(model.cluster, (), taught_forest(model), replace=False, train_from=None)
    environment = {"STREAMWOOD_CACHE_DIR": str(folder)}
    with PeakMemory(worker := model.start(environment=environment).ready()) as filling:
        started = time.monotonic()
        total = send_backlog(model, worker, events, entities)
        yield "events predicted and joined a second", f"{total / (time.monotonic() - started):,.0f}"
        yield "resident then, MiB", f"{resident_mib(worker.process.pid):,.0f}"
        cached, started = open_bytes(worker.process.pid, folder), time.monotonic()
        worker.process.terminate()
        if worker.process.wait(LONGEST_SECONDS):
            raise RuntimeError(f"The worker failed:\n{worker.log}")
    yield "from SIGTERM to the worker's end, s", f"{time.monotonic() - started:.1f}"
    yield "the peak until then, with forked children, MiB", f"{filling.mib:,.0f}"
    snapshot = stored_join(model.cluster)
    if snapshot is None or snapshot.records_learned != total or JoinNotes.of(snapshot).waiting < events * 0.97:
        raise RuntimeError(f"{total} events were sent, but the last snapshot is {snapshot}.")
    before = {kind: stored_bytes(model, broker, kind) for kind in TOPICS}
    journal_end = model.cluster.offsets(model.names.journal, "latest")[0]

    started = time.monotonic()
    with PeakMemory(worker := model.start(environment=environment)) as restoring:
        wait_for(lambda: "events joined, in " in worker.log or not worker.running, "the restore", LONGEST_SECONDS)
        with LiveTraffic(model, PER_SECOND, entities) as traffic:  # at once, for an idle worker stores a checkpoint
            worker.ready()
            yield "from a new start until it is ready, s", f"{time.monotonic() - started:.1f}"
            time.sleep(SETTLING_SECONDS)
            calm, spans = time.time(), await_checkpoints(model, checkpoints, restoring)
        waits = traffic.waits()
    yield "the peak with the restore and checkpoints, MiB", f"{restoring.mib:,.0f}"
    waiting, held = (worker.metric(f"streamwood_{name}")[0] for name in ("events_waiting", "entities"))
    yield "events waiting, and entities", f"{waiting:,.0f}, {held:,.0f}"
    yield from stall_rows(waits, spans, calm)

    restored = open_bytes(worker.process.pid, folder)
    yield "the cache folder, bytes an event: filled, restored", f"{cached / total:.0f}, {restored / total:.0f}"
    live = {kind: (stored_bytes(model, broker, kind) - before[kind]) / len(waits.sent) for kind in TOPICS}
    for kind in TOPICS:
        yield f"M.{kind}, bytes an event: backlog, live", f"{before[kind] / total:.0f}, {live[kind]:.0f}"
    yield "of the backlog's, the segments", f"{segment_bytes(model, broker, journal_end) / total:.0f}"
    taught = sum(1 for _ in model.read("train"))
    yield "M.train, bytes a settled event", f"{stored_bytes(model, broker, 'train') / taught:.0f}"
    yield "a snapshot in M.join: MiB, bytes an entity", f"{snapshot.size / 2**20:,.0f}, {snapshot.size / held:.0f}"
    yield "M.join as it stands, MiB", f"{stored_bytes(model, broker, 'join') / 2**20:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=20_000_000, help="that wait")
    parser.add_argument("--entities", type=int, help="by default a quarter as many")
    parser.add_argument("--checkpoints", type=int, default=1, help="on the live stream. Large ones are minutes apart")
    parser.add_argument("--logs", type=Path, help="a folder in which to keep the worker's logs")
    parser.add_argument("--broker-in", type=Path, help="a folder on another disk than the cache's, or in memory")
    options = parser.parse_args()
    cache.folder().mkdir(0o700, parents=True, exist_ok=True)
    if shutil.disk_usage(cache.folder()).free < (needed := DISK_BYTES_AN_EVENT * options.events):
        parser.error(f"This needs {needed / 2**30:.0f} GiB in {cache.folder()}. Name another in STREAMWOOD_CACHE_DIR.")
    load_kernels(joins=True)
    with (
        tempfile.TemporaryDirectory(dir=cache.folder()) as temporary,
        tempfile.TemporaryDirectory(dir=options.broker_in or temporary) as storage,
        JavaBroker(Path(storage).resolve()) as broker,
    ):
        (folder := options.logs or Path(temporary)).mkdir(exist_ok=True)
        with Deployment(broker.address, folder, **SETTINGS | {"label_wait": f"{WAIT_DAYS}d"}) as model:
            header("", "")
            entities, cached = options.entities or options.events // 4, Path(temporary, "cache").resolve()
            for cells in measure(model, broker, cached, options.events, entities, options.checkpoints):
                row(*cells)


if __name__ == "__main__":
    main()
