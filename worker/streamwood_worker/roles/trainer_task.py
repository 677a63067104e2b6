"""A trainer's work on one shard: learn each batch, send its dead letters, and keep the shard's metrics."""

import logging
import time
from collections.abc import Mapping

from confluent_kafka import Message

from streamwood.ensemble import Ensemble
from streamwood.envelopes.opening import opener_of
from streamwood.results import RESTARTED
from streamwood_worker.kafka.feed import BATCH_RECORDS, Feed
from streamwood_worker.kafka.outbox import Outbox
from streamwood_worker.kafka.ownership import Lease
from streamwood_worker.owned.task import Work
from streamwood_worker.roles.dead_letters import dead_letter
from streamwood_worker.roles.delay.follower import DelayFollower
from streamwood_worker.roles.forgotten import Forgotten
from streamwood_worker.roles.intake import Intake, Received
from streamwood_worker.roles.lookout import Lookout
from streamwood_worker.roles.restore_points import RestorePoints
from streamwood_worker.roles.role import Context
from streamwood_worker.snapshots.adoption import adopt, as_overruled, stored_settings
from streamwood_worker.snapshots.generations import Frozen
from streamwood_worker.snapshots.history import History
from streamwood_worker.snapshots.manifest import TRAIN, Manifest, ModelVersion
from streamwood_worker.snapshots.points import is_before

log = logging.getLogger(__name__)

_FIRST_BATCH, _SMALLEST_BATCH = 1_024, 128  # records
_BATCH_SECONDS = 0.5


def next_batch_size(size: int, learned: int, seconds: float) -> int:
    """Snapshots and published models are taken between batches, so where learning is slow, batches are short."""
    if seconds > _BATCH_SECONDS:
        return max(int(learned * _BATCH_SECONDS / seconds), _SMALLEST_BATCH)
    return min(2 * size, BATCH_RECORDS) if 2 * seconds < _BATCH_SECONDS and learned == size else size


