"""The join's metrics: what became of events and labels, and the scores of the answers that were really given."""

from collections.abc import Iterator

from streamwood.events.counts import LATENESS_BOUNDS, Counts
from streamwood.events.sharing import WHOLE, Share
from streamwood.results import Outcomes
from streamwood.scoring.scorer import Scorer
from streamwood.settings import ModelSettings
from streamwood_worker.observability import catalog
from streamwood_worker.observability.catalog import MetricSample, sample
from streamwood_worker.observability.histogram import histogram_samples
from streamwood_worker.observability.label_flow import LabelFlow
from streamwood_worker.observability.quality import ConfusionCounters, quality_samples
from streamwood_worker.observability.source import MetricSource
from streamwood_worker.observability.sources import SourceTopic, source_counters, source_gauges

WINDOW_POSITIVES = 500  # precision and recall are then good to about 4 points either way


class JoinMetrics(MetricSource):
    """For as long as this worker owns one shard of the join. Any thread may call it."""

    def __init__(self, settings: ModelSettings, share: Share = WHOLE) -> None:
        super().__init__()
        self._share = share
        self.scorer = Scorer(settings, positives=WINDOW_POSITIVES)
        self._wait_seconds = settings.wait_ms / 1000
        self._confusion = ConfusionCounters()
        self._restored = Counts.nothing()
        self._latest: Counts | None = None
        self._flow = LabelFlow(Counts.nothing())
        self._topics: dict[str, SourceTopic] = {}

    def restored(self, counts: Counts) -> None:
        """Count on from zero, leaving out what the join's snapshot holds.

        A restored total is below the one last scraped. Prometheus would take that fall for a restart, and the join's
        whole history for one spike.
        """
        with self._lock:
            self._restored = self._latest = counts
            self._flow = LabelFlow(counts)

    def note(self, counts: Counts) -> None:
        with self._lock:
            self._flow.note(counts)
            self._latest = counts

    def source(self, name: str, *, is_table: bool, lag: int | None, readable: bool) -> None:
        with self._lock:
            self._topics[name] = SourceTopic(is_table, lag, readable)

    def score(self, outcomes: Outcomes) -> None:
        """Answers that were given, beside the labels that their events were settled with."""
        with self._lock:
            self.scorer.add(outcomes)

    def _samples(self) -> Iterator[MetricSample]:
        shard = {} if self._share == WHOLE else {"shard": str(self._share.shard)}
        yield from (each._replace(labels=each.labels | shard) for each in self._own_samples())
        if self._share.reports:
            yield from self._stream_samples()

    def _own_samples(self) -> Iterator[MetricSample]:
        """Of the events that this shard has predicted."""
        yield from quality_samples(self.scorer, view="answered")
        yield from self._confusion.samples(self.scorer.cumulative(), view="answered")
        if self._latest is not None:
            yield sample(catalog.LOST, self._latest.lost - self._restored.lost)

    def _stream_samples(self) -> Iterator[MetricSample]:
        """Every shard has counted these."""
        yield sample(catalog.LABEL_WAIT, self._wait_seconds)
        yield from self._flow.samples()
        if self._latest is not None:
            yield from self._counter_samples(self._latest.since(self._restored))
            yield from _gauge_samples(self._latest)
            for name, own in self._latest.sources.items():
                if name in self._topics:
                    yield from source_gauges(name, self._topics[name], own)

    def _counter_samples(self, counts: Counts) -> Iterator[MetricSample]:
        for metric, label, cases in (
            (catalog.EVENTS, "outcome", counts.events),
            (catalog.ODD_TIMES, "reason", counts.odd_times),
            (catalog.SETTLED, "outcome", counts.settled),
            (catalog.UNKNOWN, "reason", counts.unknown),
            (catalog.WITHOUT_ENTITY, "entity", counts.without_entity),
            (catalog.LABELS, "outcome", counts.labels),
        ):
            for case, count in cases.items():
                yield sample(metric, count, **{label: case})
        yield sample(catalog.LABELS_WITHOUT_TIME, counts.labels_without_time)
        yield sample(catalog.ENTITIES_FORGOTTEN, counts.entities_forgotten)
        for name, own in counts.sources.items():
            yield from source_counters(name, own)
        bounds = [round(share * self._wait_seconds, 6) for share in LATENESS_BOUNDS]
        yield from histogram_samples(catalog.LATENESS, bounds, counts.lateness, counts.lateness_seconds)


def _gauge_samples(counts: Counts) -> Iterator[MetricSample]:
    yield sample(catalog.WAITING, counts.waiting)
    yield sample(catalog.OVERDUE, counts.overdue)
    yield sample(catalog.LABELS_UNCLAIMED, counts.labels_unclaimed)
    yield sample(catalog.LABELS_STOPPED, counts.labels_stopped)
    yield sample(catalog.ENTITIES, counts.entities)
    yield sample(catalog.ENTITY_SIZE, counts.entity_bytes)
    if counts.watermark is not None:
        yield sample(catalog.JOIN_CLOCK, counts.watermark)
    if counts.blocked_from is not None:
        yield sample(catalog.BLOCKED_FROM, counts.blocked_from)
