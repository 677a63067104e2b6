"""How long predictions wait when the join's owner is killed or stopped, after an outage, and at checkpoints.

    python -m ops.benchmarks.kafka_failover [--parts faults checkpoints] [--events 2000000] [--entities 500000]

Two workers with every role and default settings share one broker. They get 200 live payments a second on Kafka, and
each gets up to 20 a second over HTTP. A pause is the longest that any payment waited, from when it was sent until the
broker stored its first prediction. Each fault is watched until the other worker has owned the join for 5 s.

The wait for labels is 10 s, so that events are settled and learned throughout. The checkpoints are those of a join
that was filled in this process and imported. The run fails unless every payment on Kafka gets a prediction.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ops.benchmarks.table import header, row
from ops.broker.java import JavaBroker
from ops.loopback import free_port
from ops.rig.deployment import Deployment
from ops.rig.large_join import PeakMemory, await_checkpoints, import_large_join, stall_rows
from ops.rig.live import HttpCaller, LiveTraffic, create_topics, taught_forest
from ops.rig.process import WorkerProcess, wait_for
from streamwood_worker.demo.payments import SETTINGS
from streamwood_worker.kernels import load_kernels
from streamwood_worker.snapshots.transfer import import_model

PER_SECOND = 200
ENTITIES = 1_000
WARM_UP_SECONDS = 15
SETTLING_SECONDS = 5
PARTS = ("faults", "checkpoints")

Rows = Iterator[tuple[str, str]]


class Fault(NamedTuple):
    name: str
    start: float
    end: float
    other: HttpCaller  # of the worker that was not harmed


class Pair:
    """Two workers. Each keeps its HTTP port when it is replaced."""

    def __init__(self, model: Deployment) -> None:
        self._model, self._ports = model, (free_port(), free_port())
        self.callers = [HttpCaller(port, ENTITIES) for port in self._ports]
        self.workers = [self._start(0), self._start(1)]
        for worker in self.workers:
            worker.ready()

    def owner(self) -> int:
        def found() -> list[int]:
            return [place for place, each in enumerate(self.workers) if each.metric("streamwood_label_wait_seconds")]

        return wait_for(found, "a worker to own the join", every=0.5)[0]

    def harm_owner(self, name: str, harm: Callable[[WorkerProcess], object]) -> Fault:
        place, start = self.owner(), time.time()
        harm(self.workers[place])
        self.owner()
        time.sleep(SETTLING_SECONDS)
        fault = Fault(name, start - 1, time.time(), self.callers[1 - place])
        self.workers[place] = self._start(place).ready()
        time.sleep(SETTLING_SECONDS)
        return fault

    def _start(self, place: int) -> WorkerProcess:
        return self._model.start(http_port=self._ports[place])


def faults(broker: JavaBroker, folder: Path) -> Rows:
    with Deployment(broker.address, folder, **SETTINGS | {"label_wait": "10s"}) as model:
        create_topics(model)
        import_model(model.cluster, (), taught_forest(model), replace=False, train_from=None)
        pair = Pair(model)
        with LiveTraffic(model, PER_SECOND, ENTITIES) as traffic, pair.callers[0], pair.callers[1]:
            time.sleep(WARM_UP_SECONDS)
            calm = time.time() - SETTLING_SECONDS, time.time() - 1
            harmed = [pair.harm_owner("kill -9", WorkerProcess.kill), pair.harm_owner("SIGTERM", WorkerProcess.stop)]
            broker.kill()
            down = time.time()
            time.sleep(model.settings.session_timeout_seconds + SETTLING_SECONDS)
            broker.start()
            back = time.time()
            time.sleep(model.settings.session_timeout_seconds + 2 * SETTLING_SECONDS)  # the group forms anew
        waits = traffic.waits()
    yield "pause with no fault, s", f"{waits.between(*calm).max():.2f}"
    for name, start, end, other in harmed:
        calls = [call for call in other.calls if start <= call.at < end]
        failed, longest = sum(not call.predicted for call in calls), max(call.seconds for call in calls)
        yield f"{name}: pause, s", f"{waits.between(start, end).max():.2f}"
        yield f"{name}: HTTP calls to the other worker that failed", f"{failed} of {len(calls)}"
        yield f"{name}: the longest of those calls, s", f"{longest:.2f}"
    held_up = waits.predicted[(down < waits.sent) & (waits.sent < back)]
    yield f"broker back after {back - down:.0f} s: the next prediction, s", f"{held_up.min() - back:.2f}"
    yield "broker back: the last prediction of those held up, s", f"{held_up.max() - back:.2f}"
    yield "broker back: pause from then on, s", f"{waits.between(held_up.max(), time.time()).max():.2f}"


def checkpoints(broker: JavaBroker, folder: Path, events: int, entities: int) -> Rows:
    with Deployment(broker.address, folder, **SETTINGS) as model:
        create_topics(model)
        import_large_join(model, events, entities)
        pair = Pair(model)
        with PeakMemory(pair.workers[pair.owner()]) as owner, LiveTraffic(model, PER_SECOND, entities) as traffic:
            time.sleep(SETTLING_SECONDS)
            start, spans = time.time(), await_checkpoints(model, 2, owner)
        yield from stall_rows(traffic.waits(), spans, start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--events", type=int, default=2_000_000, help="that wait, at the checkpoints")
    parser.add_argument("--entities", type=int, default=500_000)
    parser.add_argument("--logs", type=Path, help="a folder in which to keep the workers' logs")
    options = parser.parse_args()
    load_kernels(joins=True)
    with tempfile.TemporaryDirectory() as temporary, JavaBroker(Path(temporary, "broker")) as broker:
        (folder := options.logs or Path(temporary)).mkdir(exist_ok=True)
        parts = {
            "faults": faults(broker, folder),
            "checkpoints": checkpoints(broker, folder, options.events, options.entities),
        }
        header("", "")
        for part in options.parts:
            for cells in parts[part]:
                row(*cells)


if __name__ == "__main__":
    main()
