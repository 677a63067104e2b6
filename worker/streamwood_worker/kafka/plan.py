"""The topics and ACLs that a model needs. No Kafka call is made here."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

from streamwood.durations import DAY, rounded
from streamwood.settings import ModelSettings
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kafka.names import Names

STATE_TOPICS = ("snapshots", "models")  # compacted, with a partition for each shard
JOIN_STATE_TOPICS = ("join", "journal")  # the same, for each shard of the join
HISTORY_PARTITIONS = 2
LARGEST_MESSAGE_BYTES = 1_000_000  # librdkafka's default, a little under the broker's
REQUEST_PARTITIONS = 4  # how many predictors can share the requests
MIB = 1 << 20
# What a managed service may refuse to set. The first two only tune, and the last is usually the default.
OPTIONAL_CONFIGS = ("segment.bytes", "min.compaction.lag.ms", "max.message.bytes")
BATCH_HEADER_BYTES = 200  # a broker's limit is on a batch of records, with its header
RETAINED_TOPICS = ("requests", "labels", "waiting")  # made with an ample retention. Only the last must have one
SPARE_RETENTION_MS = 7 * DAY  # for an outage, as Kafka's default allows the other topics
LEAST_ANSWER_BYTES = 1000  # the least limit that librdkafka takes
# The timestamp of a table's row that is known from the start. The header says the same where Kafka would not keep it.
FROM_THE_START, FROM_THE_START_HEADER = 1, "streamwood-from-the-start"

# What each role does with each topic. Read and Write each imply Describe.
TOPIC_ACCESS: dict[str, dict[str, tuple[str, ...]]] = {
    "train": {
        "train": ("Read",),
        "errors": ("Write",),
        "snapshots": ("Read", "Write", "DescribeConfigs"),
        "models": ("Read", "Write", "DescribeConfigs"),
        "history": ("Read", "Write", "DescribeConfigs"),
        "answered": ("Read",),
    },
    "predict": {
        "requests": ("Read",),
        "predictions": ("Write", "DescribeConfigs"),
        "models": ("Read",),
        "answered": ("Write",),
    },
    "monitor": {"train": ("Read",), "requests": ("Read",), "models": ("Read",)},
}
# With label_wait, these take the places of those above. DescribeConfigs lets a short retention be refused.
JOIN_TOPIC_ACCESS: dict[str, dict[str, tuple[str, ...]]] = {
    "train": TOPIC_ACCESS["train"] | {"join": ("Read",), "journal": ("Read",)},
    "predict": TOPIC_ACCESS["predict"]
    | {
        "labels": ("Read",),
        "waiting": ("Read", "Write", "DescribeConfigs"),
        "join": ("Read", "Write", "DescribeConfigs"),
        "journal": ("Read", "Write", "DescribeConfigs"),
        "train": ("Read", "Write", "DescribeConfigs"),
        "errors": ("Write",),
    },
    "monitor": {"train": ("Read",), "waiting": ("Read",), "models": ("Read",), "join": ("Read",)},
}
SOURCE_ACCESS = {"predict": ("Read", "DescribeConfigs"), "train": ("Describe",)}  # the second is for `status`
log = logging.getLogger(__name__)


class TopicPlan(NamedTuple):
    name: str
    partitions: int
    configs: dict[str, str]


class PredictionLimits(NamedTuple):
    """What the predictions topic takes."""

    largest_bytes: int
    needs_keys: bool


class Acl(NamedTuple):
    resource: str  # topic, group or transactional-id, as kafka-acls.sh spells them
    name: str
    operations: tuple[str, ...]
    pattern: str = "literal"


def topic_plan(settings: WorkerSettings, kind: str) -> TopicPlan:
    if kind in (*STATE_TOPICS, *JOIN_STATE_TOPICS, "history"):
        # The cleaner never touches the segment being written, so a segment should hold only a few generations.
        shards = settings.join_shards if kind in JOIN_STATE_TOPICS else settings.shards
        shard_bytes = 32 * MIB if kind in JOIN_STATE_TOPICS else int(settings.model_memory_mb * MIB / shards)
        configs = {
            "cleanup.policy": "compact",
            "segment.bytes": str(min(max(2 * shard_bytes, 8 * MIB), 1024 * MIB)),
            "min.compaction.lag.ms": "120000",  # time for a reader to finish a generation that has been replaced
            "max.message.bytes": "1048588",
        }
        if kind == "journal":  # the largest joins take hours to restore, and then need what came meanwhile
            configs["min.compaction.lag.ms"] = str(DAY // 4)
        return TopicPlan(settings.topic(kind), HISTORY_PARTITIONS if kind == "history" else shards, configs)
    partitions = {"train": settings.shards if settings.sharding == "records" else 1, "requests": REQUEST_PARTITIONS}
    partitions["waiting"] = settings.join_shards
    retention = {"retention.ms": str(ample_retention(settings))} if settings.label_wait else {}
    return TopicPlan(settings.topic(kind), partitions.get(kind, 1), retention if kind in RETAINED_TOPICS else {})


def source_plan(settings: WorkerSettings, topic: str) -> TopicPlan:
    """A table's topic is compacted, once a replay has had time to meet a key's earlier rows. A stream needs each."""
    tables, streams = _read_as(settings, topic)
    retention = str(ample_retention(settings))
    if streams:
        return TopicPlan(topic, 1, {"retention.ms": "-1" if tables else retention})
    return TopicPlan(topic, 1, {"cleanup.policy": "compact", "min.compaction.lag.ms": retention})


def _read_as(settings: WorkerSettings, topic: str) -> tuple[list[str], list[str]]:
    """The tables and the streams that are read from it."""
    names = [name for name in settings.sources if settings.source_topic(name) == topic]
    return [name for name in names if name in settings.tables], [name for name in names if name in settings.streams]


def ample_retention(settings: ModelSettings) -> int:
    """In milliseconds. An event waits longer than `label_wait` while the labels are down, or no later event comes."""
    return 2 * settings.wait_ms + SPARE_RETENTION_MS


def configs_to_try(plan: TopicPlan) -> Iterator[dict[str, str]]:
    """All of the plan's configs first, then with as few of the optional ones left out as can be."""
    optional = [name for name in OPTIONAL_CONFIGS if name in plan.configs]
    for count in range(len(optional) + 1):
        for left_out in combinations(optional, count):
            yield {name: value for name, value in plan.configs.items() if name not in left_out}


