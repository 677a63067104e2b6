"""One shard's metrics, for as long as this worker owns it."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from streamwood.results import LearnResult
from streamwood.scoring.scorer import Scorer
from streamwood.settings import ModelSettings
from streamwood_worker.observability import catalog
from streamwood_worker.observability.catalog import Metric, MetricSample, sample
from streamwood_worker.observability.histogram import Durations
from streamwood_worker.observability.quality import quality_samples
from streamwood_worker.observability.source import MetricSource

if TYPE_CHECKING:
    from streamwood.ensemble import Ensemble


class ShardMetrics(MetricSource):
    def __init__(self, shard: int, settings: ModelSettings, shards: int) -> None:
        super().__init__(shard=str(shard))
        failures = (catalog.SNAPSHOT_FAILURES, catalog.PUBLISH_FAILURES, catalog.RESTORE_FALLBACKS)
        self._values: dict[Metric, float] = dict.fromkeys((catalog.INPUT_RECORDS, catalog.GAP_RECORDS, *failures), 0)
        self._values[catalog.MEMBERS] = len(range(shard, settings.members, shards))
        self._totals: dict[Metric, int] = {}  # stored with the model, so they move with the shard
        self._replaying = False
        self.scorer = Scorer(settings)
        self._unlabelled = 0
        self._dead_letters: Counter[str] = Counter()
        self._passed: Counter[str] = Counter()  # envelopes, by the reason
        self._snapshot_time = time.time()
        self._snapshot_records = 0
        self._learn_durations = Durations(catalog.LEARN_DURATION)
        self._snapshot_durations = Durations(catalog.SNAPSHOT_DURATION)

    def restored(self, forest: "Ensemble", seconds: float, snapshot_time: float | None, fallbacks: int = 0) -> None:
        """The shard is ready to learn. `snapshot_time` is the Unix time of its snapshot, or None if it is new."""
        with self._lock:
            self._read(forest)
            self._values[catalog.RESTORE_DURATION] = seconds
            self._values[catalog.RESTORE_FALLBACKS] += fallbacks
            self._snapshot_time = snapshot_time or time.time()
            self._snapshot_records = forest.records_learned
            self._replaying = forest.records_learned > 0

    def learned(self, result: LearnResult, forest: "Ensemble", seconds: float) -> None:
        with self._lock:
            self._read(forest)
            self.scorer.add(result.outcomes)
            self._learn_durations.observe(seconds)

    def read(
        self, records: int, unlabelled: int, dead_letter_codes: Iterable[str] = (), passed: Iterable[str] = ()
    ) -> None:
        """Count input from the partitions that this shard reports for, so that sums over shards are right."""
        with self._lock:
            self._values[catalog.INPUT_RECORDS] += records
            self._unlabelled += unlabelled
            self._dead_letters.update(dead_letter_codes)
            self._passed.update(passed)

    def lag(self, records: int) -> None:
        with self._lock:
            self._values[catalog.LAG] = records
            self._replaying &= records > 0

    def gap(self, records: int) -> None:
        with self._lock:
            self._values[catalog.GAP_RECORDS] += records

    def published(self) -> None:
        self._replaying = False

    def snapshot_written(self, records_learned: int, size_bytes: int, seconds: float) -> None:
        """`records_learned` is as of the moment when the state was frozen."""
        with self._lock:
            self._snapshot_time = time.time()
            self._snapshot_records = records_learned
            self._values[catalog.SNAPSHOT_SIZE] = size_bytes
            self._snapshot_durations.observe(seconds)

    def snapshot_failed(self) -> None:
        with self._lock:
            self._values[catalog.SNAPSHOT_FAILURES] += 1

    def publish_failed(self) -> None:
        with self._lock:
            self._values[catalog.PUBLISH_FAILURES] += 1

    def _read(self, forest: "Ensemble") -> None:
        self._totals = {
            catalog.RECORDS_LEARNED: forest.records_learned,
            catalog.DRIFTS: forest.drifts,
            catalog.DRIFT_WARNINGS: forest.warnings,
        }
        self._values[catalog.MODEL_SIZE] = forest.size_bytes
        self._values[catalog.MODEL_LIMIT] = forest.limit_bytes
        self._values[catalog.LABEL_DELAY] = forest.state.delay

    def _samples(self) -> Iterator[MetricSample]:
        # A restored total is below the one last scraped, and Prometheus reads any fall as a restart from zero:
        # rate() would show the model's whole history as one spike. So totals wait until the replay is over.
        for metric, value in (self._values | ({} if self._replaying else self._totals)).items():
            yield sample(metric, value)
        yield sample(catalog.UNSAVED, self._totals.get(catalog.RECORDS_LEARNED, 0) - self._snapshot_records)
        yield sample(catalog.SNAPSHOT_AGE, max(0.0, time.time() - self._snapshot_time))
        yield sample(catalog.SKIPPED, self._unlabelled, reason="unlabelled")
        yield sample(catalog.SKIPPED, self._dead_letters.total(), reason="rejected")
        for reason, count in self._passed.items():
            yield sample(catalog.SKIPPED, count, reason=reason)
        for code, count in self._dead_letters.items():
            yield sample(catalog.DEAD_LETTERS, count, code=code)
        yield from quality_samples(self.scorer, view="shard")
        yield from self._learn_durations.samples()
        yield from self._snapshot_durations.samples()
