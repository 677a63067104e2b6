"""The score over time, in bounded memory, for a stream whose length is not known beforehand."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from streamwood.results import Outcomes
from streamwood.scoring.scorer import Scorer

MOST_POINTS = 800
WINDOWS = 40  # a curve is smoothed over this fraction of the stream
LEAST_WINDOW = 30  # records


class ScoreHistory:
    """Keeps running totals at evenly spaced points. When they get too many, every other one goes."""

    def __init__(self) -> None:
        self.drifts: Counter[int] = Counter()  # detections, by row, rounded down to the spacing
        self._spacing, self._seen = 1, 0
        self._points: list[tuple[int, int, dict[str, float]]] = []  # row, records scored, total by predictor

    def cut(self, outcomes: Outcomes) -> Iterator[Outcomes]:
        """`outcomes` in parts that end where a point is due. Call `note_scores` after scoring each."""
        start, predictions = 0, outcomes.predictions
        while start < len(outcomes.rows):
            part = slice(start, min(len(outcomes.rows), start + self._spacing - self._seen % self._spacing))
            self._seen, start = self._seen + part.stop - start, part.stop
            yield Outcomes(outcomes.rows[part], predictions.of_rows(part), outcomes.truth[part])

    def note_scores(self, row: int, scorer: Scorer) -> None:
        if self._seen % self._spacing:
            return
        scores = scorer.cumulative()
        averages = {"forest": scores.values.get(scorer.headline, 0.0), **scores.baselines}
        totals = {name: value ** _power(scorer) * scores.records for name, value in averages.items()}
        self._points.append((row, scores.records, totals))
        if len(self._points) == MOST_POINTS:
            self._points, self._spacing = self._points[1::2], self._spacing * 2
            fine, self.drifts = self.drifts, Counter()
            self.note_drifts(fine.elements())

    def note_drifts(self, rows: Iterable[int]) -> None:
        self.drifts.update(row - row % self._spacing for row in rows)

    def curves(self, scorer: Scorer) -> tuple[int, NDArray[np.int64], dict[str, NDArray[np.float64]]]:
        """A window's length in records; rows; and each predictor's score over the window that ends at each row."""
        points = [(0, 0, {}), *(point for point in self._points if point[1])]
        lag = max(len(points) // WINDOWS, -(-LEAST_WINDOW // self._spacing))
        scored = np.array([records for _, records, _ in points])
        ends = np.flatnonzero(scored > min(LEAST_WINDOW, scored[-1] / 2))  # the first few records say nothing
        starts = np.maximum(ends - lag, 0)
        curves = {}
        for name in points[-1][2]:
            totals = np.array([totals.get(name, 0.0) for _, _, totals in points])
            means = np.maximum(totals[ends] - totals[starts], 0) / (scored[ends] - scored[starts])
            curves[name] = means ** (1 / _power(scorer))
        return lag * self._spacing, np.array([row for row, _, _ in points], np.int64)[ends], curves


def _power(scorer: Scorer) -> int:
    """To what power the headline score is a plain mean over records."""
    return 2 if scorer.headline == "rmse" else 1
