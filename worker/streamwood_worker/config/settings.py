"""The settings of a worker: a model's, plus where and how it runs. Nothing heavy is imported: `--help` reads this."""

import difflib
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from streamwood.errors import SettingsError
from streamwood.settings import ModelSettings
from streamwood.source_settings import TOPIC_NAME

Sharding = Literal["trees", "records"]
SECRET_TABLES = ("kafka", "schema_registry")  # passed on to a client. Any of their values may be a secret

# librdkafka keys that the guarantees rest on, each with what to do instead.
GUARDED_KAFKA_KEYS = {
    **dict.fromkeys(("bootstrap.servers", "metadata.broker.list"), "Use the setting brokers."),
    **dict.fromkeys(("session.timeout.ms", "heartbeat.interval.ms"), "Use the setting session_timeout_seconds."),
    **dict.fromkeys(("group.id", "transactional.id"), "It is derived from the setting name."),
    "auto.offset.reset": "Use the settings train_from and requests_from.",
    "allow.auto.create.topics": "Use the setting create_topics.",
    **dict.fromkeys(
        (
            "acks",
            "request.required.acks",
            "enable.idempotence",
            "message.timeout.ms",
            "delivery.timeout.ms",
            "message.max.bytes",
            "isolation.level",
            "enable.auto.commit",
            "enable.auto.offset.store",
            "enable.partition.eof",
            "group.instance.id",
            "group.protocol",
            "partition.assignment.strategy",
        ),
        "Remove it.",
    ),
}


