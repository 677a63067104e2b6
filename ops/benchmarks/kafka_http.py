"""POST /predict beside an echo handler on the same server, while that process learns 10,000 records a second.

    python -m ops.benchmarks.kafka_http [--seconds 4] [--rounds 5] [--connections 1 8 64]

Each request is one of elec's records; the default forest has learned elec. Every connection sends its next request
when it has its answer. The two paths take turns. The rate and the percentiles are over all of a path's turns.
"""

import argparse
import selectors
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice

import msgspec
import numpy as np

from ops.benchmarks.kafka_serving import RECORDS_PER_SECOND, WARM_UP_SECONDS, paced
from ops.benchmarks.streams import read_stream
from ops.benchmarks.table import header, row
from ops.loopback import HOST, free_port
from ops.rig.bench import broker_and_folder
from ops.rig.deployment import Deployment
from streamwood.ensemble import Ensemble
from streamwood_worker.snapshots.transfer import import_model

PATHS = (b"/echo", b"/predict")
SENDS_PER_SECOND = 100


def latencies(port: int, path: bytes, bodies: list[bytes], connections: int, seconds: float) -> list[float]:
    """In milliseconds. On bare sockets, since a client library would take more of the cores than the server does."""
    head = b"POST %b HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
    requests, found = cycle([head % (path, len(body), body) for body in bodies]), list[float]()
    asked_at, replies = dict[socket.socket, float](), dict[socket.socket, bytes]()

    def ask(caller: socket.socket) -> None:
        asked_at[caller], replies[caller] = time.perf_counter(), b""
        caller.sendall(next(requests))

    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        end = time.perf_counter() + seconds
        for _ in range(connections):
            caller = stack.enter_context(socket.create_connection((HOST, port)))
            selector.register(caller, selectors.EVENT_READ, caller)
            ask(caller)
        while asked_at:
            for key, _ in selector.select():
                reply = replies[key.data] = replies[key.data] + key.data.recv(65_536)
                assert reply.startswith(b"HTTP/1.1 200"), reply
                if reply.endswith(b"}"):
                    found.append(1000 * ((now := time.perf_counter()) - asked_at.pop(key.data)))
                    if now < end:
                        ask(key.data)
    return found


@contextmanager
def teaching(model: Deployment, records: list[bytes]) -> Iterator[None]:
    stop, endless = threading.Event(), cycle(records)

    def send() -> None:
        for _ in paced(3_600 * SENDS_PER_SECOND, SENDS_PER_SECOND):
            if stop.is_set():
                return
            for record in islice(endless, RECORDS_PER_SECOND // SENDS_PER_SECOND):
                model.producer.produce(model.names.train, record)
            model.producer.poll(0)

    (sender := threading.Thread(target=send)).start()
    try:
        yield
    finally:
        stop.set()
        sender.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--connections", type=int, nargs="+", default=[1, 8, 64])
    options, elec, port = parser.parse_args(), read_stream("elec"), free_port()
    unlabelled = ({name: own[name] for name in own if name != elec.target} for own in elec.records[:5_000])
    bodies = [msgspec.json.encode({"id": number, **own}) for number, own in enumerate(unlabelled)]
    with (
        broker_and_folder() as (brokers, folder),
        Deployment(brokers, folder, target=elec.target, task=elec.task, http_port=port) as model,
    ):
        forest = Ensemble(model.settings.model_settings())
        forest.learn(elec.records)
        model.create_topics()
        import_model(model.cluster, (), forest, replace=False, train_from=None)
        worker = model.start("train", "predict", program=("-m", "ops.rig.with_echo")).ready()

        def learned() -> float:
            return sum(worker.metric("streamwood_input_records_total"))

        with teaching(model, list(map(msgspec.json.encode, elec.records))):
            latencies(port, PATHS[1], bodies, 8, WARM_UP_SECONDS)
            header("Connections", "Path", "Requests/s", "p50 (ms)", "p99 (ms)", "Records learned/s")
            for connections in options.connections:
                waits, lessons = {path: list[float]() for path in PATHS}, dict.fromkeys(PATHS, 0.0)
                for path in PATHS * options.rounds:
                    before = learned()
                    waits[path] += latencies(port, path, bodies, connections, options.seconds)
                    lessons[path] += learned() - before
                seconds, figures = options.seconds * options.rounds, []
                for path, own in waits.items():
                    figures.append(np.array([len(own) / seconds, *np.percentile(own, [50, 99])]))
                    cells = "{:,.0f}|{:.2f}|{:.1f}|{:,.0f}".format(*figures[-1], lessons[path] / seconds).split("|")
                    row(connections, path.decode(), *cells)
                row(connections, "ratio", *(f"{ratio:.2f}" for ratio in figures[1] / figures[0]), "")


if __name__ == "__main__":
    main()
