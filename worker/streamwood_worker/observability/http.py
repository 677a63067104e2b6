"""The HTTP server's metrics."""

from collections import Counter
from collections.abc import Iterator

from streamwood_worker.observability import catalog
from streamwood_worker.observability.catalog import MetricSample, sample
from streamwood_worker.observability.histogram import Durations
from streamwood_worker.observability.source import MetricSource


class HttpMetrics(MetricSource):
    def __init__(self) -> None:
        super().__init__()
        self.in_flight = 0
        self._statuses = Counter({200: 0})
        self._durations = Durations(catalog.HTTP_DURATION)

    def replied(self, status: int, seconds: float) -> None:
        with self._lock:
            self._statuses[status] += 1
            self._durations.observe_one(seconds)

    def _samples(self) -> Iterator[MetricSample]:
        for status, count in self._statuses.items():
            yield sample(catalog.HTTP_REQUESTS, count, code=str(status))
        yield sample(catalog.HTTP_IN_FLIGHT, self.in_flight)
        yield from self._durations.samples()