class Topics(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Other names for the topics. One that is left out is called `<name>.<key>`."""

    train: Annotated[str, Meta(pattern=TOPIC_NAME)] | None = None
    requests: Annotated[str, Meta(pattern=TOPIC_NAME)] | None = None
    predictions: Annotated[str, Meta(pattern=TOPIC_NAME)] | None = None
    errors: Annotated[str, Meta(pattern=TOPIC_NAME)] | None = None
    snapshots: Annotated[str, Meta(pattern=TOPIC_NAME)] | None = None
    models: Annotated[str, Meta(pattern=TOPIC_NAME)] | None = None
    history: Annotated[str, Meta(pattern=TOPIC_NAME)] | None = None
    answered: Annotated[str, Meta(pattern=TOPIC_NAME)] | None = None
    labels: Annotated[str, Meta(pattern=TOPIC_NAME)] | None = None
    waiting: Annotated[str, Meta(pattern=TOPIC_NAME)] | None = None
    join: Annotated[str, Meta(pattern=TOPIC_NAME)] | None = None
    journal: Annotated[str, Meta(pattern=TOPIC_NAME)] | None = None


TOPIC_KINDS = Topics.__struct_fields__
JOIN_TOPIC_KINDS = ("labels", "waiting", "join", "journal")  # only with label_wait


class WorkerSettings(ModelSettings, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Everything that a configuration file can hold."""

    name: Annotated[
        str, Meta(pattern=TOPIC_NAME, description="The model's name: the prefix of its topics and consumer groups.")
    ]
    brokers: Annotated[str, Meta(min_length=1, description="Kafka's addresses, as host:port,host:port.")] = (
        "localhost:9092"
    )
    shards: Annotated[int, Meta(ge=1, le=1000, description="Parts of the forest that trainers share out.")] = 1
    sharding: Annotated[
        Sharding, Meta(description="Each shard learns every record (trees), or only its partitions' (records).")
    ] = "trees"
    join_shards: Annotated[
        int, Meta(ge=1, le=64, description="With label_wait: how many workers can share the predictions.")
    ] = 1
    train_from: Annotated[str, Meta(description="Where a new model starts: earliest, latest, or a time.")] = "earliest"
    requests_from: Annotated[
        str, Meta(description="Where the first predictor starts: earliest, latest or an ISO time.")
    ] = "latest"
    create_topics: Annotated[bool, Meta(description="Create the topics that are missing.")] = True

    explain: Annotated[bool, Meta(description="Add an explanation to every prediction.")] = False
    log_explanations: Annotated[
        bool, Meta(description="With label_wait: log each event's explanation, for `streamwood why`.")
    ] = True
    answer_format: Annotated[
        Literal["json", "avro"], Meta(description="How a request that came through the schema registry is answered.")
    ] = "json"
    errors_payload: Annotated[
        bool, Meta(description="Put a bad record's first bytes in its dead letter, unless it may name an entity.")
    ] = True
    threads: Annotated[int, Meta(ge=1, le=256, description="Threads that each shard learns with.")] = 1
    snapshot_seconds: Annotated[
        float, Meta(gt=0, le=86_400, description="Time between a busy shard's snapshots; large ones wait longer.")
    ] = 30.0
    publish_seconds: Annotated[
        float,
        Meta(gt=0, le=86_400, description="Time between a busy shard's published models; large ones wait longer."),
    ] = 2.0
    restore_points: Annotated[
        bool, Meta(description="Keep a snapshot an hour for a day, and one a day for a week.")
    ] = True
    cache_dir: Annotated[
        Annotated[str, Meta(min_length=1)] | None,
        Meta(description="A folder on local disk for the waiting events that do not fit in memory."),
    ] = None
    # Longer than Kafka takes to replace a dead broker. A worker whose session ends first waits out a second one.
    session_timeout_seconds: Annotated[
        float, Meta(ge=1, le=300, description="How long a silent worker keeps its shards and requests.")
    ] = 20.0
    connect_timeout_seconds: Annotated[
        float, Meta(ge=1, le=3600, description="How long a command waits for Kafka before it gives up.")
    ] = 10.0

    http_port: Annotated[
        Annotated[int, Meta(ge=0, le=65_535)] | None,
        Meta(description="Answer POST /predict on this port; 0 takes a free one."),
    ] = None
    http_host: Annotated[str, Meta(description="The address that the HTTP port listens on.")] = "127.0.0.1"
    http_token: Annotated[
        Annotated[str, Meta(min_length=1)] | None, Meta(description="The bearer token that HTTP callers must send.")
    ] = None
    metrics_port: Annotated[
        int, Meta(ge=0, le=65_535, description="The port of /metrics, /healthz and /readyz; 0 takes a free one.")
    ] = 9464
    metrics_host: Annotated[str, Meta(description="The address that the metrics port listens on.")] = "127.0.0.1"
    log_format: Annotated[Literal["text", "json"], Meta(description="Log lines for people, or as JSON.")] = "text"
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Meta(description="The least that is logged.")
    ] = "info"

    topics: Annotated[Topics, Meta(description="Other names for the topics.")] = Topics()
    kafka: Annotated[dict[str, str], Meta(description="Passed to librdkafka, as for SASL and TLS.")] = msgspec.field(
        default_factory=dict
    )
    schema_registry: Annotated[
        dict[str, str], Meta(description="Passed to the registry's client: its url, credentials and TLS.")
    ] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        start_time("train_from", self.train_from)
        start_time("requests_from", self.requests_from)
        for key in self.kafka:
            if remedy := GUARDED_KAFKA_KEYS.get(key.removeprefix("topic.")):
                raise SettingsError(f"[kafka] sets {key}, which Streamwood's guarantees rest on. {remedy}")
        if (self.schema_registry or self.answer_format == "avro") and "url" not in self.schema_registry:
            raise SettingsError(
                "[schema_registry] has no url, and its other keys and answer_format need one. Give it there, or as the "
                "variable STREAMWOOD_SCHEMA_REGISTRY__URL."
            )
        kinds: dict[str, str] = {}
        shareable = {"requests", "labels" if self.label_wait else "train"}
        for kind in self.topic_kinds:
            other = kinds.setdefault(self.topic(kind), kind)
            if other != kind and {other, kind} != shareable:
                raise SettingsError(f"The {other} and {kind} topics are both {self.topic(kind)}. Give each its own.")
        for name in self.sources:
            if taken := kinds.get(self.source_topic(name)):
                raise SettingsError(
                    f"The source {name} would be read from {self.topic(taken)}, which is the model's {taken} topic. "
                    f"Give it another topic under [{'tables' if name in self.tables else 'streams'}.{name}]."
                )
        if self.one_table and self.label_id_field != self.id_field:
            raise SettingsError(
                f"{self.topic('labels')} holds both the events and their labels, so a row has one id. Remove id_field "
                "under [labels]."
            )

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        given = dict(given)
        for table in SECRET_TABLES:
            if isinstance(given.get(table), Mapping):
                given[table] = dict(_librdkafka_items(given[table]))
        if isinstance(given.get("topics"), Mapping):
            for kind in given["topics"].keys() - set(TOPIC_KINDS):
                nearest = difflib.get_close_matches(kind, TOPIC_KINDS, n=1, cutoff=0)[0]
                raise SettingsError(f"There is no topic {kind!r} to rename under [topics]. Did you mean {nearest!r}?")
        for name in ("train_from", "requests_from"):
            if isinstance(given.get(name), date | int):  # TOML has times and numbers of its own
                given[name] = str(given[name])
        return super().parse(given)

    @classmethod
    def without_model(cls, given: Mapping[str, Any]) -> Self:
        """For commands that only need to find the cluster: `target` and `task` may be left out, and mean nothing."""
        return cls.parse({"target": "(none)", "task": "classification", **given})

    @property
    def topic_kinds(self) -> list[str]:
        """Those that this model has."""
        unused = ("answered",) if self.label_wait else JOIN_TOPIC_KINDS
        return [kind for kind in TOPIC_KINDS if kind not in unused]

    @property
    def one_table(self) -> bool:
        """One topic holds the events and their labels, as the changes of a table whose label is filled in later."""
        return self.label_wait is not None and self.topic("requests") == self.topic("labels")

    def topic(self, kind: str) -> str:
        """The name of one of the TOPIC_KINDS."""
        return getattr(self.topics, kind) or f"{self.name}.{kind}"

    def source_topic(self, name: str) -> str:
        """That of a table or a stream. Two of them may share one."""
        return self.sources[name].topic or f"{self.name}.{name}"

    @property
    def source_topics(self) -> list[str]:
        return list(dict.fromkeys(map(self.source_topic, self.sources)))

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        hidden: dict[str, Any] = {table: dict.fromkeys(getattr(self, table), "...") for table in SECRET_TABLES}
        hidden |= {"http_token": self.http_token and "..."}
        return list((msgspec.structs.asdict(self) | hidden).items())

    def __repr__(self) -> str:
        return f"WorkerSettings({', '.join(f'{name}={value!r}' for name, value in self.__rich_repr__())})"


def start_time(setting: str, start: str) -> int | None:
    """The milliseconds since 1970 that `start` names, or None for earliest and latest."""
    if start in ("earliest", "latest"):
        return None
    if start.isdecimal() and 12 <= len(start) <= 13:
        return int(start)
    try:
        moment = datetime.fromisoformat(start)
    except ValueError:
        raise SettingsError(
            f"{setting} is {start!r}. Give earliest, latest, a time such as 2026-03-01T12:00:00Z, "
            "or milliseconds since 1970."
        ) from None
    return max(0, int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))


def _librdkafka_items(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """TOML reads an unquoted `sasl.username` as a nested table, and a variable's name cannot hold dots."""
    for key, value in table.items():
        name = prefix + key.lower().replace("_", ".")
        if isinstance(value, Mapping):
            yield from _librdkafka_items(value, f"{name}.")
        else:
            yield name, str(value).lower() if isinstance(value, bool) else str(value)
