"""The one place where Kafka clients are configured, and the questions that we ask the brokers."""

import logging
import os
import re
import socket
import time
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import Any, NamedTuple, Self, TypeVar

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Producer, TopicCollection
from confluent_kafka import TopicPartition as Place
from confluent_kafka.admin import AdminClient, OffsetSpec

from streamwood_worker.config.settings import WorkerSettings, start_time
from streamwood_worker.kafka.failures import ClusterError, explain, raise_if_denied
from streamwood_worker.kafka.names import Names

Position = dict[int, int]  # the next offset to read, by partition
Client = TypeVar("Client")
Answer = TypeVar("Answer")
log = logging.getLogger(__name__)

_SECRET_KEY = re.compile(r"password|secret|passphrase|pem$|config$")


class TopicInfo(NamedTuple):
    id: str  # changes when the topic is deleted and created again
    partitions: int


class Cluster:
    """A Kafka cluster, as one model uses it. Entering connects; leaving turns Kafka's errors into ours."""

    has_admin_api = True  # whether topics can be created and their configs read

    def __init__(self, settings: WorkerSettings) -> None:
        self.settings = settings
        self.names = Names(settings)
        self.timeout = settings.connect_timeout_seconds
        self._quiet_until = 0.0
        self._connection_errors: list[KafkaError] = []
        self.admin = self._client(AdminClient, {}, {"error_cb": self._connection_errors.append})

    def __enter__(self) -> Self:
        self._connect()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, KafkaException):
            raise explain(error.args[0], f"using {self.settings.brokers}") from None

    def consumer(self, group: str, required: dict[str, Any]) -> Consumer:
        """A consumer of committed records that moves no offset by itself. The caller must close it."""
        tuning = {
            "fetch.queue.backoff.ms": 10,  # the default of a second starves a fast reader
            "queued.max.messages.kbytes": 8192,
            "fetch.max.bytes": 8 << 20,
            "fetch.wait.max.ms": 100,
            "fetch.error.backoff.ms": 50,
            "topic.metadata.refresh.interval.ms": 30_000,
        }
        ours = {"group.id": group, "isolation.level": "read_committed", "enable.auto.commit": False}
        if group == self.names.readers:
            ours["session.timeout.ms"] = 1000  # it has no session, but a user's max.poll.interval.ms must exceed this
        return self._client(Consumer, tuning, ours | required)

    def membership(self, assignor: str) -> dict[str, Any]:
        """What a consumer needs to join a group. The classic protocol works on Kafka 3 and fails over sooner."""
        session_ms = int(self.settings.session_timeout_seconds * 1000)
        return {
            "partition.assignment.strategy": assignor,
            "session.timeout.ms": session_ms,
            "heartbeat.interval.ms": min(500, session_ms // 4),  # members hear of a rebalance by heartbeat
        }

    def producer(self, required: dict[str, Any]) -> Producer:
        tuning = {
            "partitioner": "murmur2_random",  # as Java's, so that an answer's key lands where its user expects
            "compression.type": "lz4",
            "linger.ms": 1,
            "queue.buffering.max.kbytes": 16_384,
        }
        return self._client(Producer, tuning, {"enable.idempotence": True} | required)

    def describe(self, topic: str, timeout: float | None = None) -> TopicInfo | None:
        """None if there is no such topic."""
        admin = self.admin  # held, or another thread could replace it and so cancel the question
        asked = admin.describe_topics(TopicCollection([topic]), request_timeout=timeout or self.timeout)
        try:
            description = asked[topic].result()
        except KafkaException as error:
            if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            raise KafkaException(KafkaError(error.args[0].code(), f"topic {topic}: {error.args[0].str()}")) from None
        return TopicInfo(str(description.topic_id), len(description.partitions))

    def existing(self, topic: str) -> TopicInfo:
        info = self.describe(topic)
        if info is None:
            raise ClusterError(
                f"There is no topic {topic} on {self.settings.brokers}. Check the settings name and [topics]; "
                "`streamwood run` creates the topics, and `streamwood topics` lists them."
            )
        return info

    def offsets(
        self, topic: str, at: str, partitions: Iterable[int] | None = None, *, uncommitted: bool = False
    ) -> Position:
        """Where earliest, latest or a time lies. Latest stops at an open transaction, unless `uncommitted`."""
        partitions = range(self.existing(topic).partitions) if partitions is None else partitions
        milliseconds = start_time("the start", at)
        spec = OffsetSpec.for_timestamp(milliseconds) if milliseconds is not None else getattr(OffsetSpec, at)()
        wanted = {Place(topic, partition): spec for partition in partitions}
        isolation = IsolationLevel.READ_UNCOMMITTED if uncommitted else IsolationLevel.READ_COMMITTED

        def ask(admin: AdminClient) -> Position:
            asked = admin.list_offsets(wanted, isolation_level=isolation, request_timeout=self.timeout)
            return {place.partition: answer.result().offset for place, answer in asked.items()}

        found = self.patiently(lambda: ask(self.admin))
        after_the_last_record = [partition for partition, offset in found.items() if offset < 0]
        if milliseconds is not None and after_the_last_record:
            found |= self.offsets(topic, "latest", after_the_last_record)
        return found

    def members(self, group: str) -> list[tuple[str, list[int]]]:
        """Each member of a group: its client id, and the partitions that it holds."""

        def ask() -> Any:
            admin = self._client(AdminClient, {}, {})  # one that has outlived a broker's restart would only time out
            return admin.describe_consumer_groups([group], request_timeout=self.timeout)[group].result()

        return [
            (member.client_id, [place.partition for place in member.assignment.topic_partitions])
            for member in self.patiently(ask).members
        ]

    def deadline(self, extra: float = 0) -> Callable[[], bool]:
        """For a command, in the place where a role asks whether it was cancelled: it gives up with an error."""
        end = time.monotonic() + self.timeout + extra

        def expired() -> bool:
            if time.monotonic() > end:
                raise ClusterError(f"Kafka at {self.settings.brokers} did not answer in time. Try again.")
            return False

        return expired

    def patiently(self, attempt: Callable[[], Answer]) -> Answer:
        """Outlast an election, or a coordinator that is still loading."""
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                return attempt()
            except KafkaException as error:
                raise_if_denied(error.args[0], f"using {self.settings.brokers}")
                self.admin = self._client(AdminClient, {}, {})  # the old one keeps what it knew of leaders for minutes
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def _client(self, kind: Callable[[Any], Client], tuning: dict[str, Any], required: dict[str, Any]) -> Client:
        """The user's [kafka] table overrides our tuning, and never what is required."""
        common = {
            "client.id": f"streamwood-{socket.gethostname()}-{os.getpid()}",
            "socket.nagle.disable": True,
            "reconnect.backoff.max.ms": 1000,
            "log_level": 0,  # what matters arrives through error_cb
            "error_cb": self._log_error,
        }
        fixed = {"bootstrap.servers": self.settings.brokers, "allow.auto.create.topics": False}
        try:
            return kind(common | tuning | self.settings.kafka | fixed | required)
        except KafkaException as error:
            raise ClusterError(f"librdkafka refuses the [kafka] settings: {self._redacted(error.args[0])}") from None

    def _connect(self) -> None:
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                self.admin.cluster_id(timeout=0.5)
                return
            except KafkaException:
                self.admin.poll(0)
            causes = [error for error in self._connection_errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
            refused = [error for error in causes if error.code() == KafkaError._AUTHENTICATION]
            if refused or time.monotonic() > deadline:
                cause = self._redacted((refused or causes)[-1]) if causes else "no answer"
                raise ClusterError(
                    f"Cannot connect to Kafka at {self.settings.brokers}: {cause}. Nothing was started. "
                    "Check that it is running, the setting brokers, and any SASL or TLS settings under [kafka]."
                )

    def _log_error(self, error: KafkaError) -> None:
        """All of a worker's clients report the same outage, many times a second."""
        if error.code() != KafkaError._ALL_BROKERS_DOWN and time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + 5
            log.warning("Kafka: %s", self._redacted(error))

    def _redacted(self, error: KafkaError) -> str:
        text = error.str()
        for key, value in self.settings.kafka.items():
            if value and _SECRET_KEY.search(key):
                text = text.replace(value, "...")
        return text


def leave_group(consumer: Consumer) -> None:
    """Close a member. A rebalance that ends meanwhile can fail inside the client, which then raises SystemError."""
    try:
        consumer.close()
    except (KafkaException, SystemError) as error:
        log.debug("While leaving a group: %s", error)
