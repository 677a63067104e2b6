"""The record that ends a generation, and says what it holds."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Self

import msgspec
from msgspec import Meta

from streamwood.errors import ModelFileError
from streamwood.records.pseudonyms import Erasure
from streamwood.settings import ModelSettings, Task
from streamwood.storage.envelope import seal, unseal
from streamwood.storage.formats import Body
from streamwood.storage.migrations import migrated_settings
from streamwood_worker.config.settings import Sharding

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Positions = dict[str, dict[Count, Count]]  # by input: the next offset of each of its partitions
Notes = dict[str, Any]  # a few facts of a task's own, which can be read without its state
TRAIN = "train"  # the trainers' one input


class LaterFormatError(ModelFileError):
    """Not damage: falling back to an older generation, and writing on from there, would destroy good data."""

    def __init__(self, finding: str) -> None:
        super().__init__(
            f"The stored model comes from a later release: {finding}. "
            "Nothing was changed. Upgrade Streamwood, or import a model that this release exported."
        )


class Identity(msgspec.Struct, frozen=True, kw_only=True):
    """What makes a model this model. None of it changes while the model lives."""

    lineage: str  # shards of different lineages never vote together
    topic_ids: dict[str, str]  # by input: the topic that its positions belong to
    target: str
    task: Task
    record_rules: Annotated[int, Meta(ge=1)]  # so that a shard which starts late reads as the others do


class Skip(msgspec.Struct, frozen=True):
    """Training records that a rewind has left out: those between two times, of the ones that were there then."""

    from_ms: Count
    to_ms: Count
    starts: dict[Count, Count]  # by partition: no record before this offset is among them
    ends: dict[Count, Count]

    def covers(self, message: Any) -> bool:
        return bool(
            self.from_ms <= message.timestamp()[1] < self.to_ms
            and message.offset() < self.ends.get(message.partition(), 0)
        )


class Setup(msgspec.Struct, frozen=True, kw_only=True):
    """How a model is run. Under another setup it is still the same model."""

    shards: Annotated[int, Meta(ge=1)]
    sharding: Sharding
    settings: ModelSettings  # the model's only: never the worker's, which can hold secrets
    revision: Count = 0  # each command's order, and each import, takes the next
    overruled: tuple[str, ...] = ()  # the settings that a command has changed, whatever a worker is given
    skips: tuple[Skip, ...] = ()
    forgotten: tuple[Erasure, ...] = ()  # oldest first, for as long as the training topic may hold their records

    def skips_over(self, message: Any) -> bool:
        return any(skip.covers(message) for skip in self.skips)

    def learns_from(self, shard: int, partition: int) -> bool:
        return self.sharding == "trees" or self.reports_on(shard, partition)

    def reports_on(self, shard: int, partition: int) -> bool:
        """One shard speaks for each training partition, so that a bad record makes one dead letter."""
        return partition % self.shards == shard


class ModelVersion(NamedTuple):
    """A model under one setup. Only shards of the same version fit together."""

    identity: Identity
    setup: Setup

    @classmethod
    def new(cls, lineage: str, topic_ids: dict[str, str], record_rules: int, setup: Setup) -> Self:
        target, task = setup.settings.target, setup.settings.task
        identity = Identity(lineage=lineage, topic_ids=topic_ids, target=target, task=task, record_rules=record_rules)
        return cls(identity, setup)


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    identity: Identity
    setup: Setup
    shard: Count
    positions: Positions
    records_learned: Count
    written_at: float  # seconds since 1970
    sequence: Count  # counts the partition's generations; even and odd ones take different keys
    keys: Count  # chunks and tombstones just before this record: the most chunks that any generation has had
    size: Count
    crc32: Count
    notes: Notes = {}

    @property
    def model_version(self) -> ModelVersion:
        return ModelVersion(self.identity, self.setup)

    def to_bytes(self) -> bytes:
        return seal("manifest", msgspec.to_builtins(self, str_keys=True))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        version, body = unseal("manifest", data)
        try:
            for number in sorted(_CONVERSIONS):
                if number > version:
                    _CONVERSIONS[number](body)
            body["setup"]["settings"] = migrated_settings(body["setup"]["settings"], version)
            return msgspec.convert(body, cls, str_keys=True)
        except (
            LookupError,
            TypeError,
            msgspec.ValidationError,
        ) as error:  # its checksum held: this is what was written
            raise LaterFormatError(f"its manifest is not understood ({error})") from None


def _to_format_2(body: Body) -> None:
    old = body["identity"]
    body["setup"] = {name: old[name] for name in ("shards", "sharding", "settings")}
    body["identity"] = {
        "lineage": old["lineage"],
        "topic_ids": {"train": old["train_topic_id"]},
        "target": old["settings"]["target"],
        "task": old["settings"]["task"],
        "record_rules": 1,
    }
    body["positions"] = {"train": body.pop("position")}


_CONVERSIONS: dict[int, Callable[[Body], None]] = {2: _to_format_2}  # by the format that they lead to