def topic_access(settings: WorkerSettings, role: str) -> dict[str, tuple[str, ...]]:
    access = (JOIN_TOPIC_ACCESS if settings.label_wait else TOPIC_ACCESS)[role]
    access = {kind: operations for kind, operations in access.items() if kind in settings.topic_kinds}
    if role == "predict" and settings.label_wait and settings.http_port is not None:  # it logs those events
        return access | {"requests": (*access["requests"], "Write")}
    return access


def topic_kinds(settings: WorkerSettings, roles: Iterable[str]) -> list[str]:
    """Those that the roles cannot do without."""
    used = {kind for role in roles for kind in topic_access(settings, role)} - {"history", "answered"}
    return [kind for kind in settings.topic_kinds if kind in used]


def acls(settings: WorkerSettings, role: str) -> list[Acl]:
    """The least that a role needs when the topics exist."""
    names, access = Names(settings), topic_access(settings, role)
    task = {"train": names.training, "predict": names.joining if settings.label_wait else None}.get(role)
    needed = [Acl("topic", settings.topic(kind), operations) for kind, operations in access.items()]
    needed += [Acl("topic", topic, SOURCE_ACCESS[role]) for topic in settings.source_topics if role in SOURCE_ACCESS]
    needed.append(Acl("group", names.readers, ("Describe",)))
    group = task.group if task else {"predict": names.predictors, "monitor": names.monitor}[role]
    needed.append(Acl("group", group, ("Read",)))
    if role == "train" and settings.label_wait:  # for `status` and `import`, which look at the join
        needed += [Acl("topic", settings.topic(kind), ("Describe",)) for kind in RETAINED_TOPICS]
        needed.append(Acl("group", names.joiners, ("Describe",)))
    if task:
        needed.append(Acl("transactional-id", task.transactional_prefix, ("Write",), "prefixed"))
    return needed


def check_state_topic(topic: str, configs: Mapping[str, str]) -> None:
    """Refuse a topic on which a stored shard would be lost, or could not be written."""
    if configs["cleanup.policy"] != "compact":
        raise ClusterError(
            f"Topic {topic} has cleanup.policy={configs['cleanup.policy']}, so Kafka would discard the model. "
            "Nothing was started. Set cleanup.policy=compact on it, or name another under [topics]."
        )
    check_record_size(topic, configs, "a chunk of the model")


