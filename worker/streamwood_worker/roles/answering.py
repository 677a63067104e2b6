"""Send each request its answer from the served forest, and keep the metrics of that. For predictors and joiners."""

import time
from collections.abc import Callable, Sequence

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message
from confluent_kafka.admin import ResourceType

from streamwood.ensemble.answers import Answer
from streamwood.records.columns import Columns
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kafka.outbox import Outbox
from streamwood_worker.kafka.plan import BATCH_HEADER_BYTES, AnswerLimits, answer_limits
from streamwood_worker.roles.dead_letters import place_of
from streamwood_worker.roles.replies import Headers, Replies
from streamwood_worker.roles.role import Context
from streamwood_worker.roles.served import Served
from streamwood_worker.snapshots.adoption import join_settings


def limits_of_answers(cluster: Cluster) -> AnswerLimits:
    topic = cluster.names.predictions
    return answer_limits(topic, cluster.optional_configs(ResourceType.TOPIC, topic))


class Answering:
    def __init__(self, context: Context, limits: AnswerLimits, cancelled: Callable[[], bool]) -> None:
        self.served: Served | None = None
        self._context, self._limits, self._topic = context, limits, context.cluster.names.predictions
        self._replies = Replies(context.settings)
        self._metrics = context.metrics.predictor()
        self._outbox = Outbox(context.cluster, cancelled, largest_bytes=limits.largest_bytes)

    def take_newest_model(self) -> None:
        served = self._context.served.current
        if served and served is not self.served:
            self._require_same_join(served)
            self.served = served
            self._metrics.serving(served.shards, served.published_at)

    def answer(self, requests: list[Message]) -> None:
        started, headers = time.perf_counter(), list(map(_headers_of, requests))
        answers, statuses = self._replies.to(list(map(Message.value, requests)), headers, self.served)
        self._send(requests, headers, answers, statuses, started)

    def answer_rows(self, requests: list[Message], columns: Columns, rows: Sequence[int], since: float) -> list[Answer]:
        """Answer those of the requests that `rows` name, from their `columns`. `since` is a `perf_counter`."""
        headers = list(map(_headers_of, requests))
        answers = self._replies.answers(columns, headers, self.served)
        if len(rows) < len(requests):
            requests, headers = [requests[row] for row in rows], [headers[row] for row in rows]
            answers = [answers[row] for row in rows]
        encoded, statuses = self._replies.encoded(answers, list(map(Message.value, requests)), self.served)
        self._send(requests, headers, encoded, statuses, since)
        return answers

    def flush(self) -> None:
        self._outbox.flush()

    def close(self, keep_metrics: bool = True) -> None:
        if not keep_metrics:
            self._metrics.close()
        self._outbox.close()

    def _require_same_join(self, served: Served) -> None:
        """A forest that was given other features than it learned would answer wrongly, and nothing would show it."""
        ours, its = join_settings(self._context.settings), join_settings(served.edition.setup.settings)
        if ours != its:
            differing = [name for name in ours if ours[name] != its[name]] if ours and its else ["label_wait"]
            raise ClusterError(
                f"The model in {self._context.cluster.names.models} differs from this worker in "
                f"{', '.join(differing)}. Start the worker again, and give every worker the same settings."
            )

    def _send(
        self, requests: list[Message], headers: list[Headers], answers: list[bytes], statuses: list[str], since: float
    ) -> None:
        topic, send = self._topic, self._outbox.send
        keys = map(_key_or_place if self._limits.needs_keys else Message.key, requests)
        for row, (answer, key) in enumerate(zip(answers, keys, strict=True)):
            try:
                send(topic, answer, key, headers[row])
            except KafkaException as error:
                if error.args[0].code() != KafkaError.MSG_SIZE_TOO_LARGE:
                    raise
                statuses[row] = "error"
                self._refuse(requests[row], key)
        self._outbox.check()
        self._metrics.answered(statuses, time.perf_counter() - since)
        self._metrics.delivered(time.time() - np.array([request.timestamp()[1] for request in requests]) / 1000)

    def _refuse(self, request: Message, key: bytes | None) -> None:
        """In place of an answer that is too large."""
        refusal = self._replies.refusal(request.value(), self.served)
        if len(key or b"") + len(refusal) + BATCH_HEADER_BYTES > self._limits.largest_bytes:
            key = place_of(request) if self._limits.needs_keys else None
        self._outbox.send(self._topic, refusal, key)


def _key_or_place(request: Message) -> bytes:
    key = request.key()
    return place_of(request) if key is None else key


def _headers_of(request: Message) -> Headers:
    try:
        return request.headers()  # type: ignore[return-value]
    except (UnicodeDecodeError, SystemError):  # how the client meets a header name that is not UTF-8
        return None
