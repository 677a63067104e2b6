"""Write the events that were asked over HTTP to the request topic, and know whether Kafka is taking them."""

import logging
import math
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message

from streamwood_worker.http.description import ANSWER_SECONDS
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.outbox import ANY_PARTITION
from streamwood_worker.kafka.pulse import SILENCE_SECONDS, Pulse
from streamwood_worker.roles.intake import RECEIPT_HEADER

log = logging.getLogger(__name__)

Done = Callable[[KafkaError | None], None]  # any thread may call it


class Event(NamedTuple):
    key: bytes
    value: bytes
    headers: list[tuple[str, bytes]]
    timestamp: int


class RequestLog:
    def __init__(self, cluster: Cluster, is_users: bool) -> None:
        self._topic = cluster.names.requests
        if is_users:
            log.warning(
                "Events that are asked over HTTP are written to %s, as JSON. Its other readers see them", self._topic
            )
        # In our own topic, one partition keeps events in the order in which they were asked. In the user's, other
        # readers count on finding a key in its partition.
        self._partition = ANY_PARTITION if is_users else 0
        # What Kafka has not taken when the caller is refused is not sent later.
        self._producer = cluster.producer({"message.timeout.ms": int(1000 * ANSWER_SECONDS), "linger.ms": 0})
        self._closed = threading.Event()
        self._pulse, self._refused_at = Pulse(self._producer, self._topic, self._partition), -math.inf

    @property
    def takes_events(self) -> bool:
        """A refusal counts only for a while: once a load balancer sends no events, none could show that it is over."""
        return self._pulse.beats and time.monotonic() - self._refused_at > SILENCE_SECONDS

    def send(self, event: Event, done: Done) -> None:
        key, value, headers, timestamp = event
        report = partial(self._report, event, done)
        try:
            self._producer.produce(
                self._topic, value, key, self._partition, report, headers=[*headers], timestamp=timestamp
            )
        except BufferError:
            done(KafkaError(KafkaError._QUEUE_FULL))
        except KafkaException as error:
            report(error.args[0], None)

    def take_reports(self) -> None:
        """On a thread of its own, until `close`."""
        while not self._closed.is_set():
            self._producer.poll(0.05)
        self._producer.purge()

    def probe(self) -> None:
        """The same."""
        self._pulse.follow(self._closed)

    def close(self) -> None:
        self._closed.set()

    def _report(self, event: Event, done: Done, error: KafkaError | None, message: Message | None) -> None:
        if error is None:
            self._pulse.heard()
            self._refused_at = -math.inf
        elif error.code() != KafkaError.MSG_SIZE_TOO_LARGE:
            self._refused_at = time.monotonic()
            log.warning("An event that was asked over HTTP was not written to %s: %s", self._topic, error.str())
        elif (bare := [own for own in event.headers if own[0] != RECEIPT_HEADER]) != event.headers:
            return self.send(event._replace(headers=bare), done)  # the joiner then predicts it again
        return done(error)
