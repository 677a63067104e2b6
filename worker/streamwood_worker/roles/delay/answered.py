"""The records of the answered topic, and a predictor's way to write them. They hold ids only as hashes."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message

from streamwood.ensemble.answers import Prediction
from streamwood.records.keys import read_keys
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import ClusterError, explain
from streamwood_worker.kafka.topics import create_optional
from streamwood_worker.roles.dry_run import is_dry_run
from streamwood_worker.roles.intake import Headers
from streamwood_worker.roles.served import Served

MOST_IDS = 64  # of one batch of requests
BURST, PER_SECOND = 2_048, 2.0  # records that a predictor writes, however many requests come
UNMEASURED = "label_delay cannot be measured, so set it if labels are late. %s"
log = logging.getLogger(__name__)


class Answered(msgspec.Struct, frozen=True):
    lineage: str  # of the model that answered,
    learned: int  # the records that its first shard had learned,
    delay: int  # and the delay in force there, which the other shards take up
    keys: list[int]


_decode = msgspec.msgpack.Decoder(Answered).decode


def read_answered(message: Message) -> Answered | None:
    try:
        return _decode(message.value() or b"")
    except ValueError:
        return None


def can_measure(cluster: Cluster, settings: WorkerSettings) -> bool:
    """A model runs on without the topic, as on a cluster that was set up for an earlier release."""
    if settings.label_wait or not cluster.has_admin_api:
        return False
    try:
        create_optional(cluster, settings, "answered")
    except ClusterError as error:
        log.log(logging.DEBUG if settings.label_delay else logging.WARNING, UNMEASURED, error)
        return False
    return True


class AnsweredLog:
    """It never holds up an answer: what cannot be sent is dropped."""

    def __init__(self, cluster: Cluster) -> None:
        self._topic, self._warned = cluster.names.answered, False
        self._allowance, self._counted_at = float(BURST), time.monotonic()
        options = {"enable.idempotence": False, "message.timeout.ms": 60_000, "delivery.report.only.error": True}
        self._producer = cluster.producer(options | {"on_delivery": self._failed})

    def note(self, answers: Sequence[Prediction], headers: Sequence[Headers], served: Served) -> None:
        now = time.monotonic()
        self._allowance = min(self._allowance + PER_SECOND * (now - self._counted_at), BURST)
        self._counted_at = now
        if self._allowance < 1 or served.forest.settings.label_delay:
            return
        rows = range(0, len(answers), 1 + len(answers) // (MOST_IDS + 1))
        sample = (answers[row] for row in rows if not is_dry_run(headers[row]))
        if ids := [answer["id"] for answer in sample if answer["status"] == "ok" and answer["id"] is not None]:
            state, self._allowance = served.forest.state, self._allowance - 1
            keys = read_keys(ids, ()).tolist()
            record = Answered(served.model_version.identity.lineage, state.members[0].records, state.delay, keys)
            with suppress(BufferError, KafkaException):
                self._producer.produce(self._topic, msgspec.msgpack.encode(record), partition=0)
            self._producer.poll(0)

    def close(self) -> None:
        self._producer.flush(0.2)
        self._producer.purge()
        self._producer.close()

    def _failed(self, error: KafkaError, message: Message) -> None:
        if error.code() > 0 and not self._warned:  # the client's own codes tell of outages, which pass
            self._warned = True
            log.warning(UNMEASURED, explain(error, f"writing to {self._topic}"))
