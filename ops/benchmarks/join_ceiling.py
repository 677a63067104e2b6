"""A join at its ceiling: its memory and its rate, and how long another worker takes to answer after a `kill -9`.

    python -m ops.benchmarks.join_ceiling [--events 10000000] [--entities 1000000]

The join is filled in this process, with two entities an event, and then imported into a cluster.
"""

import argparse
import time
from functools import partial

import numpy as np

from ops.benchmarks.table import print_table
from ops.rig.bench import broker_and_folder
from ops.rig.deployment import Deployment
from ops.rig.process import resident_mib
from streamwood.ensemble import Ensemble
from streamwood.events.join import Join, warm_up_join
from streamwood.records.columns import Columns
from streamwood.settings import ModelSettings
from streamwood_worker.demo.payments import SETTINGS, START
from streamwood_worker.snapshots.transfer import import_model

BATCH = 4_000
SECONDS_APART = 0.02  # so that ten million come within the wait


def fill(join: Join, events: int, entities: int) -> None:
    draw = np.random.default_rng(1)
    for first in range(0, events, BATCH):
        numbers = np.arange(first, first + BATCH)
        fields = {
            "id": numbers,
            "time": START + numbers * SECONDS_APART,
            "customer": draw.integers(entities * 9 // 10, size=BATCH),
            "terminal": draw.integers(entities // 10, size=BATCH),
            "amount": draw.lognormal(3, 1, BATCH),
        }
        list(join.take(Columns(BATCH, {name: values.tolist() for name, values in fields.items()}), lambda: False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--entities", type=int, default=1_000_000)
    options = parser.parse_args()
    warm_up_join()
    forest, own_mib = Ensemble(ModelSettings.parse(SETTINGS)), partial(resident_mib, "self")
    join, before, started = Join(forest.settings), own_mib(), time.perf_counter()
    fill(join, options.events, options.entities)
    filled, counts, held, peak = time.perf_counter(), join.counts(), own_mib(), own_mib(peak=True)
    size = len(join.to_bytes())
    table = [
        ("events waiting, and entities", f"{counts.waiting:,}, {counts.entities:,}"),
        ("events joined a second, without a forest or Kafka", f"{options.events / (filled - started):,.0f}"),
        ("the join's memory, MiB", f"{held - before:,.0f}"),
        ("the peak of a process that only joins, MiB", f"{peak:,.0f}"),
        ("a snapshot, MiB", f"{size / 2**20:,.0f}"),
        ("seconds for which a snapshot stops the answers", f"{time.perf_counter() - filled:.1f}"),
    ]
    join.store_in(forest)
    del join
    with broker_and_folder() as (brokers, folder), Deployment(brokers, folder, **SETTINGS) as model:
        import_model(model.cluster, (), forest, replace=False, train_from=None)
        del forest
        owner = model.start("predict").ready()
        model.ask({})
        spare = model.start("predict").ready()
        table.append(("a worker that holds it, MiB", f"{resident_mib(owner.process.pid):,.0f}"))
        owner.kill()
        killed = time.perf_counter()
        model.ask({})
        table.append(("seconds from the kill to an answer", f"{time.perf_counter() - killed:.1f}"))
        table.append(("of those, session_timeout_seconds", f"{model.settings.session_timeout_seconds:g}"))
        spare.process.terminate()  # it writes a last snapshot
        most = 0.0
        while spare.running:
            most = max(most, resident_mib(spare.process.pid, peak=True))
            time.sleep(0.1)
        table.append(("a worker's peak, over a restore and a snapshot, MiB", f"{most:,.0f}"))
    print_table(("", ""), table)


if __name__ == "__main__":
    main()
