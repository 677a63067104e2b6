"""The predict role: answer every request, at least once, from the published forest."""

import logging
import time
from contextlib import ExitStack, closing, suppress

from confluent_kafka import Consumer, KafkaError, KafkaException, Message
from confluent_kafka import TopicPartition as Place

from streamwood_worker.kafka.clients import leave_group
from streamwood_worker.kafka.cluster import Position
from streamwood_worker.kafka.coordinators import GROUP_REMEDY
from streamwood_worker.kafka.failures import Cancelled, ClusterError, explain, without_errors
from streamwood_worker.kafka.receiving import in_batches, receive
from streamwood_worker.roles.intake import Intake
from streamwood_worker.roles.request_handler import RequestHandler, limits_of_answers
from streamwood_worker.roles.role import Context

BATCH_REQUESTS = 2000
COMMIT_SECONDS = 5.0  # while busy. A commit waits for delivery, and once a second that would set the p99
FAREWELL_SECONDS = 5.0  # for the last answers to be delivered; failing that, the next predictor gives them again
log = logging.getLogger(__name__)


class Predictor:
    def __init__(self, context: Context) -> None:
        self._context, self._cluster, self._names = context, context.cluster, context.cluster.names
        self._answered: Position = {}  # not yet committed
        self._joined = False
        self._give_up_at = float("inf")
        limits = limits_of_answers(self._cluster)
        self._mark_start()
        intake = Intake(context.registry, context.supervisor.stop.is_set)
        self._answering = RequestHandler(context, limits, self._out_of_time, intake)

    def run(self) -> None:
        stop = self._context.supervisor.stop
        while not self._context.served.loaded.wait(0.05):  # or it would answer not_ready while others have a model
            if stop.is_set():
                return
        with closing(self._answering), ExitStack() as stack:
            consumer = self._consumer()
            stack.callback(leave_group, consumer)
            consumer.subscribe([self._names.requests], self._assigned, self._revoked, self._lost)
            commit_at = 0.0
            while not stop.is_set():
                requests = receive(consumer, BATCH_REQUESTS, 0.1, f"reading {self._names.requests}")
                self._answering.take_newest_model()
                for batch in in_batches(requests):
                    self._answer(batch)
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

        def group_is_new(_: object, seconds: float) -> bool:
            """A partition that could not be looked up has no offset either. To start anew there would skip requests."""
            with closing(self._consumer()) as consumer:
                known = consumer.committed([Place(topic, partition) for partition in start], seconds)
            return all(place.offset < 0 for place in without_errors(known))

        def commit(*_: object) -> None:
            with closing(self._consumer()) as consumer:
                try:
                    places = [Place(topic, *place) for place in start.items()]
                    without_errors(consumer.commit(offsets=places, asynchronous=False))
                except KafkaException as error:
                    if error.args[0].code() != KafkaError.UNKNOWN_MEMBER_ID:  # another has joined, having done this
                        raise

        try:
            if self._cluster.ask(group_is_new):
                self._cluster.ask(commit)
        except KafkaException as error:
            cause = explain(error.args[0], f"finding where {self._names.predictors} stands")
            raise ClusterError(f"{cause} {GROUP_REMEDY}") from None

    def _answer(self, requests: list[Message]) -> None:
        self._answering.answer(requests)
        last = dict(zip(map(Message.partition, requests), requests, strict=True))
        self._answered |= {partition or 0: (request.offset() or 0) + 1 for partition, request in last.items()}

    def _commit(self, consumer: Consumer, wait: bool) -> None:
        """Only after delivery. A commit that fails costs repeated answers, never a lost one."""
        self._answering.flush()
        offsets = [Place(self._names.requests, *place) for place in self._answered.items()]
        self._answered = {}
        try:
            if wait:
                without_errors(consumer.commit(offsets=offsets, asynchronous=False))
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
