"""A predictor beside an echo worker: answers a second on a backlog, and latency while the same process trains.

    python -m ops.benchmarks.kafka_serving [--requests 500000] [--seconds 30]

Requests are elec's records; the forest has 30 trees and has learned elec. Latency is from sending a request to reading
its answer, at 1,000 requests/s. The training topic gets 10,000 records/s in both runs; only our worker reads them.
"""

import argparse
import itertools
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager

import msgspec
import numpy as np
from confluent_kafka import Producer

from ops.benchmarks.streams import read_stream
from ops.benchmarks.table import print_table
from ops.rig.bench import bare_consumer, broker_and_folder
from ops.rig.deployment import Deployment
from ops.rig.process import ROOT, wait_for
from streamwood.ensemble import Ensemble
from streamwood_worker.snapshots.transfer import import_model

REQUESTS_PER_SECOND = 1000
RECORDS_PER_SECOND = 10_000
WARM_UP_SECONDS = 10  # of the broker's compiler, mostly
Server = Callable[[Deployment, tuple[str, ...]], AbstractContextManager[None]]


@contextmanager
def echo(model: Deployment, roles: tuple[str, ...]) -> Iterator[None]:
    arguments = [model.settings.brokers, model.names.requests, model.names.predictions]
    with subprocess.Popen([sys.executable, "-m", "ops.rig.echo", *arguments], cwd=ROOT) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def ours(model: Deployment, roles: tuple[str, ...]) -> Iterator[None]:
    worker = model.start(*roles).ready()
    yield
    worker.stop()


def throughput(model: Deployment, server: Server, requests: list[bytes], total: int) -> float:
    """From the first answer's timestamp to the last's."""
    model.send("requests", itertools.islice(itertools.cycle(requests), total))
    with server(model, ("predict",)):
        wait_for(lambda: model.cluster.offsets(model.names.predictions, "latest")[0] >= total, "the answers", 600, 0.5)
    times = []
    for offset in (0, total - 1):
        with closing(bare_consumer(model.settings.brokers, model.names.predictions, offset=offset)) as consumer:
            times.append(consumer.consume(1, 60)[0].timestamp()[1])
    return total / (times[1] - times[0]) * 1000


def paced(count: int, per_second: float) -> Iterator[int]:
    started = time.perf_counter()
    for number in range(count):
        time.sleep(max(0.0, started + number / per_second - time.perf_counter()))
        yield number


def latencies(
    model: Deployment,
    server: Server,
    records: list[bytes],
    requests: list[bytes],
    seconds: int,
    learned_per_second: int = RECORDS_PER_SECOND,
) -> list[float]:
    """In milliseconds."""
    total, found = (seconds + WARM_UP_SECONDS) * REQUESTS_PER_SECOND, list[float]()
    options = {"enable.idempotence": True, "linger.ms": 0, "socket.nagle.disable": True}
    asker = Producer({"bootstrap.servers": model.settings.brokers, **options})

    def send() -> None:
        training = itertools.cycle(records)
        for number in paced(total, REQUESTS_PER_SECOND):
            asker.produce(model.names.requests, requests[number % len(requests)], repr(time.perf_counter()))
            for record in itertools.islice(training, learned_per_second // REQUESTS_PER_SECOND):
                model.producer.produce(model.names.train, record)
            asker.poll(0)
            model.producer.poll(0)
        model.producer.flush(60)
        asker.flush(60)

    with (
        server(model, ("train", "predict")),
        closing(bare_consumer(model.settings.brokers, model.names.predictions)) as consumer,
    ):
        model.ask({})
        consumer.consume(1, 60)
        threading.Thread(target=send, daemon=True).start()
        for _ in range(total):
            sent_at = float(consumer.consume(1, 60)[0].key() or b"")
            found.append((time.perf_counter() - sent_at) * 1000)
    return found[WARM_UP_SECONDS * REQUESTS_PER_SECOND :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=500_000)
    parser.add_argument("--seconds", type=int, default=30)
    options = parser.parse_args()
    elec = read_stream("elec")
    rows, target = elec.records, elec.target
    records = list(map(msgspec.json.encode, rows))
    unlabelled = ({name: row[name] for name in row if name != target} for row in rows)
    requests = [msgspec.json.encode({"id": number, **row}) for number, row in enumerate(unlabelled)]
    results = {}
    with broker_and_folder() as (brokers, folder):

        def trained() -> Deployment:
            model = Deployment(brokers, folder, target=target, task="classification", requests_from="earliest")
            forest = Ensemble(model.settings.model_settings())
            forest.learn(rows)
            model.create_topics()
            import_model(model.cluster, (), forest, replace=False, train_from=None)
            return model

        with trained() as model:  # warms the broker up, or whoever came first would pay for that
            throughput(model, echo, requests, options.requests)
        for name, server in {"echo worker": echo, "Streamwood": ours}.items():
            with trained() as model:
                rate = throughput(model, server, requests, options.requests)
            with trained() as model:
                waits = latencies(model, server, records, requests, options.seconds)
            results[name] = np.array([rate, *np.percentile(waits, [50, 99])])
    table = [(name, f"{rate:,.0f}", f"{p50:.1f}", f"{p99:.1f}") for name, (rate, p50, p99) in results.items()]
    table.append(("ratio", *(f"{ratio:.2f}" for ratio in results["Streamwood"] / results["echo worker"])))
    print_table(("", "answers/s", "p50, ms", "p99, ms"), table)


if __name__ == "__main__":
    main()
