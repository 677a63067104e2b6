"""POST /predict beside an echo handler on the same server; and with a join beside without one.

    python -m ops.benchmarks.kafka_http [--seconds 4] [--rounds 5] [--connections 1 8 64] [--only echo|join]

Every connection sends its next request when it has its answer. What is compared takes turns, and the rate and the
percentiles are over all of its turns.

echo: each request is one of elec's records. The default forest has learned elec, and learns 10,000 records a second.
join: each request is a new payment. Each forest has learned 30,000, and the workers only
predict. Without a join, one worker gets the bare payments, and another gets them with the features ready-made. The
ratios are to the first. Of the two workers with a join, one owns it and the other stands by. A lone caller is also
measured while it waits 10 ms between calls. "Kafka alone" is the wait for a bare producer's acknowledgement.
"""

import argparse
import selectors
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import cycle, islice
from pathlib import Path

import msgspec
import numpy as np

from ops.benchmarks.kafka_join import HISTORY, PLAIN, Records, with_features
from ops.benchmarks.kafka_serving import RECORDS_PER_SECOND, WARM_UP_SECONDS, paced
from ops.benchmarks.streams import read_stream
from ops.benchmarks.table import header, row
from ops.loopback import HOST, free_port
from ops.rig.bench import broker_and_folder
from ops.rig.deployment import Deployment
from ops.rig.events import payments
from streamwood.ensemble import Ensemble
from streamwood.events.replay import Replay
from streamwood_worker.demo.payments import SETTINGS
from streamwood_worker.snapshots.transfer import import_model

PATHS = (b"/echo", b"/predict")
SENDS_PER_SECOND = 100
PAUSE_SECONDS = 0.01


def latencies(
    port: int, path: bytes, bodies: Iterator[bytes], connections: int, seconds: float, pause: float = 0.0
) -> list[float]:
    """In milliseconds. On bare sockets, since a client library would take more of the cores than the server does."""
    head = b"POST %b HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
    requests, found = (head % (path, len(body), body) for body in bodies), list[float]()
    asked_at, replies = dict[socket.socket, float](), dict[socket.socket, bytes]()

    def ask(caller: socket.socket) -> None:
        request = next(requests)
        if pause:
            time.sleep(pause)
        asked_at[caller], replies[caller] = time.perf_counter(), b""
        caller.sendall(request)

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


def beside_echo(brokers: str, folder: Path, options: argparse.Namespace) -> None:
    elec, port = read_stream("elec"), free_port()
    unlabelled = ({name: own[name] for name in own if name != elec.target} for own in elec.records[:5_000])
    bodies = cycle([msgspec.json.encode({"id": number, **own}) for number, own in enumerate(unlabelled)])
    with Deployment(brokers, folder, target=elec.target, task=elec.task, http_port=port) as model:
        forest = Ensemble(model.settings.model_settings())
        forest.learn(elec.records)
        put(model, forest)
        worker = model.start("train", "predict", program=("-m", "ops.rig.with_echo")).ready()

        def learned() -> float:
            return sum(worker.metric("streamwood_input_records_total"))

        with teaching(model, list(map(msgspec.json.encode, elec.records))):
            latencies(port, PATHS[1], bodies, 8, WARM_UP_SECONDS)
            header("Connections", "Path", "Requests/s", "p50 (ms)", "p99 (ms)", "Records learned/s")
            for connections in options.connections:
                waits, results = {path: list[float]() for path in PATHS}, dict.fromkeys(PATHS, 0.0)
                for path in PATHS * options.rounds:
                    before = learned()
                    waits[path] += latencies(port, path, bodies, connections, options.seconds)
                    results[path] += learned() - before
                seconds, figures = options.seconds * options.rounds, []
                for path, own in waits.items():
                    figures.append(np.array([len(own) / seconds, *np.percentile(own, [50, 99])]))
                    cells = "{:,.0f}|{:.2f}|{:.1f}|{:,.0f}".format(*figures[-1], results[path] / seconds).split("|")
                    row(connections, path.decode(), *cells)
                row(connections, "ratio", *(f"{ratio:.2f}" for ratio in figures[1] / figures[0]), "")


