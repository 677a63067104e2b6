"""What the monitor does with the records that it samples. No Kafka call is made here."""

from collections.abc import Sequence

from streamwood.records.decoder import Payloads
from streamwood_worker.observability.monitor import MonitorMetrics
from streamwood_worker.roles.joiner.examples import requests_in
from streamwood_worker.roles.monitor.retired import retired_features
from streamwood_worker.roles.monitor.unseen import RecentForests
from streamwood_worker.roles.served import Served


class Watch:
    """Watches one lineage."""

    def __init__(self, metrics: MonitorMetrics, served: Served) -> None:
        self._metrics = metrics
        self._forests = RecentForests()
        self._retired: set[str] = set()
        self._take(served)

    def serve(self, served: Served) -> None:
        if served is not self._served:
            self._take(served)

    def training(self, values: Sequence[bytes | None], places: Sequence[tuple[int, int]]) -> None:
        """`places` gives each record's partition and offset."""
        for batch in self._served.forest.decoder.batches(Payloads(values), labelled=False):
            self._metrics.saw("train", batch)
        unscored = len(values)
        for forest, indices in self._forests.share_out(places):
            outcomes = forest.score(Payloads([values[index] for index in indices]))
            self._metrics.scored(outcomes)
            self._metrics.predicted("train", outcomes.predictions)
            unscored -= int(outcomes.predictions.ready.sum())
        self._metrics.passed(unscored)

    def requests(self, values: Sequence[bytes | None]) -> None:
        forest = self._served.forest
        start = 0
        for batch in forest.decoder.batches(Payloads(values), labelled=False):
            self._metrics.saw("requests", batch)
            usable = Payloads([values[start + row] for row in range(batch.size) if row not in batch.rejected])
            self._metrics.predicted("requests", forest.predict(usable if batch.rejected else batch))
            start += batch.size

    def pages(self, values: Sequence[bytes | None]) -> None:
        """With a join, the requests are in records of the waiting log."""
        settings = self._served.forest.settings
        if (retired := retired_features(self._fields, values, settings)) != self._retired:
            self._retired = retired
            self._follow()
        self.requests(requests_in(values, settings.target))

    def _take(self, served: Served) -> None:
        self._served = served
        self._forests.add(served)
        self._fields = {feature.field for feature in served.forest.vocabulary.features}
        self._importances = served.forest.importances()
        self._follow()

    def _follow(self) -> None:
        self._metrics.serving(self._importances, sorted(self._fields - self._retired))
