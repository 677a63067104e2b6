"""A generation is a shard's bytes as Kafka records: chunks under fixed keys, then a manifest. See docs/snapshots.md."""

import io
import math
import re
import time
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from streamwood.errors import ModelFileError
from streamwood.storage.envelope import FORMAT
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.snapshots.manifest import Edition, LaterFormatError, Manifest, Notes, Positions

FORMAT_HEADER = "streamwood-format"  # outside the manifest, so that it can be read whatever becomes of the encoding
CHUNK_BYTES = 900_000  # fits a broker's default limit
_KEY = re.compile(rb"\d{1,9}/([01])/(manifest|\d{1,9})")


class Frozen(NamedTuple):
    """A shard's state and its positions, taken at the same moment."""

    data: bytes
    positions: Positions
    records_learned: int
    notes: Notes | None = None


class Generation(NamedTuple):
    manifest: Manifest
    data: bytes
    offset: int  # of the manifest


class Damage(NamedTuple):
    reason: str
    offset: int


def next_manifest(previous: Manifest | None, edition: Edition, shard: int, frozen: Frozen) -> Manifest:
    return Manifest(
        identity=edition.identity,
        setup=edition.setup,
        shard=shard,
        positions=frozen.positions,
        records_learned=frozen.records_learned,
        written_at=time.time(),
        sequence=previous.sequence + 1 if previous else 0,
        keys=max(math.ceil(len(frozen.data) / CHUNK_BYTES), previous.keys if previous else 0),
        size=len(frozen.data),
        crc32=zlib.crc32(frozen.data),
        notes=frozen.notes or {},
    )


def records_of(topic: str, manifest: Manifest, data: bytes) -> Iterator[Record]:
    """Two sets of keys alternate, so compaction always leaves the generation before the newest."""
    prefix = b"%d/%d/" % (manifest.shard, manifest.sequence % 2)
    for index in range(manifest.keys):
        chunk = data[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES]
        yield Record(topic, manifest.shard, b"%s%d" % (prefix, index), chunk or None)
    yield Record(topic, manifest.shard, prefix + b"manifest", manifest.to_bytes(), [(FORMAT_HEADER, b"%d" % FORMAT)])


def manifest_in(message: Any) -> Manifest | Damage | None:
    """None for a message that is not a manifest."""
    written_as = dict(message.headers() or ()).get(FORMAT_HEADER) or b""
    if written_as.isdigit() and int(written_as[:9]) > FORMAT:
        raise LaterFormatError(f"{message.topic()} holds format {written_as[:9].decode()}, and we read format {FORMAT}")
    key = _KEY.fullmatch(message.key() or b"")
    if not key or key[2] != b"manifest":
        return None
    try:
        manifest = Manifest.from_bytes(message.value() or b"")
    except LaterFormatError:
        raise
    except ModelFileError:
        return Damage("its manifest is damaged", message.offset())
    if manifest.shard != message.partition():
        return Damage(f"it belongs to shard {manifest.shard}", message.offset())
    return manifest


class Assembler:
    """Turns one partition's messages, in order, back into generations. Reading may start anywhere."""

    def __init__(self) -> None:
        self.slot = 0  # which set of keys the last generation had
        self._chunks = [io.BytesIO(), io.BytesIO()]

    def add(self, message: Any) -> Generation | Damage | None:
        """What a manifest completes; None for any other message."""
        manifest = manifest_in(message)
        key = _KEY.fullmatch(message.key() or b"")
        if not key:
            return None
        slot = int(key[1])
        if manifest is None:
            if key[2] == b"0":
                self._chunks[slot] = io.BytesIO()
            self._chunks[slot].write(message.value() or b"")
            return None
        data, self._chunks[slot], self.slot = self._chunks[slot].getvalue(), io.BytesIO(), slot
        if isinstance(manifest, Damage):
            return manifest
        if len(data) != manifest.size or zlib.crc32(data) != manifest.crc32:
            return Damage("its chunks do not match its checksum", message.offset())
        return Generation(manifest, data, message.offset())
