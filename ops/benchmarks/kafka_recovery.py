"""How long a shard is out of work: start, restore, handover and takeover, with one shard that fills its memory limit.

    python -m ops.benchmarks.kafka_recovery [--megabytes 64]

Workers are real processes with the default timeouts. A handover or takeover lasts from the signal until the other
worker has restored the shard; training records keep coming, so a handover includes a last snapshot. The broker is the
project's, which forms a new group without Kafka's default wait of 3 s.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np

from ops.benchmarks.table import print_table
from ops.rig.bench import bare_consumer, broker_and_folder
from ops.rig.deployment import Deployment
from ops.rig.traffic import Traffic
from streamwood.ensemble import Ensemble
from streamwood.records.columnar import ColumnarRecords
from streamwood.settings import ModelSettings
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.transfer import import_model

MIB = 2**20


def full_forest(settings: ModelSettings) -> Ensemble:
    """One that its limit has stopped from growing. Part of the limit stays in reserve, so its snapshot is smaller."""
    forest, draw, size = Ensemble(settings), np.random.default_rng(1), -1
    while forest.size_bytes > 1.02 * size:
        size = forest.size_bytes
        inputs = draw.random((8, 20_000))
        columns = {f"x{number}": column for number, column in enumerate(inputs)}
        forest.learn(ColumnarRecords(columns | {settings.target: np.sin(20 * inputs).sum(axis=0) > 0}))
    return forest


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def bare_read(model: Deployment) -> tuple[float, int]:
    """The time that a new consumer takes to read the newest snapshot's records, and their bytes."""
    with closing(StateReader(model.cluster)) as reader:
        manifest, end = reader.manifest(model.names.snapshots, 0), reader.log(model.names.snapshots, 0).end
    assert manifest is not None
    started, count = time.perf_counter(), manifest.keys + 1
    with closing(bare_consumer(model.settings.brokers, model.names.snapshots, offset=end - 1 - count)) as consumer:
        size = sum(len(consumer.consume(1, 60)[0].value() or b"") for _ in range(count))
        return time.perf_counter() - started, size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--megabytes", type=float, default=64)
    budget = parser.parse_args().megabytes
    # Many trees fill the memory in fewer records.
    settings = {"target": "review", "task": "classification", "drift_signal": "off", "model_memory_mb": budget}
    settings["trees"] = round(12 * budget)
    with broker_and_folder() as (brokers, folder), Deployment(brokers, folder, **settings) as model:
        model.start(name="first").ready().stop()  # the broker makes its own topics, and warms up
        ready = seconds(lambda: model.start(name="empty").ready())
        idle_mib = model.processes[-1].peak_mib
        model.processes[-1].stop()

        model.create_topics()
        import_model(model.cluster, (), full_forest(model.settings.model_settings()), replace=False, train_from=None)
        bare, size = min(bare_read(model) for _ in range(3))
        first = model.start("train").ready()
        (restore,) = first.metric("streamwood_restore_duration_seconds")
        restore_mib = first.peak_mib - idle_mib

        with Traffic(model, 200, 0):
            second = model.start("train").ready()
            working_mib = first.peak_mib - idle_mib
            first.process.terminate()
            handover = seconds(lambda: second.logged(": restored"))
            first.ended()
            third = model.start("train").ready()
            second.kill()
            takeover = seconds(lambda: third.logged(": restored"))
        third.stop()
    session = model.settings.session_timeout_seconds
    print_table(
        ("", "measured", "aim"),
        [
            ("new worker with every role, from start to ready", f"{ready:.2f} s", "3 s"),
            (f"bare read of the snapshot ({size / MIB:.0f} MiB)", f"{bare:.2f} s", ""),
            ("restore", f"{restore:.2f} s", f"{3 * bare + 1:.2f} s"),
            ("peak memory of the restore, above an idle worker", f"{restore_mib:.0f} MiB", f"{3 * budget:.0f} MiB"),
            ("peak memory while learning and publishing", f"{working_mib:.0f} MiB", f"{4 * budget:.0f} MiB"),
            ("handover after SIGTERM", f"{handover:.2f} s", "5 s"),
            ("takeover after kill -9", f"{takeover:.2f} s", f"{session + 5:.0f} s"),
        ],
    )


if __name__ == "__main__":
    main()