class TrainerTask(Work[Ensemble]):
    def __init__(self, context: Context, model_version: ModelVersion, history: History, lease: Lease) -> None:
        self._settings, self._names = as_overruled(context.settings, model_version.setup), context.cluster.names
        self._points = (
            RestorePoints(context.cluster, history, model_version, lease.shard)
            if self._settings.restore_points
            else None
        )
        self._model_version, self._shard = model_version, lease.shard
        self._dead_letters = Outbox(context.cluster, lease.lost.is_set)  # at once: they do not wait for a snapshot
        self._metrics = context.metrics.shard(lease.shard, self._settings, model_version.setup.shards)
        self._batch_size, self._forgotten = _FIRST_BATCH, Forgotten(model_version.setup)
        self._intake, self._lookout = Intake(context.registry), Lookout(lease.shard)
        measures = context.measures_delay and not model_version.setup.settings.label_delay
        self._delay = DelayFollower(context.cluster, model_version.identity.lineage, lease.shard) if measures else None

    def reads(self, source: str, partition: int) -> bool:
        return self._model_version.setup.learns_from(self._shard, partition)

    def step(self, state: Ensemble, feeds: Mapping[str, Feed]) -> bool:
        feed = feeds[TRAIN]
        skips = [skip for skip in self._model_version.setup.skips if not is_before(skip.ends, feed.position)]
        messages, started = feed.read(self._batch_size), time.thread_time()
        if self._delay:
            self._delay.hear(state)
        wanted = [own for own in messages if not any(skip.covers(own) for skip in skips)] if skips else messages
        received = self._intake.take(wanted, opener_of(self._settings, "train", state.state.extra))
        if received.unread:  # they wait for the registry, and what came before them can be stored meanwhile
            count = list(map(id, messages)).index(id(received.unread[0]))
            for message in reversed(messages[count:]):
                feed.put_back(message)
            messages = messages[:count]
        if skips:
            rewound = len(self._rows_to_report([own for own in messages if any(skip.covers(own) for skip in skips)]))
            self._metrics.read(rewound, 0, passed=["rewound"] * rewound)
        others, theirs = self._forgotten.left_out_of(received)
        if forgotten := len(self._rows_to_report([received.messages[row] for row in theirs])):
            self._metrics.read(forgotten, 0, passed=["forgotten"] * forgotten)
        if messages:
            self.learn(state, others)
            self._batch_size = next_batch_size(self._batch_size, len(messages), time.thread_time() - started)
        if feed.lag is not None:
            self._metrics.lag(feed.lag)
        return bool(messages)

    def learn(self, forest: Ensemble, received: Received) -> None:
        started, errors_topic, messages = time.perf_counter(), self._names.errors, received.messages
        result = forest.learn(received.records)
        if self._delay:
            self._delay.learned(result, forest)
        self._metrics.learned(result, forest, time.perf_counter() - started)
        if result.drift_rows:
            log.info("Shard %d: %d of its members found drift", self._shard, len(result.drift_rows))
        if result.restarts:
            log.warning("Shard %d: %s", self._shard, RESTARTED)

        ours = self._rows_to_report(messages)
        rejected = {row: error for row, error in sorted(result.rejected.items()) if row in ours}
        for row, error in rejected.items():
            key, value = dead_letter(messages[row], error, self._settings.errors_payload)
            self._dead_letters.send(errors_topic, value, key)
        codes = [error.code for error in rejected.values()]
        if codes:
            log.warning(
                "Shard %d: dead letters to %s: %d (%s)", self._shard, errors_topic, len(codes), ", ".join(set(codes))
            )
        unlabelled = sorted(set(ours).difference(result.outcomes.rows.tolist(), rejected)) if result.unlabelled else []
        passed = [received.passed[row][1].value for row in self._rows_to_report([own for own, _ in received.passed])]
        self._metrics.read(len(ours) + len(passed), len(unlabelled), codes, passed)
        self._lookout.skipped(received, unlabelled, forest)
        if ours:
            self._lookout.saw(received, forest)

    def before_snapshot(self, state: Ensemble) -> None:
        if self._delay:
            self._delay.store_in(state)

    def check_stored(self, stored: ModelVersion) -> None:
        # Two workers may have begun it, and not alike.
        if stored.identity.lineage == self._model_version.identity.lineage and not stored.setup.revision:
            adopt(self._settings, stored_settings(stored.setup), stored_settings(stored.setup), self._names.snapshots)

    def restored(self, state: Ensemble, seconds: float, snapshot: Manifest | None, fell_back: bool) -> None:
        state.threads = self._settings.threads
        if self._delay:
            self._delay.start(state)
        self._metrics.restored(state, seconds, snapshot.written_at if snapshot else None, int(fell_back))
        if snapshot and self._points and self._points.lacks_first:  # it was imported, promoted or upgraded
            self._points.offer(Frozen(state.to_bytes(), snapshot.positions, snapshot.records_learned))
        if snapshot is None:
            log.info("Shard %d: new, learning from %s", self._shard, self._settings.train_from)

    def gap(self, source: str, partition: int, records: int) -> None:
        self._metrics.gap(records)
        log.error(
            "Shard %d: Kafka deleted %d records of %s[%d] before they were learned. Going on from the earliest",
            *(self._shard, records, self._names.train, partition),
        )

    def flush(self) -> None:
        self._dead_letters.flush()

    def wrote(self, topic: str, manifest: Manifest | None, seconds: float) -> None:
        if topic == self._names.snapshots and manifest:
            self._metrics.snapshot_written(manifest.records_learned, manifest.size, seconds)
        elif topic == self._names.snapshots:
            self._metrics.snapshot_failed()
        elif manifest:
            self._metrics.published()
        else:
            self._metrics.publish_failed()

    def snapshot_stored(self, frozen: Frozen) -> None:
        if self._points:
            self._points.offer(frozen)

    def close(self) -> None:
        if self._points:
            self._points.close()
        if self._delay:
            self._delay.close()
        self._metrics.close()
        self._dead_letters.close()

    def _rows_to_report(self, messages: list[Message]) -> range | set[int]:
        partitions = list(map(Message.partition, messages))
        present = set(partitions)
        ours = {each for each in present if self._model_version.setup.reports_on(self._shard, each or 0)}
        if ours == present:
            return range(len(messages))
        return {row for row, partition in enumerate(partitions) if partition in ours}
