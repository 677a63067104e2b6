"""One model on a broker: start its workers, feed it, and look at its topics as an outsider would."""

import json
import subprocess
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from ops.rig.process import ROOT, STREAMWOOD, WorkerProcess, wait_for
from streamwood.ensemble import Ensemble
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.topics import create_missing
from streamwood_worker.runtime import Worker
from streamwood_worker.snapshots.manifest import Manifest
from streamwood_worker.snapshots.status import ShardStatus, shard_statuses
from streamwood_worker.snapshots.transfer import export_model


class Deployment:
    """`given` are settings. The name is unique, so deployments can share a broker."""

    def __init__(self, brokers: str, folder: Path, **given: Any) -> None:
        self.given = {"name": f"m{uuid.uuid4().hex[:10]}", "brokers": brokers, "connect_timeout_seconds": 60, **given}
        self.settings = WorkerSettings.parse(self.given)
        self.cluster = Cluster(self.settings)
        self.names, self.folder = self.cluster.names, folder
        options = {"enable.idempotence": True, "socket.timeout.ms": 5000, "log_level": 0}  # soon off a paused broker
        self.producer = Producer({"bootstrap.servers": brokers, **options})
        self.processes: list[WorkerProcess] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        for process in self.processes:
            process.kill()
        self.producer.purge()

    def create_topics(self, *kinds: str) -> None:
        create_missing(self.cluster, self.settings, kinds or self.settings.topic_kinds)

    def create_topic(self, kind: str, partitions: int, config: dict[str, str] | None = None) -> None:
        """As a user would, ahead of the workers."""
        topic = NewTopic(self.settings.topic(kind), partitions, config=config or {})
        for made in self.cluster.admin.create_topics([topic]).values():
            made.result()

    def config(self, **overrides: Any) -> Path:
        """The settings as a TOML file."""
        path = self.folder / f"{uuid.uuid4().hex[:8]}.toml"
        path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in (self.given | overrides).items()))
        return path

    def start(
        self,
        *roles: str,
        program: Sequence[str] = STREAMWOOD,
        environment: Mapping[str, str] | None = None,
        **overrides: Any,
    ) -> WorkerProcess:
        arguments = [f"--config={self.config(**overrides)}", *(f"--role={role}" for role in roles)]
        log = self.folder / f"{self.settings.name}-{len(self.processes)}.log"
        self.processes.append(WorkerProcess(arguments, log, environment or {}, program))
        return self.processes[-1]

    @contextmanager
    def embedded(self, *roles: str, **overrides: Any) -> Iterator[Worker]:
        """The same roles inside this process, ready: much quicker to start, but not to be killed."""
        given = self.given | overrides
        with Cluster(WorkerSettings.parse(given)) as cluster, Worker(cluster, roles, given) as worker:
            wait_for(lambda: worker.supervisor.failure or not worker.unready(), "the worker to be ready", every=0.02)
            worker.check()
            yield worker

    def command(
        self, *arguments: object, program: Sequence[str] = STREAMWOOD, **overrides: Any
    ) -> subprocess.CompletedProcess[str]:
        line = [sys.executable, *program, *map(str, arguments), f"--config={self.config(**overrides)}"]
        return subprocess.run(line, capture_output=True, text=True, timeout=300, cwd=ROOT)

    def send(self, kind: str, records: Iterable[Any], **options: Any) -> None:
        """`kind` may name a source. Dictionaries go as JSON, anything else as it is. `options` go to `produce`."""
        topic = self.settings.source_topic(kind) if kind in self.settings.sources else self.settings.topic(kind)
        for record in records:
            value = json.dumps(record).encode() if isinstance(record, dict) else record
            while len(self.producer) > 50_000:
                self.producer.poll(0.01)
            self.producer.produce(topic, value, **options)
        wait_for(lambda: self.producer.flush(1) == 0, f"delivery to {topic}")

    def messages(self, kind: str, partition: int = 0, isolation: str = "read_committed") -> list[Message]:
        """Everything that a partition holds now."""
        return list(self.read(kind, partition, isolation))

    def read(
        self, kind: str, partition: int = 0, isolation: str = "read_committed", start: int = 0
    ) -> Iterator[Message]:
        """The same, for more than should be held at once, or from an offset."""
        options = {"group.id": "outsider", "enable.partition.eof": True, "fetch.wait.max.ms": 10, "log_level": 0}
        options |= {
            "bootstrap.servers": self.settings.brokers,
            "isolation.level": isolation,
            "enable.auto.commit": False,
        }
        with closing(Consumer(options | {"fetch.queue.backoff.ms": 10})) as consumer:
            consumer.assign([TopicPartition(self.settings.topic(kind), partition, start or OFFSET_BEGINNING)])
            while True:
                message = wait_for(lambda: [one] if (one := consumer.poll(1)) is not None else None, kind, every=0)[0]
                if (error := message.error()) is None:
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    return

    def manifests(self, kind: str, shard: int = 0) -> list[Manifest]:
        """Those that were committed, oldest first."""
        messages = self.messages(kind, shard)
        return [
            Manifest.from_bytes(each.value() or b"") for each in messages if (each.key() or b"").endswith(b"manifest")
        ]

    def answers(self, ids: Iterable[object]) -> list[dict[str, Any]]:
        """Wait until each of these requests has a JSON answer, and give the first to each."""
        wanted = list(ids)

        def found() -> list[dict[str, Any]] | None:
            answers = [json.loads(message.value() or b"") for message in reversed(self.messages("predictions"))]
            by_id = {answer.get("id"): answer for answer in answers}
            return [by_id[each] for each in wanted] if by_id.keys() >= set(wanted) else None

        return wait_for(found, f"{len(wanted)} answers", every=0.2)

    def ask(self, *requests: dict[str, Any]) -> list[dict[str, Any]]:
        identified = [request | {"id": uuid.uuid4().hex} for request in requests]
        self.send("requests", identified)
        return self.answers(request["id"] for request in identified)

    def status(self) -> list[ShardStatus]:
        return shard_statuses(self.cluster)

    def caught_up(self) -> list[int]:
        """Wait until every shard's snapshot has reached the end of the training topic; give the records learned."""

        def learned() -> list[int] | None:
            shards = self.status()
            return [shard.records_learned for shard in shards] if all(shard.lag == 0 for shard in shards) else None

        return wait_for(learned, "every shard's snapshot to catch up", every=0.25)

    def export(self) -> Ensemble:
        return export_model(self.cluster)[0]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {_toml(inner)}' for key, inner in value.items()) + "}"
    return json.dumps(value)
