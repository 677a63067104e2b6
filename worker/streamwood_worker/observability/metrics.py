"""One worker's metrics: it hands each role an object to record in, and gathers them at each scrape."""

import threading
from collections.abc import Iterable
from importlib.metadata import version
from typing import TypeVar, cast

import prometheus_client
from prometheus_client import CollectorRegistry, ProcessCollector

from streamwood.events.sharing import WHOLE, Share
from streamwood.scoring.scorer import Scorer
from streamwood.settings import ModelSettings
from streamwood_worker.observability import catalog
from streamwood_worker.observability.catalog import PREFIX, Metric, MetricSample, sample
from streamwood_worker.observability.http import HttpMetrics
from streamwood_worker.observability.intake import IntakeMetrics
from streamwood_worker.observability.join import JoinMetrics
from streamwood_worker.observability.monitor import MonitorMetrics
from streamwood_worker.observability.predictor import PredictorMetrics
from streamwood_worker.observability.shard import ShardMetrics
from streamwood_worker.observability.source import MetricSource

S = TypeVar("S", bound=MetricSource)


class Metrics:
    """It has a registry of its own, so several workers can live in one process."""

    def __init__(self, name: str, settings: ModelSettings, shards: int) -> None:
        self._name = name
        self._settings = settings
        self._shards = shards
        self._info = sample(catalog.INFO, 1, task=settings.task, version=version("streamwood"))
        self._sources: dict[str, MetricSource] = {}
        self._lock = threading.Lock()
        self.intake = self._open("intake", IntakeMetrics())
        self.registry = CollectorRegistry(auto_describe=True)  # ProcessCollector has no describe() of its own
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def set_shards(self, shards: int) -> None:
        self._shards = shards

    def shard(self, shard: int, settings: ModelSettings | None = None, shards: int | None = None) -> ShardMetrics:
        """Fresh metrics for a shard that this worker now owns. Close them when it leaves."""
        return self._open(f"shard {shard}", ShardMetrics(shard, settings or self._settings, shards or self._shards))

    def predictor(self) -> PredictorMetrics:
        """Answers over HTTP count with those on the topic."""
        source = self._sources.get("predictor")
        is_open = isinstance(source, PredictorMetrics) and not source.closed
        return cast(PredictorMetrics, source) if is_open else self._open("predictor", PredictorMetrics())

    def http(self) -> HttpMetrics:
        return self._open("http", HttpMetrics())

    def monitor(self, settings: ModelSettings) -> MonitorMetrics:
        """Fresh metrics for a term as monitor of a forest with these settings. Close them when it ends."""
        return self._open("monitor", MonitorMetrics(settings))

    def join(self, settings: ModelSettings, share: Share = WHOLE) -> JoinMetrics:
        """Fresh metrics for a term as owner of a shard of the join. Close them when it ends."""
        return self._open(f"join {share.shard}", JoinMetrics(settings, share))

    def scorer(self, shard: int) -> Scorer | None:
        """What has scored a shard since it last came to this worker; None if it never has."""
        source = self._sources.get(f"shard {shard}")
        return source.scorer if isinstance(source, ShardMetrics) else None

    def answered_scorer(self) -> Scorer | None:
        """The same for the join, which scores the answers that were really given."""
        source = self._sources.get("join 0")
        return source.scorer if isinstance(source, JoinMetrics) else None

    def values(self, name: str, **labels: str) -> list[float]:
        """The current value of each series with this full name and these labels."""
        return [
            each.value
            for each in self._samples()
            if PREFIX + each.metric.name + each.suffix == name and labels.items() <= each.labels.items()
        ]

    def describe(self) -> Iterable[prometheus_client.Metric]:
        """Every name that may ever be collected. Without them, `/metrics?name[]=...` selects nothing."""
        return map(_family, catalog.CATALOG)

    def collect(self) -> Iterable[prometheus_client.Metric]:
        families: dict[Metric, prometheus_client.Metric] = {}
        for metric, value, labels, suffix in self._samples():
            if metric not in families:
                families[metric] = _family(metric)
            families[metric].add_sample(PREFIX + metric.name + suffix, {"model": self._name, **labels}, value)
        return families.values()

    def _open(self, key: str, source: S) -> S:
        with self._lock:
            self._sources[key] = source
        return source

    def _samples(self) -> list[MetricSample]:
        with self._lock:
            sources = [source for source in self._sources.values() if not source.closed]
        return [self._info, sample(catalog.SHARDS, self._shards)] + [
            each._replace(labels=source.labels | each.labels) for source in sources for each in source.samples()
        ]


def _family(metric: Metric) -> prometheus_client.Metric:
    return prometheus_client.Metric((PREFIX + metric.name).removesuffix("_total"), metric.help, metric.kind)