def put(model: Deployment, forest: Ensemble) -> None:
    model.create_topics()
    import_model(model.cluster, (), forest, replace=False, train_from=None)


def new_events(records: Records, after: str) -> Iterator[bytes]:
    """Without end, each with an id of its own, and a second later than the last."""
    start = round(datetime.fromisoformat(after).timestamp())
    rests = [msgspec.json.encode({name: own[name] for name in own if name not in ("id", "time")}) for own in records]
    for number, rest in enumerate(cycle(rests), 1):
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start + number)).encode()
        yield b'{"id":"new-%d","time":"%b",%b' % (number, at, rest[1:])


def acknowledgements(model: Deployment, bodies: Iterator[bytes], seconds: float, pause: float) -> list[float]:
    """In milliseconds. No call with a join can be quicker."""
    producer, found, end = model.cluster.producer({"linger.ms": 0}), list[float](), time.perf_counter() + seconds
    while (started := time.perf_counter()) < end:
        producer.produce(model.names.train, next(bodies), partition=0, on_delivery=lambda error, message: None)
        while not producer.poll(1):
            pass
        found.append(1000 * (time.perf_counter() - started))
        time.sleep(pause)
    return found[1:]  # the first had to connect


def with_a_join(brokers: str, folder: Path, options: argparse.Namespace) -> None:
    events, labels = payments(HISTORY)
    wide, frauds = with_features(events, labels), {label["id"] for label in labels}
    bare, ready_made = (new_events(own[-5_000:], events[-1]["time"]) for own in (events, wide))
    ports = {name: free_port() for name in ("no join", "no join, wide", "owner", "standby")}
    bodies = dict.fromkeys(ports, bare) | {"no join, wide": ready_made}
    with ExitStack() as stack:
        for name, records in (("no join", events), ("no join, wide", wide)):
            plain = stack.enter_context(Deployment(brokers, folder, **PLAIN))
            forest = Ensemble(plain.settings.model_settings())
            forest.learn([own | {"fraud": own["id"] in frauds} for own in records])
            put(plain, forest)
            plain.start("predict", http_port=ports[name]).ready()
        model = stack.enter_context(Deployment(brokers, folder, **SETTINGS))
        forest = Ensemble(model.settings.model_settings())
        list(Replay(forest).run([events], [labels]))
        put(model, forest)
        for name in ("owner", "standby"):
            model.start("predict", http_port=ports[name]).ready()
        for name, port in ports.items():
            latencies(port, PATHS[1], bodies[name], 8, WARM_UP_SECONDS / 2)
        header("Connections", "Pause (ms)", "Worker", "Requests/s", "p50 (ms)", "p99 (ms)", "p50 ratio", "p99 ratio")
        for connections, pause in [(1, PAUSE_SECONDS), *((each, 0.0) for each in options.connections)]:
            waits = defaultdict[str, list[float]](list)
            for _ in range(options.rounds):
                for name, port in ports.items():
                    waits[name] += latencies(port, PATHS[1], bodies[name], connections, options.seconds, pause)
                if connections == 1:
                    waits["Kafka alone"] += acknowledgements(plain, bare, options.seconds, pause)
            least = np.percentile(waits["no join"], [50, 99])
            for name, own in waits.items():
                rate, figures = len(own) / options.seconds / options.rounds, np.percentile(own, [50, 99])
                cells = (f"{each:.2f}" for each in (*figures, *(figures / least)))
                row(connections, f"{1000 * pause:g}", name, f"{rate:,.0f}", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--connections", type=int, nargs="+", default=[1, 8, 64])
    parser.add_argument("--only", choices=["echo", "join"])
    options = parser.parse_args()
    with broker_and_folder() as (brokers, folder):
        for name, compare in (("echo", beside_echo), ("join", with_a_join)):
            if options.only in (None, name):
                compare(brokers, folder, options)


if __name__ == "__main__":
    main()
