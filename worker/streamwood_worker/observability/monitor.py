"""The monitor role's metrics: the served forest's scores, and the signals that need no labels."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from streamwood.results import Outcomes, Predictions
from streamwood.scoring.scorer import Scorer
from streamwood.settings import ModelSettings
from streamwood_worker.observability import catalog
from streamwood_worker.observability.catalog import MetricSample, sample
from streamwood_worker.observability.inputs import InputWatch
from streamwood_worker.observability.quality import quality_samples
from streamwood_worker.observability.source import MetricSource

if TYPE_CHECKING:
    from streamwood.records.batch import Batch

Topic = Literal["train", "requests"]
TOPICS: tuple[Topic, ...] = ("train", "requests")
MOST_FIELDS = 100
MOST_IMPORTANCES = 20
SHARE_HALF_LIFE_SECONDS = 30.0


class MonitorMetrics(MetricSource):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self._scorer = Scorer(settings)
        self._inputs = {topic: InputWatch(settings) for topic in TOPICS}
        self._importances: dict[str, float] = {}
        self._totals = {"scored": 0, "passed": 0}
        self._lately = {"scored": 0.0, "passed": 0.0}  # the same counts, decayed with time
        self._counted_at = time.monotonic()

    def serving(self, importances: Mapping[str, float], fields: Sequence[str]) -> None:
        """Another forest is served. Only fields that it knows are watched, so no request can add a series."""
        watched = sorted(fields, key=lambda field: -importances.get(field, 0.0))[:MOST_FIELDS]
        with self._lock:
            self._importances = {field: importances.get(field, 0.0) for field in watched}
            for inputs in self._inputs.values():
                inputs.follow(watched)

    def saw(self, topic: Topic, batch: "Batch") -> None:
        with self._lock:
            self._inputs[topic].add_records(batch, time.monotonic())

    def predicted(self, topic: Topic, predictions: Predictions) -> None:
        with self._lock:
            self._inputs[topic].add_predictions(predictions, time.monotonic())

    def scored(self, outcomes: Outcomes) -> None:
        with self._lock:
            self._scorer.add(outcomes)
            self._count("scored", int(outcomes.predictions.ready.sum()))

    def passed(self, records: int) -> None:
        """Training records that were not scored: sampled out, learned already, unlabelled or unusable."""
        with self._lock:
            self._count("passed", records)

    def _count(self, outcome: str, records: int) -> None:
        if records:
            now = time.monotonic()
            kept = 0.5 ** ((now - self._counted_at) / SHARE_HALF_LIFE_SECONDS)
            self._lately = {name: count * kept for name, count in self._lately.items()}
            self._counted_at = now
            self._lately[outcome] += records
            self._totals[outcome] += records

    def _samples(self) -> Iterator[MetricSample]:
        yield from quality_samples(self._scorer, view="served")
        for outcome, count in self._totals.items():
            yield sample(catalog.MONITOR_RECORDS, count, outcome=outcome)
        if lately := sum(self._lately.values()):
            yield sample(catalog.SCORED_SHARE, self._lately["scored"] / lately)
        for topic, inputs in self._inputs.items():
            yield from _input_samples(topic, inputs)
        for field, importance in list(self._importances.items())[:MOST_IMPORTANCES]:
            yield sample(catalog.IMPORTANCE, importance, field=field)
            in_training, in_requests = (self._inputs[topic].fields[field].missing_share() for topic in TOPICS)
            if in_requests is not None:
                yield sample(catalog.LACKING, importance * max(0.0, in_requests - (in_training or 0.0)), field=field)


def _input_samples(topic: Topic, inputs: InputWatch) -> Iterator[MetricSample]:
    if (shift := inputs.predictions.distance()) is not None:
        yield sample(catalog.PREDICTION_SHIFT, shift, source=topic)
    for field, watch in inputs.fields.items():
        for metric, value in ((catalog.FIELD_SHIFT, watch.shift()), (catalog.FIELD_MISSING, watch.missing_share())):
            if value is not None:
                yield sample(metric, value, source=topic, field=field)
