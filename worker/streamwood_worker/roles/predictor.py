"""The predict role: answer every request, at least once, from the published forest."""

import logging
import time
from contextlib import ExitStack, closing, suppress

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Message
from confluent_kafka import TopicPartition as Place

from streamwood_worker.kafka.cluster import Position, leave_group
from streamwood_worker.kafka.failures import Cancelled
from streamwood_worker.kafka.outbox import Outbox
from streamwood_worker.kafka.tail import receive
from streamwood_worker.roles.replies import Headers, Replies
from streamwood_worker.roles.role import Context
from streamwood_worker.roles.served import Served

BATCH_REQUESTS = 2000
COMMIT_SECONDS = 5.0  # while busy. A commit waits for delivery, and once a second that would set the p99
FAREWELL_SECONDS = 5.0  # for the last answers to be delivered; failing that, the next predictor gives them again
LONGEST_KEY_BYTES = 500_000  # that still leaves room for a refusal
log = logging.getLogger(__name__)


class Predictor:
    def __init__(self, context: Context) -> None:
        self._context, self._cluster, self._names = context, context.cluster, context.cluster.names
        self._metrics = context.metrics.predictor()
        self._served: Served | None = None
        self._answered: Position = {}  # not yet committed
        self._joined = False
        self._give_up_at = float("inf")
        self._outbox = Outbox(self._cluster, self._out_of_time)
        self._cluster.patiently(self._mark_start)

    def run(self) -> None:
        stop, replies = self._context.supervisor.stop, Replies(self._context.settings)
        while not self._context.served.loaded.wait(0.05):  # or it would answer not_ready while others have a model
            if stop.is_set():
                return
        with closing(self._outbox), ExitStack() as stack:
            consumer = self._consumer()
            stack.callback(leave_group, consumer)
            consumer.subscribe([self._names.requests], self._assigned, self._revoked, self._lost)
            commit_at = 0.0
            while not stop.is_set():
                requests = receive(consumer, BATCH_REQUESTS, 0.1, f"reading {self._names.requests}")
                self._take_newest_model()
                if requests:
                    self._answer(requests, replies)
                if self._answered and (not requests or time.monotonic() > commit_at):
                    self._commit(consumer, wait=False)
                    commit_at = time.monotonic() + COMMIT_SECONDS
            self._revoked(consumer, [])

    def unready(self) -> list[str]:
        if not self._context.served.loaded.is_set():
            return ["loading the published model"]
        return [] if self._joined else ["joining the predictors' group"]

    def _consumer(self) -> Consumer:
        # The start is committed before anyone joins, so a partition without an offset is a new one: read all of it.
        options = self._cluster.membership("roundrobin") | {"auto.offset.reset": "earliest"}
        return self._cluster.consumer(self._names.predictors, options)

    def _mark_start(self) -> None:
        """Commit `requests_from` now. Left until the first assignment, "latest" would skip what arrives meanwhile."""
        topic = self._names.requests
        start = self._cluster.offsets(topic, self._context.settings.requests_from)
        with closing(self._consumer()) as consumer:
            known = consumer.committed([Place(topic, partition) for partition in start], self._cluster.timeout)
            if all(place.offset < 0 for place in known):
                try:
                    consumer.commit(offsets=[Place(topic, *place) for place in start.items()], asynchronous=False)
                except KafkaException as error:
                    if error.args[0].code() != KafkaError.UNKNOWN_MEMBER_ID:  # another has joined, having done this
                        raise

    def _take_newest_model(self) -> None:
        served = self._context.served.current
        if served and served is not self._served:
            self._served = served
            self._metrics.serving(served.shards, served.published_at)

    def _answer(self, requests: list[Message], replies: Replies) -> None:
        started, topic, send = time.perf_counter(), self._names.predictions, self._outbox.send
        headers = list(map(_headers_of, requests))
        answers, statuses = replies.to(list(map(Message.value, requests)), headers, self._served)
        for row, (answer, key) in enumerate(zip(answers, map(Message.key, requests), strict=True)):
            try:
                send(topic, answer, key, headers[row])
            except KafkaException as error:
                if error.args[0].code() != KafkaError.MSG_SIZE_TOO_LARGE:
                    raise
                statuses[row] = "error"
                fitting_key = key if len(key or b"") <= LONGEST_KEY_BYTES else None
                send(topic, replies.refusal(requests[row].value(), self._served), fitting_key)
        self._outbox.check()
        last = dict(zip(map(Message.partition, requests), requests, strict=True))
        self._answered |= {partition or 0: (request.offset() or 0) + 1 for partition, request in last.items()}
        self._metrics.answered(statuses, time.perf_counter() - started)
        self._metrics.delivered(time.time() - np.array([request.timestamp()[1] for request in requests]) / 1000)

    def _commit(self, consumer: Consumer, wait: bool) -> None:
        """Only after delivery. A commit that fails costs repeated answers, never a lost one."""
        self._outbox.flush()
        offsets = [Place(self._names.requests, *place) for place in self._answered.items()]
        self._answered = {}
        try:
            if wait:
                consumer.commit(offsets=offsets, asynchronous=False)
            else:
                consumer.commit(offsets=offsets, asynchronous=True)
        except KafkaException as error:
            log.warning("Some requests will be answered again: %s", error.args[0].str())

    def _assigned(self, consumer: Consumer, places: list[Place]) -> None:
        self._joined = True
        log.info("Answering %s, partitions %s", self._names.requests, sorted(place.partition for place in places))

    def _revoked(self, consumer: Consumer, places: list[Place]) -> None:
        if self._answered:
            with suppress(Cancelled):
                self._commit(consumer, wait=True)

    def _lost(self, consumer: Consumer, places: list[Place]) -> None:
        self._answered = {}

    def _out_of_time(self) -> bool:
        if self._context.supervisor.stop.is_set():
            self._give_up_at = min(self._give_up_at, time.monotonic() + FAREWELL_SECONDS)
        return time.monotonic() > self._give_up_at


def _headers_of(request: Message) -> Headers:
    try:
        return request.headers()  # type: ignore[return-value]
    except (UnicodeDecodeError, SystemError):  # how the client meets a header name that is not UTF-8
        return None
