"""A shard follows its labels' delay. The first measures it; the others take that up, so that all are judged alike."""

import logging

import msgspec
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END
from confluent_kafka import TopicPartition as Place

from streamwood.ensemble import Ensemble
from streamwood.online.delay_meter import DelayMeter
from streamwood.records.keys import NO_KEY, read_keys
from streamwood.results import LearnResult
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kafka.receiving import receive
from streamwood_worker.roles.delay.answered import UNMEASURED, Answered, read_answered

EXTRA_KEY = "delay_meter"
_AT_ONCE = 1_000  # records of the topic
log = logging.getLogger(__name__)


class _Stored(msgspec.Struct):
    lineage: str
    offset: int
    meter: tuple[int, bytes, bytes]


class DelayFollower:
    def __init__(self, cluster: Cluster, lineage: str, shard: int) -> None:
        self._topic, self._lineage, self._shard = cluster.names.answered, lineage, shard
        self._meter, self._offset = DelayMeter(), OFFSET_END if shard else OFFSET_BEGINNING
        self._reads, self._told_of_ids = True, False
        self._consumer = cluster.consumer(cluster.names.readers, {"auto.offset.reset": "earliest"})

    def start(self, forest: Ensemble) -> None:
        """From where the shard's snapshot stood."""
        stored = msgspec.convert(forest.state.extra.pop(EXTRA_KEY, None), _Stored | None)
        if stored and stored.lineage == self._lineage and not self._shard:
            self._meter, self._offset = DelayMeter.restored(*stored.meter), stored.offset
        self._consumer.incremental_assign([Place(self._topic, 0, self._offset)])

    def hear(self, forest: Ensemble) -> None:
        """Take in what has been answered. Call it before each batch is learned, and while idle."""
        for answered in self._read():
            if not self._shard:
                self._meter.answered(answered.keys, answered.learned)
            else:
                forest.follow_delay(answered.delay)

    def learned(self, result: LearnResult, forest: Ensemble) -> None:
        if not self._meter.is_waiting or not len(rows := result.outcomes.rows):
            return
        keys, before = read_keys(result.ids, ())[rows], forest.state.delay
        self._meter.learned(keys, forest.records_learned - len(rows))
        if (measured := self._meter.estimate()) is not None:
            forest.follow_delay(measured)
        elif not self._told_of_ids and (keys == NO_KEY).all():
            self._told_of_ids = True
            log.warning(UNMEASURED, f"Or give each training record its request's {forest.settings.id_field!r}.")
        if forest.state.delay != before:
            log.info("Labels come about %d records after their answers, and the model is now judged so", measured)

    def store_in(self, forest: Ensemble) -> None:
        """A label may take weeks, and the worker be restarted meanwhile."""
        if not self._shard and self._offset >= 0:
            stored = _Stored(self._lineage, self._offset, self._meter.stored())
            forest.state.extra[EXTRA_KEY] = msgspec.to_builtins(stored, builtin_types=(bytes,))

    def close(self) -> None:
        self._consumer.close()

    def _read(self) -> list[Answered]:
        try:
            messages = receive(self._consumer, _AT_ONCE, 0, f"reading {self._topic}") if self._reads else []
        except ClusterError as error:
            log.warning(UNMEASURED, error)
            self._consumer.incremental_unassign([Place(self._topic, 0)])
            self._reads, messages = False, []
        if messages:
            self._offset = (messages[-1].offset() or 0) + 1
        return [each for each in map(read_answered, messages) if each and each.lineage == self._lineage]
