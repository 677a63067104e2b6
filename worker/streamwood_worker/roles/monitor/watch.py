"""What the monitor does with the records that it samples. No Kafka call is made here."""

from collections.abc import Sequence

from streamwood.records.decoder import Payloads
from streamwood_worker.observability.monitor import MonitorMetrics
from streamwood_worker.roles.monitor.unseen import RecentForests
from streamwood_worker.roles.served import Served


class Watch:
    """Watches one lineage."""

    def __init__(self, metrics: MonitorMetrics, served: Served) -> None:
        self._metrics = metrics
        self._forests = RecentForests()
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

    def _take(self, served: Served) -> None:
        self._served = served
        self._forests.add(served)
        fields = sorted({feature.field for feature in served.forest.vocabulary.features})
        self._metrics.serving(served.forest.importances(), fields)
