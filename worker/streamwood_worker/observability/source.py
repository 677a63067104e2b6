"""What the roles' metrics objects have in common."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator

from streamwood_worker.observability.catalog import MetricSample


class MetricSource(ABC):
    """A role's figures. The role's thread records, once a batch; the scraping thread does the arithmetic."""

    def __init__(self, **labels: str) -> None:
        self.labels = labels  # on every series
        self.closed = False
        self._lock = threading.Lock()

    def close(self) -> None:
        """Take the series off /metrics."""
        self.closed = True

    def samples(self) -> list[MetricSample]:
        with self._lock:
            return list(self._samples())

    @abstractmethod
    def _samples(self) -> Iterator[MetricSample]: ...
