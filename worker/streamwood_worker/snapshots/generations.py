"""A generation is a shard's bytes as Kafka records: chunks under fixed keys, then a manifest."""

import io
import math
import re
import time
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from streamwood.errors import ModelFileError
from streamwood.storage.envelope import FORMAT
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.snapshots.manifest import LaterFormatError, Manifest, ModelVersion, Notes, Positions

FORMAT_HEADER = "streamwood-format"  # outside the manifest, so that it can be read whatever becomes of the encoding
CHUNK_BYTES = 900_000  # fits a broker's default limit
_KEY = re.compile(rb"\d{1,9}/([01])/(manifest|\d{1,9})")


class Frozen(NamedTuple):
    """A shard's state and its positions, taken at the same moment."""

    data: bytes
    positions: Positions
    records_learned: int
    notes: Notes | None = None


class FrozenFile(NamedTuple):
    """The same, for a state that is too large to be held twice."""

    data: IO[bytes]
    positions: Positions
    records_learned: int
    notes: Notes


class Generation(NamedTuple):
    manifest: Manifest
    file: IO[bytes]
    offset: int  # of the manifest

    @property
    def data(self) -> bytes:
        self.file.seek(0)
        return self.file.getvalue() if isinstance(self.file, io.BytesIO) else self.file.read()


class Damage(NamedTuple):
    reason: str
    offset: int


def next_manifest(
    previous: Manifest | None, model_version: ModelVersion, shard: int, frozen: Frozen | FrozenFile
) -> Manifest:
    size, crc32 = _measured(frozen.data)
    return Manifest(
        identity=model_version.identity,
        setup=model_version.setup,
        shard=shard,
        positions=frozen.positions,
        records_learned=frozen.records_learned,
        written_at=time.time(),
        sequence=previous.sequence + 1 if previous else 0,
        keys=max(math.ceil(size / CHUNK_BYTES), previous.keys if previous else 0),
        size=size,
        crc32=crc32,
        notes=frozen.notes or {},
    )


def records_of(topic: str, manifest: Manifest, data: bytes | IO[bytes]) -> Iterator[Record]:
    """Two sets of keys alternate, so compaction always leaves the generation before the newest."""
    prefix, chunks = b"%d/%d/" % (manifest.shard, manifest.sequence % 2), _chunks_of(data)
    for index in range(manifest.keys):
        yield Record(topic, manifest.shard, b"%s%d" % (prefix, index), next(chunks, None))
    yield Record(topic, manifest.shard, prefix + b"manifest", manifest.to_bytes(), [(FORMAT_HEADER, b"%d" % FORMAT)])


def _chunks_of(data: bytes | IO[bytes]) -> Iterator[bytes]:
    file = io.BytesIO(data) if isinstance(data, bytes) else data
    file.seek(0)
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def _measured(data: bytes | IO[bytes]) -> tuple[int, int]:
    """Its size and its checksum."""
    size = crc32 = 0
    for chunk in _chunks_of(data):
        size, crc32 = size + len(chunk), zlib.crc32(chunk, crc32)
    return size, crc32


def refuse_later_format(message: Any) -> None:
    written_as = dict(message.headers() or ()).get(FORMAT_HEADER) or b""
    if written_as.isdigit() and int(written_as[:9]) > FORMAT:
        raise LaterFormatError(f"{message.topic()} holds format {written_as[:9].decode()}, and we read format {FORMAT}")


def manifest_in(message: Any) -> Manifest | Damage | None:
    """None for a message that is not a manifest."""
    refuse_later_format(message)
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

    def __init__(self, new_file: Callable[[], IO[bytes]] = io.BytesIO) -> None:
        self.slot = 0  # which set of keys the last generation had
        self._new_file, self._chunks = new_file, dict[int, IO[bytes]]()

    def add(self, message: Any) -> Generation | Damage | None:
        """What a manifest completes; None for any other message."""
        manifest = manifest_in(message)
        key = _KEY.fullmatch(message.key() or b"")
        if not key:
            return None
        slot = int(key[1])
        if manifest is None:
            if key[2] == b"0" or slot not in self._chunks:
                self._chunks[slot] = self._new_file()
            self._chunks[slot].write(message.value() or b"")
            return None
        file, self.slot = self._chunks.pop(slot, io.BytesIO()), slot
        if isinstance(manifest, Manifest) and _measured(file) == (manifest.size, manifest.crc32):
            return Generation(manifest, file, message.offset())
        file.close()
        mismatch = Damage("its chunks do not match its checksum", message.offset())
        return manifest if isinstance(manifest, Damage) else mismatch
