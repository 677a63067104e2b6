"""Where a topic ends, as its leaders said a moment ago. It is asked on a thread of its own, so no reader waits."""

import threading
import time
from typing import NamedTuple

from confluent_kafka import KafkaException

from streamwood_worker.background import in_background
from streamwood_worker.kafka.cluster import Cluster, Patience, Position
from streamwood_worker.kafka.failures import raise_if_lasting

PROBE_SECONDS = 0.5  # between two probes
KEPT_PROBES = 8


class Probe(NamedTuple):
    asked_at: float  # `time.monotonic`: whatever had been stored by then lies before `written`
    written: Position
    committed: Position  # short of `written` while a transaction is open


def has_reached(position: Position, ends: Position) -> bool:
    return all(position.get(partition, 0) >= end for partition, end in ends.items())


class Ends:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, topic
        self._probes: tuple[Probe, ...] = ()
        self._wanted, self._closed = threading.Event(), threading.Event()
        self._probing = in_background("ends", self._probe_until_closed)

    def since(self, moment: float) -> list[Probe]:
        """The probes that were asked at that `time.monotonic` or later, and have been answered. Oldest first."""
        if self._probing.done():
            self._probing.result()  # a refusal
        return [probe for probe in self._probes if probe.asked_at >= moment]

    def hurry(self) -> None:
        """Ask again now."""
        self._wanted.set()

    def close(self) -> None:
        self._closed.set()
        self._wanted.set()

    def _probe_until_closed(self) -> None:
        while not self._closed.is_set():
            try:
                self._probes = (*self._probes, self._probe())[-KEPT_PROBES:]
            except KafkaException as error:
                raise_if_lasting(error.args[0], f"reading {self._topic}")
            self._wanted.wait(PROBE_SECONDS)
            self._wanted.clear()

    def _probe(self) -> Probe:
        asked_at, patience = time.monotonic(), Patience(2.0, self._closed.is_set)
        written = self._cluster.offsets(self._topic, "latest", None, patience, uncommitted=True)
        if self._probes and self._probes[-1].committed == written:
            return Probe(asked_at, written, written)
        return Probe(asked_at, written, self._cluster.offsets(self._topic, "latest", written, patience))
