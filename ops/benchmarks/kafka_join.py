"""A joiner beside a plain predictor: answers a second on a backlog, and latency while the same process trains.

    python -m ops.benchmarks.kafka_join [--requests 300000] [--seconds 30]

Requests are the demo's made-up payments. The joiner adds the features, logs each event and settles it. One predictor
gets the same bare payments, and the other gets them with the features ready-made. Each forest has learned 30,000.
Latency is at 1,000 requests/s, while as many records a second are learned.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np

from ops.benchmarks.kafka_serving import REQUESTS_PER_SECOND, echo, latencies, ours, throughput
from ops.benchmarks.table import print_table
from ops.rig.bench import broker_and_folder
from ops.rig.deployment import Deployment
from ops.rig.events import payments
from streamwood.ensemble import Ensemble
from streamwood.events.join import Join
from streamwood.events.replay import Replay
from streamwood.events.warm_up import warm_up_join
from streamwood.records.decoder import to_columns
from streamwood.settings import ModelSettings
from streamwood_worker.demo.payments import SETTINGS
from streamwood_worker.snapshots.transfer import import_model

HISTORY = 30_000
PLAIN = {"target": "fraud", "task": "classification", "ignore": ["time"], "label_delay": 4000}

Records = Sequence[dict[str, Any]]


def with_features(events: Records, labels: Records) -> Records:
    join, wide = Join(ModelSettings.parse(SETTINGS)), list[dict[str, Any]]()
    for columns in to_columns(labels):
        join.add_labels(columns)
    for added in (taken.added for columns in to_columns(events) for taken in join.take(columns, lambda: False)):
        rows = zip(*(each.tolist() if isinstance(each, np.ndarray) else each for each in added.values()), strict=True)
        wide += [dict(zip(added, row, strict=True)) for row in rows]
    return [{"id": event["id"], "amount": event["amount"]} | own for event, own in zip(events, wide, strict=True)]


@contextmanager
def until_taught(model: Deployment, roles: tuple[str, ...]) -> Iterator[None]:
    """In a burst a joiner answers first. It is stopped only when it has written the settled events too."""
    worker = model.start(*roles).ready()
    yield
    ends = [-1, 0]
    while ends[-1] != ends[-2]:
        time.sleep(3)
        ends.append(model.cluster.offsets(model.names.train, "latest", uncommitted=True)[0])
    worker.kill()  # a last snapshot would come after the wait


def _written_at(model: Deployment, kind: str, place: int) -> float:
    return model.messages(kind)[place].timestamp()[1] / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=300_000)
    parser.add_argument("--seconds", type=int, default=30)
    options = parser.parse_args()
    events, labels = payments(HISTORY + options.requests * 11 // 10)
    frauds, cut = {label["id"] for label in labels}, events[HISTORY]["time"]
    warm_up_join()

    def measure(settings: dict[str, Any], sent: Records) -> np.ndarray:
        forest = Ensemble(ModelSettings.parse(settings))
        labelled = [record | {"fraud": record["id"] in frauds} for record in sent[: 3 * HISTORY]]
        if joins := settings is SETTINGS:
            list(Replay(forest).run([sent[:HISTORY]], [[label for label in labels if label["time"] <= cut]]))
        else:
            forest.learn(labelled[:HISTORY])
        stored, requests = forest.to_bytes(), list(map(msgspec.json.encode, sent[HISTORY:]))
        training = [] if joins else list(map(msgspec.json.encode, labelled[HISTORY:]))

        def deployed() -> Deployment:
            model = Deployment(brokers, folder, **settings, requests_from="earliest")
            model.create_topics()
            import_model(model.cluster, (), Ensemble.from_bytes(stored), replace=False, train_from=None)
            if joins:
                model.send("labels", (label for label in labels if label["time"] > cut))
            return model

        with deployed() as model:
            rate = sustained = throughput(model, until_taught if joins else ours, requests, options.requests)
            if joins:
                sustained = options.requests / (_written_at(model, "train", -1) - _written_at(model, "predictions", 0))
        with deployed() as model:
            waits = latencies(model, ours, training, requests, options.seconds, REQUESTS_PER_SECOND)
        return np.array([rate, sustained, *np.percentile(waits, [50, 99])])

    with broker_and_folder() as (brokers, folder):
        with Deployment(brokers, folder, **PLAIN) as model:  # warms the broker up
            model.create_topics()
            throughput(model, echo, [b"{}"], options.requests)
        results = {
            "predictor, bare payments": measure(PLAIN, events),
            "predictor, features ready-made": measure(PLAIN, with_features(events, labels)),
            "joiner": measure(SETTINGS, events),
        }
    table = [(name, *(f"{n:,.0f}" for n in own[:2]), *(f"{ms:.1f}" for ms in own[2:])) for name, own in results.items()]
    for name in list(results)[:2]:
        table.append((f"joiner over {name}", *(f"{ratio:.2f}" for ratio in results["joiner"] / results[name])))
    print_table(("", "answers/s", "with the training records written", "p50, ms", "p99, ms"), table)


if __name__ == "__main__":
    main()
