"""One shard, from taking it over until it is let go: restore, then learn and write checkpoints."""

import logging
import time
from contextlib import ExitStack, closing
from functools import partial

from confluent_kafka import Message

from streamwood.ensemble import Ensemble
from streamwood.records.decoder import Payloads
from streamwood_worker.kafka.cluster import Patience, Position
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kafka.feed import Feed
from streamwood_worker.kafka.outbox import Outbox
from streamwood_worker.kafka.ownership import Lease
from streamwood_worker.kafka.transactions import FencedProducer
from streamwood_worker.roles.checkpoints import Checkpoints
from streamwood_worker.roles.dead_letters import dead_letter
from streamwood_worker.roles.role import Context
from streamwood_worker.snapshots.adoption import adopt, stored_settings
from streamwood_worker.snapshots.manifest import Identity, Manifest
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.restore import NO_SNAPSHOT_REMEDY, restore

log = logging.getLogger(__name__)


class ShardRun:
    def __init__(self, context: Context, identity: Identity, lease: Lease) -> None:
        self._context, self._identity, self._lease = context, identity, lease
        self._cluster, self._shard = context.cluster, lease.shard
        self._patience = Patience(cancelled=lease.ending.is_set)
        self._metrics = context.metrics.shard(lease.shard)

    def run(self, origin: Position) -> None:
        """`origin` is where the shard starts if it is new."""
        cluster, lease, started = self._cluster, self._lease, time.monotonic()
        with ExitStack() as stack:
            stack.callback(self._metrics.close)
            producer = stack.enter_context(closing(FencedProducer(cluster, self._shard, lease.lost.is_set)))
            producer.take_over(lease.ending.is_set)
            for topic in filter(self._has_open_transaction, (cluster.names.snapshots, cluster.names.models)):
                producer.end_leftover(topic)
            forest, snapshot, published = self._restore(started)
            lease.restoring = False

            wanted = partial(self._identity.learns_from, self._shard)
            position = snapshot.position if snapshot else origin
            feed = Feed(cluster, self._identity.train_topic_id, position, wanted, self._note_gap, self._patience)
            stack.callback(feed.close)
            outbox = stack.enter_context(closing(Outbox(cluster, lease.lost.is_set)))
            checkpoints = Checkpoints(self._context, self._identity, lease, producer, outbox, self._metrics)
            stack.callback(checkpoints.close)
            checkpoints.resume(snapshot, published)

            learned_at = time.monotonic()
            while not lease.ending.is_set():
                checkpoints.write_if_due(forest, feed.position, idle_for=time.monotonic() - learned_at)
                if messages := feed.read():
                    self._learn(forest, messages, outbox)
                    learned_at = time.monotonic()
                if feed.lag is not None:
                    self._metrics.lag(feed.lag)
            checkpoints.write_last(forest, feed.position)

    def _has_open_transaction(self, topic: str) -> bool:
        end = partial(self._cluster.offsets, topic, "latest", [self._shard], self._patience)
        return end(uncommitted=True)[self._shard] > end()[self._shard]

    def _restore(self, started: float) -> tuple[Ensemble, Manifest | None, Manifest | None]:
        """The forest, the snapshot that it comes from, and what was last published."""
        names, shard = self._cluster.names, self._shard
        with closing(StateReader(self._cluster, self._lease.ending.is_set)) as reader:
            restored = restore(names.snapshots, shard, partial(reader.log, settled=True))
            published = reader.manifest(names.models, shard, settled=True)
            if stored := restored.manifest if restored else reader.any_manifest(names.snapshots):
                self._check_same_model(stored.identity)
        snapshot = None
        if restored:
            forest, snapshot, fell_back = restored
            seconds = time.monotonic() - started
            self._metrics.restored(forest, seconds, snapshot.written_at, int(fell_back))
            log.info("Shard %d: restored %d records learned, in %.2f s", shard, forest.records_learned, seconds)
        elif published and published.identity == self._identity:
            raise ClusterError(
                f"Shard {shard} has published a model, but its snapshot is gone from {names.snapshots}. "
                + NO_SNAPSHOT_REMEDY
            )
        else:
            forest = Ensemble(self._identity.settings, shard, self._identity.shards)
            self._metrics.restored(forest, time.monotonic() - started, None)
            log.info("Shard %d: new, learning from %s", shard, self._context.settings.train_from)
        forest.threads = self._context.settings.threads
        return forest, snapshot, published

    def _check_same_model(self, stored: Identity) -> None:
        """The model may have been imported, or begun by another worker, since this one looked."""
        topic = self._cluster.names.snapshots
        if stored.lineage == self._identity.lineage:
            adopt(self._context.settings, stored_settings(stored), stored_settings(stored), topic)
        if stored != self._identity:
            raise ClusterError(f"The model in {topic} was replaced while this worker ran. Start the worker again.")

    def _learn(self, forest: Ensemble, messages: list[Message], outbox: Outbox) -> None:
        started, errors_topic = time.perf_counter(), self._cluster.names.errors
        lesson = forest.learn(Payloads(list(map(Message.value, messages))))
        self._metrics.learned(lesson, forest, time.perf_counter() - started)
        if lesson.drift_rows:
            log.info("Shard %d: %d of its members found drift", self._shard, len(lesson.drift_rows))

        ours = self._rows_to_report(messages)
        rejected = {row: error for row, error in sorted(lesson.rejected.items()) if row in ours}
        for row, error in rejected.items():
            key, value = dead_letter(messages[row], error, self._context.settings.errors_payload)
            outbox.send(errors_topic, value, key)
        codes = [error.code for error in rejected.values()]
        if codes:
            log.warning(
                "Shard %d: dead letters to %s: %d (%s)", self._shard, errors_topic, len(codes), ", ".join(set(codes))
            )
        unlabelled = lesson.unlabelled
        if unlabelled and len(ours) < len(messages):
            unlabelled = len(set(ours).difference(lesson.outcomes.rows.tolist(), rejected))
        self._metrics.read(len(ours), unlabelled, codes)

    def _rows_to_report(self, messages: list[Message]) -> range | set[int]:
        partitions = list(map(Message.partition, messages))
        present = set(partitions)
        ours = {each for each in present if self._identity.reports_on(self._shard, each or 0)}
        if ours == present:
            return range(len(messages))
        return {row for row, partition in enumerate(partitions) if partition in ours}

    def _note_gap(self, partition: int, records: int) -> None:
        self._metrics.gap(records)
        log.error(
            "Shard %d: Kafka deleted %d records of %s[%d] before they were learned. Going on from the earliest",
            *(self._shard, records, self._cluster.names.train, partition),
        )
