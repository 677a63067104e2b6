"""Send each request its answer from the served forest, and keep the metrics of that. For predictors and joiners."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message
from confluent_kafka.admin import ResourceType

from streamwood.ensemble import Ensemble
from streamwood.ensemble.answers import Prediction
from streamwood.envelopes.opening import opener_of
from streamwood.records.columns import Columns
from streamwood.records.decoder import Records
from streamwood.records.review_budget import ReviewBudget
from streamwood.records.wire import is_framed
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kafka.outbox import Outbox
from streamwood_worker.kafka.plan import BATCH_HEADER_BYTES, PredictionLimits, answer_limits
from streamwood_worker.roles.dead_letters import place_of
from streamwood_worker.roles.intake import Headers, Intake, Received, headers_of
from streamwood_worker.roles.replies import Replies
from streamwood_worker.roles.role import Context
from streamwood_worker.roles.served import Served
from streamwood_worker.snapshots.adoption import binding_join_settings, join_settings


def limits_of_answers(cluster: Cluster) -> PredictionLimits:
    topic = cluster.names.predictions
    return answer_limits(topic, cluster.optional_configs(ResourceType.TOPIC, topic))


class RequestHandler:
    def __init__(
        self,
        context: Context,
        limits: PredictionLimits,
        cancelled: Callable[[], bool],
        intake: Intake,
        receipts: bool = False,
    ) -> None:
        self.served: Served | None = None
        self._context, self._limits, self._topic = context, limits, context.cluster.names.predictions
        self._replies, self._intake = Replies(context.settings, context.answered), intake
        self._metrics = context.metrics.predictor()
        self._outbox = Outbox(context.cluster, cancelled, largest_bytes=limits.largest_bytes, receipts=receipts)

    def take_newest_model(self) -> None:
        served = self._context.served.current
        if served and served is not self.served:
            self._require_same_join(served)
            self.served = served
            self._metrics.serving(served.shards, served.published_at)
            self._context.metrics.set_shards(served.model_version.setup.shards)

    def receive(self, messages: list[Message]) -> Received:
        """The requests among them. It waits for the registry."""
        received = self._intake.take(messages, opener_of(self._context.settings, "requests"))
        if received.passed:
            self._context.metrics.intake.passed("requests", received.reasons)
        return received

    def answer(self, messages: list[Message]) -> None:
        started, received = time.perf_counter(), self.receive(messages)
        if received.messages:
            self.answer_rows(received, received.records, range(len(received.messages)), started)

    def answer_rows(
        self,
        received: Received,
        records: Records,
        rows: Sequence[int],
        since: float,
        given: Mapping[int, bytes] = {},
        budget: ReviewBudget | None = None,
    ) -> list[Prediction]:
        """Answer those of the requests that `rows` name, from their `records`. `since` is a `perf_counter`.

        `given` has the answers that other rows got over HTTP. They are passed on as they are, each in its turn.
        """
        requests, values, headers = received.messages, received.values, list(map(headers_of, received.messages))
        answers = self._answers(values, records, headers, rows, budget) if rows else []
        encoded, statuses = self._replies.encoded(answers, [values[row] for row in rows], self.served)
        by_row = {**dict(zip(rows, encoded, strict=True)), **given}
        unsent = {
            row for row in sorted(by_row) if not self._send(requests[row], values[row], headers[row], by_row[row])
        }
        self._outbox.check()
        if rows:
            statuses = ["error" if row in unsent else own for row, own in zip(rows, statuses, strict=True)]
            self._metrics.note(answers, self.served.forest if self.served else None)
            self._metrics.answered(statuses, time.perf_counter() - since)
            self._metrics.delivered(time.time() - np.array([requests[row].timestamp()[1] for row in rows]) / 1000)
        return answers

    def _answers(
        self,
        values: list[bytes | None],
        records: Records,
        headers: list[Headers],
        rows: Sequence[int],
        budget: ReviewBudget | None,
    ) -> list[Prediction]:
        if self._context.settings.answer_format == "avro" and any(map(is_framed, values)):
            lets_through = bool(self.served and self.served.forest.settings.let_through)
            self._replies.write_framed = self._intake.writer(f"{self._topic}-value", lets_through)
        if len(rows) < len(values) and isinstance(records, Columns):
            return self._replies.answers(records.of_rows(rows), [headers[row] for row in rows], self.served, budget)
        answers = self._replies.answers(records, headers, self.served, budget)
        return answers if len(rows) == len(values) else [answers[row] for row in rows]

    @property
    def explainer(self) -> Ensemble | None:
        """The forest that has given the last answers, if their explanations are to be logged."""
        return self.served.forest if self.served and self._context.settings.log_explanations else None

    def flush(self) -> None:
        self._outbox.flush()

    def mark(self) -> Callable[[], None]:
        return self._outbox.mark()

    def close(self) -> None:
        self._outbox.close()

    def _require_same_join(self, served: Served) -> None:
        """A forest that was given other features than it learned would answer wrongly, and nothing would show it."""
        ours, its = join_settings(self._context.settings), join_settings(served.model_version.setup.settings)
        binding = binding_join_settings(served.model_version.setup)
        if (
            differing := ["label_wait"]
            if bool(ours) != bool(its)
            else [n for n in binding if ours.get(n) != its.get(n)]
        ):
            raise ClusterError(
                f"The model in {self._context.cluster.names.models} differs from this worker in "
                f"{', '.join(differing)}. Start the worker again, and give every worker the same settings."
            )

    def _send(self, request: Message, value: bytes | None, headers: Headers, answer: bytes) -> bool:
        """Whether it fitted."""
        key = _key_or_place(request) if self._limits.needs_keys else request.key()
        try:
            self._outbox.send(self._topic, answer, key, headers)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.MSG_SIZE_TOO_LARGE:
                raise
            self._refuse(request, value, key)
            return False
        return True

    def _refuse(self, request: Message, value: bytes | None, key: bytes | None) -> None:
        """In place of an answer that is too large."""
        refusal = self._replies.refusal(value, self.served)
        if len(key or b"") + len(refusal) + BATCH_HEADER_BYTES > self._limits.largest_bytes:
            key = place_of(request) if self._limits.needs_keys else None
        self._outbox.send(self._topic, refusal, key)


def _key_or_place(request: Message) -> bytes:
    key = request.key()
    return place_of(request) if key is None else key