def check_record_size(topic: str, configs: Mapping[str, str], largest: str) -> None:
    if int(configs.get("max.message.bytes", LARGEST_MESSAGE_BYTES)) < LARGEST_MESSAGE_BYTES:
        raise ClusterError(
            f"Topic {topic} has max.message.bytes={configs['max.message.bytes']}, too little for {largest}. "
            f"Nothing was started. Raise it to {LARGEST_MESSAGE_BYTES} or more."
        )


def check_retention(topic: str, configs: Mapping[str, str], settings: WorkerSettings) -> None:
    """Refuse a topic that forgets a record before its wait is over. No configs means that they cannot be read."""
    if "retention.ms" not in configs:
        log.warning(
            "The retention of %s cannot be seen without DescribeConfigs. Make sure that it is at least label_wait, %s",
            *(topic, settings.label_wait),
        )
        return
    if "delete" not in configs.get("cleanup.policy", "delete"):
        return
    if 0 <= (retention := int(configs["retention.ms"])) < settings.wait_ms:
        raise ClusterError(
            f"Topic {topic} has retention.ms={retention} (about {rounded(retention)[1]}), which is shorter than "
            f"label_wait, {settings.label_wait}. Nothing was started. Raise it, as with `kafka-configs.sh --alter "
            f"--topic {topic} --add-config retention.ms={ample_retention(settings)}`, or lower label_wait."
        )
    if int(configs.get("retention.bytes", -1)) >= 0:
        log.warning(
            "Topic %s has retention.bytes=%s, so Kafka may delete a record before label_wait, %s, is over",
            *(topic, configs["retention.bytes"], settings.label_wait),
        )


def expires(configs: Mapping[str, str]) -> bool:
    """Whether Kafka deletes a topic's records by their age."""
    return "delete" in configs.get("cleanup.policy", "") and int(configs.get("retention.ms", -1)) >= 0


def keeps_old_timestamps(configs: Mapping[str, str]) -> bool:
    """Whether a record that is stamped 1970 is taken, and stays as it is. Not if the configs are unknown."""
    limits = (configs.get(f"message.timestamp.{name}.max.ms", 2**63) for name in ("before", "difference"))
    is_taken = min(map(int, limits)) > 1000 * time.time()
    return is_taken and configs.get("message.timestamp.type") == "CreateTime" and not expires(configs)


def source_topic_warning(settings: WorkerSettings, topic: str, configs: Mapping[str, str]) -> str | None:
    """No refusal: the topic may be another team's, and the join keeps what it has read."""
    tables, streams = _read_as(settings, topic)
    if streams and "compact" in configs.get("cleanup.policy", ""):
        return (
            f"Topic {topic} is compacted, so a join that reads it from its start finds only the last row of each Kafka "
            f"key, and the stream {streams[0]} counts too few. Set cleanup.policy=delete on it"
        )
    if tables and expires(configs):
        remedy = "retention.ms=-1" if streams else "cleanup.policy=compact"
        return (
            f"Topic {topic} has retention.ms={configs['retention.ms']}, so a join that reads it from its start will "
            f"lack the older rows of the table {tables[0]}. Set {remedy} on it"
        )
    return None


def answer_limits(topic: str, configs: Mapping[str, str]) -> PredictionLimits:
    """Adapt to a predictions topic that would refuse some answers, and say so. Unknown configs count as defaults."""
    limit = int(configs.get("max.message.bytes", MIB))
    limits = PredictionLimits(
        min(limit - BATCH_HEADER_BYTES, LARGEST_MESSAGE_BYTES), "compact" in configs.get("cleanup.policy", "")
    )
    if limits.largest_bytes < LEAST_ANSWER_BYTES:
        raise ClusterError(
            f"Topic {topic} has max.message.bytes={limit}, too little for an answer. "
            f"Nothing was started. Raise it to {LARGEST_MESSAGE_BYTES} or more."
        )
    if limit < LARGEST_MESSAGE_BYTES:
        log.warning(
            "Topic %s has max.message.bytes=%d, so a larger answer is replaced by an unsendable error. Raise it to %d",
            *(topic, limit, LARGEST_MESSAGE_BYTES),
        )
    if limits.needs_keys:
        log.warning(
            "Topic %s has cleanup.policy=%s, so Kafka keeps only the last answer of each key, and an answer without a "
            "key is given one. Set cleanup.policy=delete on it",
            *(topic, configs["cleanup.policy"]),
        )
    return limits
