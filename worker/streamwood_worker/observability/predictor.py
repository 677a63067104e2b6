"""The predict role's metrics."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from numpy.typing import ArrayLike

from streamwood.ensemble import Ensemble
from streamwood.ensemble.answers import Prediction
from streamwood.ensemble.warnings import CODES
from streamwood.records.threshold import evident_positive
from streamwood_worker.observability import catalog
from streamwood_worker.observability.catalog import MetricSample, sample
from streamwood_worker.observability.histogram import Durations
from streamwood_worker.observability.source import MetricSource


class PredictorMetrics(MetricSource):
    def __init__(self) -> None:
        super().__init__()
        self._statuses = Counter(ok=0, not_ready=0, error=0)
        self._warnings = Counter(dict.fromkeys(CODES, 0))
        self._shards = self._stood_in = 0
        self._published_time: float | None = None
        self._flagged: int | None = None
        self._budget: float | None = None
        self._threshold: float | None = None
        self._latencies = Durations(catalog.LATENCY)
        self._durations = Durations(catalog.PREDICT_DURATION)

    def serving(self, shards: int, published_time: float | None) -> None:
        """Another forest has been swapped in. `published_time` is the Unix time that answers count its age from."""
        with self._lock:
            self._shards = shards
            self._published_time = published_time

    def answered(self, statuses: Iterable[str], seconds: float) -> None:
        with self._lock:
            for status in statuses:  # for one, `update` takes several times as long
                self._statuses[status] += 1
            self._durations.observe_one(seconds)

    def stood_in(self, answers: int) -> None:
        with self._lock:
            self._stood_in += answers

    def note(self, answers: Sequence[Prediction], forest: Ensemble | None) -> None:
        """Their warnings, and what they have flagged."""
        if forest and (forest.settings.decided_by or forest.settings.default_label is not None):
            self._note_flags([each for each in answers if each["status"] == "ok"], forest)
        codes = [code for each in answers if "warnings" in each for code in {own["code"] for own in each["warnings"]}]
        if codes:
            with self._lock:
                self._warnings.update(codes)

    def _note_flags(self, answers: Sequence[Prediction], forest: Ensemble) -> None:
        if answers and (positive := evident_positive(forest.settings, forest.classes)) in forest.classes:
            flagged = [each["prediction"] for each in answers].count(forest.label(positive))
            with self._lock:
                self._flagged, self._budget = (self._flagged or 0) + flagged, forest.settings.budget
                self._threshold = answers[-1].get("threshold", forest.settings.threshold)

    def delivered(self, latencies: ArrayLike) -> None:
        """For each answer, the seconds since its request's Kafka timestamp."""
        with self._lock:
            self._latencies.observe(latencies)

    def _samples(self) -> Iterator[MetricSample]:
        for status, count in self._statuses.items():
            yield sample(catalog.PREDICTIONS, count, status=status)
        for code, count in self._warnings.items():
            yield sample(catalog.ANSWER_WARNINGS, count, code=code)
        yield sample(catalog.STOOD_IN, self._stood_in)
        yield sample(catalog.SHARDS_SERVED, self._shards)
        if self._published_time is not None:
            yield sample(catalog.SERVED_AGE, max(0.0, time.time() - self._published_time))
        figures = {
            catalog.FLAGGED: self._flagged,
            catalog.BUDGET: self._budget,
            catalog.LAST_THRESHOLD: self._threshold,
        }
        yield from (sample(metric, figure) for metric, figure in figures.items() if figure is not None)
        yield from self._latencies.samples()
        yield from self._durations.samples()
