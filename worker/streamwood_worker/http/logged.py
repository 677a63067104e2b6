"""With a join, an event goes through the request topic. So the joiner answers it, logs it, and gives it its label."""

import asyncio
import logging
import threading
import uuid
from contextlib import closing, suppress
from itertools import count

from confluent_kafka import KafkaError, KafkaException, Message

from streamwood.ensemble.answers import error_answer
from streamwood.envelopes.opening import Passed, opener_of
from streamwood.records.wire import decode_all, encode_json
from streamwood_worker.http.app import Refusal
from streamwood_worker.http.description import ANSWER_SECONDS
from streamwood_worker.http.direct import EXPLAINED, NO_REQUEST
from streamwood_worker.kafka.plan import LARGEST_MESSAGE_BYTES
from streamwood_worker.kafka.tail import TopicTail
from streamwood_worker.roles.intake import Headers, headers_of
from streamwood_worker.roles.role import Context

ASKED_HEADER = "streamwood-http"  # an answer repeats its request's headers
log = logging.getLogger(__name__)

Awaited = asyncio.Future[bytes]


class Logged:
    def __init__(self, context: Context) -> None:
        cluster, self._topic = context.cluster, context.cluster.names.requests
        if context.settings.topics.requests:
            log.warning(
                "Events that are asked over HTTP are written to %s, as JSON. Its other readers see them", self._topic
            )
        self._opener = opener_of(context.settings, "requests")
        self._marks = (f"{uuid.uuid4().hex}/{number}".encode() for number in count())
        self._awaited: dict[bytes, Awaited] = {}
        self._closed = threading.Event()
        # What Kafka has not taken when the caller is refused is not sent later.
        self._producer = cluster.producer({"message.timeout.ms": int(1000 * ANSWER_SECONDS), "linger.ms": 0})
        self._answers = TopicTail(cluster, cluster.names.predictions, "latest")

    async def ask(self, records: list[bytes], explain: bool) -> list[bytes]:
        loop, awaited = asyncio.get_running_loop(), dict[bytes, Awaited]()
        try:
            for record, is_event in zip(records, self._are_events(records), strict=True):
                mark = next(self._marks)
                answer = awaited[mark] = self._awaited[mark] = loop.create_future()
                if is_event:
                    self._send(record, [(ASKED_HEADER, mark), *(EXPLAINED or () if explain else ())], answer)
                else:
                    answer.set_result(encode_json(error_answer(NO_REQUEST)))
            async with asyncio.timeout(ANSWER_SECONDS):
                return [await answer for answer in awaited.values()]
        except (TimeoutError, BufferError):
            raise _unavailable(f"Kafka or the joiner did not answer within {ANSWER_SECONDS:g} s") from None
        finally:
            for mark, answer in awaited.items():
                del self._awaited[mark]
                if answer.done() and not answer.cancelled():
                    answer.exception()  # or asyncio would log each one that was not awaited

    def follow(self) -> None:
        """Hand each answer to the request that waits for it, until `close`."""
        with closing(self._answers):
            while not self._closed.is_set():
                self._producer.poll(0)
                for message in self._answers.read(0.05):
                    if self._awaited and (
                        answer := self._awaited.get(dict(headers_of(message) or ()).get(ASKED_HEADER, b""))
                    ):
                        _settle(answer, message.value() or b"")
        self._producer.purge()

    def close(self) -> None:
        self._closed.set()

    def _send(self, record: bytes, headers: Headers, answer: Awaited) -> None:
        def delivered(error: KafkaError | None, message: Message) -> None:
            if error:
                log.warning("An event that was asked over HTTP was not written to %s: %s", self._topic, error.str())
                _settle(answer, _unavailable(f"Kafka did not take the event ({error.name()})"))

        try:  # to one partition, so that events are joined in the order in which they were asked
            self._producer.produce(self._topic, record, partition=0, headers=headers, on_delivery=delivered)
        except KafkaException as error:
            if error.args[0].code() == KafkaError.MSG_SIZE_TOO_LARGE:
                raise Refusal(
                    413, "too_large", f"An event has over {LARGEST_MESSAGE_BYTES:,} bytes. Send less."
                ) from None
            raise _unavailable(f"Kafka did not take the event ({error.args[0].name()})") from None

    def _are_events(self, records: list[bytes]) -> list[bool]:
        """The joiner would not answer a delete."""
        if self._opener is None:
            return [True] * len(records)
        return [not isinstance(self._opener.open(record), Passed) for record in decode_all(records)[0]]


def _settle(answer: Awaited, outcome: bytes | Refusal) -> None:
    """From another thread. After a crash, the joiner may answer twice."""

    def settle() -> None:
        if not answer.done():
            answer.set_exception(outcome) if isinstance(outcome, Refusal) else answer.set_result(outcome)

    with suppress(RuntimeError):  # the server has stopped
        answer.get_loop().call_soon_threadsafe(settle)


def _unavailable(cause: str) -> Refusal:
    remedy = "The event may or may not be logged. Send it again with the same id: it is learned only once."
    return Refusal(503, "unavailable", f"{cause}. {remedy}")
