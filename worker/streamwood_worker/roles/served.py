"""The forest that is served: the shards' published parts, merged, and swapped in whole."""

import hashlib
import logging
import threading
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamwood.ensemble import Ensemble
from streamwood.ensemble.answers import set_decision
from streamwood.errors import ModelFileError
from streamwood.settings import DECISION_SETTINGS, with_whole_decision
from streamwood_worker.kafka.cluster import Cluster, Position
from streamwood_worker.kafka.tail import TopicTail
from streamwood_worker.snapshots.generations import Assembler, Damage, Generation
from streamwood_worker.snapshots.manifest import TRAIN, Manifest, ModelVersion
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.search import newest_generation

log = logging.getLogger(__name__)


class PublishedShard(NamedTuple):
    manifest: Manifest
    forest: Ensemble


@dataclass(frozen=True)
class Served:
    forest: Ensemble
    model_version: ModelVersion
    version: str  # the same in every process that holds the same parts
    positions: dict[int, Position]  # by shard: the forest has learned nothing from there on
    shards: int  # those that have learned something
    published_at: float  # of the oldest part

    @classmethod
    def of(cls, parts: Mapping[int, PublishedShard], own: Mapping[str, Any] = {}) -> "Served":
        """`own` are the settings for `set_decision` that the worker was given. They yield to a command's."""
        manifests = [parts[shard].manifest for shard in sorted(parts)]
        overruled = with_whole_decision(manifests[0].setup.overruled)
        own = {name: value for name, value in own.items() if name not in overruled}
        contents = " ".join(f"{manifest.records_learned}:{manifest.crc32}" for manifest in manifests)
        forest = Ensemble.merge([parts[shard].forest for shard in sorted(parts)])
        set_decision(forest.state, own)
        if (settings := forest.settings).decided_by:  # one version always decides in one way
            decision = [getattr(settings, name) for name in DECISION_SETTINGS]
            contents += "".join(f" {own!r}" for own in decision if own is not None) + f" {settings.positive_class!r}"
        return cls(
            forest=forest,
            model_version=manifests[0].model_version,
            version=hashlib.sha256(contents.encode()).hexdigest()[:16],
            positions={manifest.shard: manifest.positions[TRAIN] for manifest in manifests},
            shards=sum(part.forest.ready for part in parts.values()),
            published_at=min(manifest.written_at for manifest in manifests),
        )


def parts_to_serve(
    newest: Mapping[int, PublishedShard], serving: Mapping[int, PublishedShard]
) -> Mapping[int, PublishedShard]:
    """Never mix two versions, and leave the old one only for a new one that is complete. The first shard leads."""
    model_version = newest[min(newest)].manifest.model_version
    parts = {shard: part for shard, part in newest.items() if part.manifest.model_version == model_version}
    if all(part.manifest.model_version == model_version for part in serving.values()):
        return {**serving, **parts}
    return parts if len(parts) == model_version.setup.shards else serving


class ServedModel:
    """Follows the models topic. Any thread may read `current`, which is None until something is published."""

    def __init__(self, cluster: Cluster, own: Mapping[str, Any] = {}) -> None:
        self._own = own
        self.current: Served | None = None
        self.loaded = threading.Event()  # set once `current` is as new as the topic was at the start
        self._cluster, self._topic = cluster, cluster.names.models
        self._newest: dict[int, PublishedShard] = {}
        self._serving: Mapping[int, PublishedShard] = {}

    def follow(self, stop: threading.Event) -> None:
        position = self._load(stop)
        self.loaded.set()
        assemblers: defaultdict[int, Assembler] = defaultdict(Assembler)
        with closing(TopicTail(self._cluster, self._topic, position, batch=32)) as tail:
            while not stop.is_set():
                arrived = {}
                try:
                    for message in tail.read(0.2):
                        shard = message.partition() or 0
                        if completed := assemblers[shard].add(message):
                            arrived[shard] = completed
                    self._take(arrived)
                except ModelFileError as error:
                    log.error("Still serving the model from before: %s", error)

    def _load(self, stop: threading.Event) -> Position:
        position, arrived = {}, {}
        with closing(StateReader(self._cluster, stop.is_set)) as reader:
            for shard in range(self._cluster.existing(self._topic).partitions):
                generation, damage = newest_generation(reader.log(self._topic, shard))
                if damage:
                    self._take({shard: damage})
                if generation:
                    arrived[shard] = generation
                last = damage or generation
                position[shard] = last.offset + 1 if last else 0
        self._take(arrived)
        return position

    def _take(self, arrived: Mapping[int, Generation | Damage]) -> None:
        for shard, completed in arrived.items():
            if isinstance(completed, Damage):
                log.error("Skipping shard %d's model at offset %d: %s", shard, completed.offset, completed.reason)
            else:
                self._newest[shard] = PublishedShard(completed.manifest, Ensemble.from_bytes(completed.data))
        if not arrived or not self._newest:
            return
        parts = parts_to_serve(self._newest, self._serving)
        if parts is not self._serving:
            served = Served.of(parts, self._own)
            if self.current is None or self.current.model_version.identity != served.model_version.identity:
                log.info("Serving lineage %s, version %s", served.model_version.identity.lineage, served.version)
            self._serving, self.current = parts, served
