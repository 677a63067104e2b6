"""The record that ends a generation, and says what it holds."""

from typing import Annotated, Self

import msgspec
from msgspec import Meta

from streamwood.errors import ModelFileError
from streamwood.settings import ModelSettings
from streamwood.storage.envelope import seal, unseal
from streamwood_worker.config.settings import Sharding

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class LaterFormatError(ModelFileError):
    """Not damage: falling back to an older generation, and writing on from there, would destroy good data."""

    def __init__(self, finding: str) -> None:
        super().__init__(
            f"The stored model comes from a later release: {finding}. "
            "Nothing was changed. Upgrade Streamwood, or import a model that this release exported."
        )


class Identity(msgspec.Struct, frozen=True, kw_only=True):
    """What all the shards of one model have in common."""

    lineage: str  # shards of different lineages never vote together
    shards: Annotated[int, Meta(ge=1)]
    sharding: Sharding
    train_topic_id: str
    settings: ModelSettings  # the model's only: never the worker's, which can hold secrets

    def learns_from(self, shard: int, partition: int) -> bool:
        return self.sharding == "trees" or self.reports_on(shard, partition)

    def reports_on(self, shard: int, partition: int) -> bool:
        """One shard speaks for each training partition, so that a bad record makes one dead letter."""
        return partition % self.shards == shard


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    identity: Identity
    shard: Count
    position: dict[Count, Count]  # the next offset of each training partition
    records_learned: Count
    written_at: float  # seconds since 1970
    sequence: Count  # counts the partition's generations; even and odd ones take different keys
    keys: Count  # chunks and tombstones just before this record: the most chunks that any generation has had
    size: Count
    crc32: Count

    def to_bytes(self) -> bytes:
        return seal("manifest", msgspec.to_builtins(self, str_keys=True))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            return msgspec.convert(unseal("manifest", data), cls, str_keys=True)
        except msgspec.ValidationError as error:  # its checksum held, so this is what was written
            raise LaterFormatError(f"its manifest is not understood ({error})") from None
