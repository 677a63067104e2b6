"""A histogram that takes a whole batch in one call. prometheus-client's takes a lock and a loop for each value."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from prometheus_client.utils import floatToGoString

from streamwood_worker.observability.catalog import Metric, MetricSample, sample

BOUNDS = np.array([0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, np.inf])
_LISTED = BOUNDS.tolist()


class Durations:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._counts = np.zeros(len(BOUNDS), np.int64)
        self._sum = 0.0

    def observe(self, seconds: ArrayLike) -> None:
        values = np.maximum(np.atleast_1d(seconds), 0.0)  # a sender's clock may be ahead of ours
        self._counts += np.bincount(np.searchsorted(BOUNDS, values), minlength=len(BOUNDS))
        self._sum += values.sum()

    def observe_one(self, seconds: float) -> None:
        self._counts[bisect_left(_LISTED, seconds)] += 1
        self._sum += seconds

    def samples(self) -> Iterator[MetricSample]:
        return histogram_samples(self._metric, BOUNDS[:-1].tolist(), self._counts, self._sum)


def histogram_samples(
    metric: Metric, bounds: Sequence[float], counts: NDArray[np.int64], total: float
) -> Iterator[MetricSample]:
    """`counts` are of the values up to each bound, and then of those over the last."""
    for bound, count in zip([*bounds, np.inf], counts.cumsum(), strict=True):
        yield sample(metric, count, le=floatToGoString(bound))._replace(suffix="_bucket")  # type: ignore[no-untyped-call]
    yield sample(metric, total)._replace(suffix="_sum")
    yield sample(metric, counts.sum())._replace(suffix="_count")
