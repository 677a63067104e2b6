"""A shard's copies of its snapshots in the history topic. They are written aside, so they can hold up no snapshot."""

import logging
import time
from concurrent.futures import Future, wait
from contextlib import closing
from functools import partial

from confluent_kafka import KafkaException

from streamwood_worker.background import in_background
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kafka.outbox import Outbox
from streamwood_worker.snapshots.generations import Frozen
from streamwood_worker.snapshots.history import INDEX, ORDER, History
from streamwood_worker.snapshots.manifest import ModelVersion
from streamwood_worker.snapshots.points import of_model, slot_due

DELIVERY_SECONDS = 60.0
FAREWELL_SECONDS = 2.0
log = logging.getLogger(__name__)


class RestorePoints:
    """A former owner's late copy does no harm: it is still a true state of the shard, with its position."""

    def __init__(self, cluster: Cluster, history: History, model_version: ModelVersion, shard: int) -> None:
        self._cluster, self._history, self._model_version, self._shard = cluster, history, model_version, shard
        self._writing: Future[None] | None = None
        own = (point for point in of_model(history.points(), model_version) if point.manifest.shard == shard)
        self._last = max((point.manifest.written_at for point in own if point.slot != ORDER), default=None)

    @property
    def lacks_first(self) -> bool:
        return self._last is None and self._history.exists

    def offer(self, frozen: Frozen) -> None:
        """A state that has been stored."""
        slot = slot_due(self._last, now := time.time())
        if slot and self._history.exists and (self._writing is None or self._writing.done()):
            self._last, self._writing = now, in_background("restore point", partial(self._write, slot, frozen))

    def close(self) -> None:
        wait([self._writing] if self._writing else [], FAREWELL_SECONDS)

    def _write(self, slot: str, frozen: Frozen) -> None:
        try:
            with closing(Outbox(self._cluster, patience=DELIVERY_SECONDS)) as outbox:
                for record in self._history.records(slot, self._model_version, self._shard, frozen):
                    if record.partition == INDEX:
                        outbox.flush()  # a manifest stands for chunks that are there
                    outbox.send(record.topic, record.value, record.key, partition=record.partition)
                outbox.flush()
        except (ClusterError, KafkaException) as error:
            log.warning("Shard %d: this hour's restore point was not kept: %s", self._shard, error)
