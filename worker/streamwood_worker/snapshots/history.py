"""The history topic: shards as they once were, and as a command has ordered them to be."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import msgspec

from streamwood.errors import ModelFileError
from streamwood_worker.kafka.cluster import FULL, Cluster, Patience, Position
from streamwood_worker.kafka.failures import ClusterError, Denied
from streamwood_worker.kafka.plan import HISTORY_PARTITIONS
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.snapshots.generations import CHUNK_BYTES, Frozen, next_manifest
from streamwood_worker.snapshots.manifest import TRAIN, LaterFormatError, Manifest, ModelVersion
from streamwood_worker.snapshots.reader import StateReader

INDEX, CHUNKS = 0, 1  # partitions. The index is small, so that every trainer can follow it
ORDER, UNDO, FIRST = "order", "undo", "first"  # slots, beside those of the hours and days
_MANIFEST = b"manifest"


class Point(NamedTuple):
    """One shard in one slot. A slot's keys are fixed, so compaction keeps the topic bounded."""

    slot: str
    manifest: Manifest

    @property
    def position(self) -> Position:
        return self.manifest.positions[TRAIN]

    @property
    def prefix(self) -> bytes:
        return f"{self.slot}/{self.manifest.shard}/".encode()


class History:
    """The index, as of the last `refresh`. Any thread may read it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self.topic = cluster, cluster.names.history
        self._values: dict[bytes, Point | bytes] = {}
        self._read_to, self._topic_id, self._snapshots_id = 0, "", ""
        self._lock = threading.Lock()
        self.order: ModelVersion | None = None  # the last one given

    @property
    def exists(self) -> bool:
        """Whether it is there, and we may read it. A model does without, until a command needs it."""
        return bool(self._topic_id)

    def refresh(self, patience: Patience = FULL) -> "History":
        with self._lock:
            try:
                self._catch_up(patience)
            except Denied:
                self._topic_id = ""
            orders = self.in_slot(ORDER)
            self.order = orders[0].manifest.model_version if orders else None
        return self

    def points(self) -> list[Point]:
        """Those from before the snapshot topic was last deleted are of a model that is gone."""
        found = (value for value in list(self._values.values()) if isinstance(value, Point))
        return [point for point in found if point.manifest.notes["snapshots"] == self._snapshots_id]

    def in_slot(self, slot: str) -> list[Point]:
        """By shard, for a slot that is written whole."""
        own = sorted((point for point in self.points() if point.slot == slot), key=lambda point: point.manifest.shard)
        return [point for point in own if point.manifest.model_version == own[0].manifest.model_version]

    def note(self, key: bytes) -> bytes | None:
        return value if isinstance(value := self._values.get(key), bytes) else None

    def records(
        self, slot: str, model_version: ModelVersion, shard: int, frozen: Frozen, **notes: object
    ) -> Iterator[Record]:
        """The chunks, and last the manifest."""
        start = self._cluster.offsets(self.topic, "latest", [CHUNKS], uncommitted=True)[CHUNKS]
        notes |= {"snapshots": self._snapshots_id, "chunks_from": start}
        point = Point(slot, msgspec.structs.replace(next_manifest(None, model_version, shard, frozen), notes=notes))
        for index in range(point.manifest.keys):
            chunk = frozen.data[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES]
            yield Record(self.topic, CHUNKS, b"%b%d" % (point.prefix, index), chunk)
        yield Record(self.topic, INDEX, point.prefix + _MANIFEST, point.manifest.to_bytes())

    def data(self, point: Point, reader: StateReader) -> bytes:
        manifest, chunks = point.manifest, dict[bytes, bytes]()
        keys = dict.fromkeys(b"%b%d" % (point.prefix, index) for index in range(manifest.keys))
        log = reader.log(self.topic, CHUNKS, settled=True)
        for message in log.read(manifest.notes["chunks_from"], log.end):
            if (key := message.key()) in keys:
                chunks[key] = message.value() or b""
                if (
                    len(chunks) == len(keys)
                    and zlib.crc32(data := b"".join(map(chunks.__getitem__, keys))) == manifest.crc32
                ):
                    return data
        raise ClusterError(
            f"Shard {manifest.shard} of the restore point {point.slot!r} is damaged or gone from {self.topic}. "
            "Choose another with `streamwood rewind`, or put a backup in place with `streamwood import --replace`."
        )

    def _catch_up(self, patience: Patience) -> None:
        cluster = self._cluster
        info = cluster.describe(self.topic, patience, sure=False) if cluster.has_admin_api else None
        if info is None or info.partitions < HISTORY_PARTITIONS:
            return
        if info.id != self._topic_id:
            snapshots = cluster.describe(cluster.names.snapshots, patience, sure=False)
            if snapshots is None:
                return
            self._values, self._read_to, self._topic_id, self._snapshots_id = {}, 0, info.id, snapshots.id
        end = cluster.offsets(self.topic, "latest", [INDEX], patience)[INDEX]
        if end <= self._read_to:
            return
        values = dict(self._values)
        with closing(StateReader(cluster, patience.cancelled)) as reader:
            for message in reader.log(self.topic, INDEX).read(self._read_to, end):
                key, value = message.key() or b"", message.value() or b""
                values[key] = _point_in(key, value) if key.endswith(_MANIFEST) else value
        self._values, self._read_to = values, end


def _point_in(key: bytes, value: bytes) -> Point | bytes:
    try:
        return Point(key.decode().rsplit("/", 2)[0], Manifest.from_bytes(value))
    except LaterFormatError:
        raise
    except ModelFileError:  # a damaged one is no restore point
        return b""


def newer(stored: ModelVersion | None, ordered: ModelVersion | None) -> ModelVersion | None:
    """An order stands until the shards have carried it out, or an import has overtaken it."""
    return ordered if ordered and (stored is None or ordered.setup.revision > stored.setup.revision) else stored
