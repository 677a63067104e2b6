"""The metrics of what stands before the records: the schema registry, and envelopes that hold no request or label."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from streamwood_worker.observability import catalog
from streamwood_worker.observability.catalog import MetricSample, sample
from streamwood_worker.observability.source import MetricSource


class IntakeMetrics(MetricSource):
    def __init__(self) -> None:
        super().__init__()
        self.registry_waits: Callable[[], list[str]] | None = None  # if there is a registry
        self._passed: Counter[tuple[str, str]] = Counter()

    def passed(self, source: str, reasons: Iterable[str]) -> None:
        with self._lock:
            self._passed.update((source, reason) for reason in reasons)

    def _samples(self) -> Iterator[MetricSample]:
        if self.registry_waits:
            yield sample(catalog.REGISTRY_UP, not self.registry_waits())
        for (source, reason), count in self._passed.items():
            yield sample(catalog.PASSED, count, source=source, reason=reason)
