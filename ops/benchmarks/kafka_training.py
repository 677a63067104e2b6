"""From Kafka to learned: one worker on a backlog of elec's records, beside River's loop and beside its own parts.

    python -m ops.benchmarks.kafka_training [--repeats 60] [--river-records 20000]

The backlog is elec, repeated so that the worker runs long enough to take snapshots at its default pace. The worker is
a real `streamwood run --role train`, timed by its own counter, scraped twice a second. The bare loop consumes and
decodes into a matrix. The kernel scores and learns matrices that are ready. Forests have 30 trees and their defaults.
"""

import argparse
import time
from contextlib import closing
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from river.forest import ARFClassifier

from ops.benchmarks.streams import read_stream
from ops.benchmarks.table import print_table
from ops.rig.bench import bare_consumer, broker_and_folder
from ops.rig.deployment import Deployment
from ops.rig.process import WorkerProcess
from streamwood.ensemble import Ensemble
from streamwood_worker.kafka.feed import BATCH_RECORDS

NEVER = 86_400


def bare_rate(model: Deployment, fields: list[str], total: int) -> float:
    decode, row_of = msgspec.json.Decoder().decode, itemgetter(*fields)
    with closing(bare_consumer(model.settings.brokers, model.names.train)) as consumer:
        consumer.consume(1, 60)
        started, read = time.perf_counter(), 1
        while read < total:
            messages = consumer.consume(min(BATCH_RECORDS, total - read), 1)
            read += len(np.array([row_of(decode(message.value() or b"")) for message in messages]))
        return total / (time.perf_counter() - started)


def kernel_rate(model: Deployment, records: list[dict[str, Any]], repeats: int) -> tuple[float, Ensemble]:
    forest = Ensemble(model.settings.model_settings())
    batches = list(forest.decoder.batches(records))
    started = time.perf_counter()
    for batch in batches * repeats:
        forest.learn(batch)
    return forest.records_learned / (time.perf_counter() - started), forest


def river_rate(model: Deployment, total: int) -> float:
    forest = ARFClassifier(n_models=30, seed=1)
    with closing(bare_consumer(model.settings.brokers, model.names.train)) as consumer:
        consumer.consume(1, 60)
        started = time.perf_counter()
        for _ in range(total):
            record = msgspec.json.decode(consumer.consume(1, 60)[0].value() or b"")
            label = record.pop(model.settings.target)
            forest.predict_one(record)
            forest.learn_one(record, label)
        return total / (time.perf_counter() - started)


def worker_rate(worker: WorkerProcess, total: int) -> float:
    readings: list[tuple[float, float]] = []
    while not readings or readings[-1][1] < total:
        learned = worker.until(lambda: sum(worker.metric("streamwood_records_learned_total")), "it learned")
        readings.append((time.perf_counter(), learned))
        time.sleep(0.5)
    worker.stop()
    if len(readings) < 3:
        raise SystemExit("The backlog was learned too quickly to be timed. Raise --repeats.")
    (began, first), (ended, last) = readings[0], readings[-2]  # the last reading came some time after the end
    return (last - first) / (ended - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=60)
    parser.add_argument("--river-records", type=int, default=20_000)
    options = parser.parse_args()
    elec = read_stream("elec")
    records, target = elec.records, elec.target
    total = len(records) * options.repeats
    with (
        broker_and_folder() as (brokers, folder),
        Deployment(brokers, folder, target=target, task="classification") as model,
    ):
        model.create_topics("train")
        model.send("train", list(map(msgspec.json.encode, records)) * options.repeats)
        bare = bare_rate(model, [field for field in records[0] if field != target], total)
        kernel, forest = kernel_rate(model, records, options.repeats)
        river = river_rate(model, options.river_records)
        worker = worker_rate(model.start("train"), total)
        silent = {"snapshot_seconds": NEVER, "publish_seconds": NEVER, "topics": {"train": model.names.train}}
        unsaved = worker_rate(model.start("train", name="unsaved", **silent), total)
    in_series = 1 / (1 / bare + 1 / kernel)
    rates = {
        "worker, with snapshots, publishing and metrics": worker,
        "worker that writes nothing": unsaved,
        "River's forest in a consumer loop": river,
        "bare consume and decode": bare,
        "kernel alone": kernel,
        "bare loop and kernel, one after the other": in_series,
    }
    rows = [(name, f"{rate:,.0f}", f"{worker / rate:.2f}") for name, rate in rates.items()]
    print_table(("", "records/s", "the worker's rate over this"), rows)
    print(f"\n{total:,} records; the forest ends at {forest.size_bytes / 2**20:.1f} MiB.")


if __name__ == "__main__":
    main()
