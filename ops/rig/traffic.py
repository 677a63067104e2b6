"""Steady load, and the promises that must hold after it."""

import itertools
import threading
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from ops.rig.deployment import Deployment
from streamwood.ensemble import Ensemble
from streamwood_worker.demo.stream import drifting_records

TICK_SECONDS = 0.1
LONGEST_SECONDS = 4 * 3600
PROBES = list(itertools.islice(drifting_records(seed=99), 300))


class Sender(ABC):
    """Sends from a thread for as long as the block lasts."""

    def __init__(self, tick_seconds: float = TICK_SECONDS) -> None:
        self._tick_seconds = tick_seconds
        self._stop = threading.Event()
        self._thread = ThreadPoolExecutor(1, "traffic")

    def __enter__(self) -> Self:
        self._sending = self._thread.submit(self._send)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.shutdown()
        self._sending.result()

    @abstractmethod
    def tick(self) -> None:
        """Send what is due in one tick."""

    def _send(self) -> None:
        for _ in range(int(LONGEST_SECONDS / self._tick_seconds)):
            self.tick()
            if self._stop.wait(self._tick_seconds):
                return


class Traffic(Sender):
    """Training records and requests."""

    def __init__(self, model: Deployment, records_per_second: int = 1000, requests_per_second: int = 50) -> None:
        super().__init__()
        self.records: list[dict[str, Any]] = []
        self.request_ids: list[str] = []
        self._model = model
        self._per_tick = round(records_per_second * TICK_SECONDS), round(requests_per_second * TICK_SECONDS)
        self._stream, self._requests = drifting_records(flip_every=7000), drifting_records(seed=2)

    def tick(self) -> None:
        records = list(itertools.islice(self._stream, self._per_tick[0]))
        self.records += records
        self._model.send("train", records)
        for request in itertools.islice(self._requests, self._per_tick[1]):
            request["id"] = f"asked-{request['id']}"  # one that came back with a label would set label_delay, by timing
            self.request_ids.append(request["id"])
            self._model.send("requests", [request], key=request["id"])


def check_same_answers(forest: Ensemble, reference: Ensemble) -> None:
    """To the last bit: a record that was skipped or learned twice would shift every later random draw."""
    if forest.answers(PROBES) != reference.answers(PROBES):
        raise AssertionError("The cluster's model answers differently from one that learned the same rows in one go.")


def check_never_backwards(model: Deployment) -> None:
    """Every committed snapshot and published model of a one-partition topic is further on than the one before."""
    for kind, shard in itertools.product(("snapshots", "models"), range(model.settings.shards)):
        offsets = [manifest.positions["train"][0] for manifest in model.manifests(kind, shard)]
        if offsets != sorted(set(offsets)):
            raise AssertionError(f"Shard {shard} went backwards on its {kind} topic: {offsets}")
