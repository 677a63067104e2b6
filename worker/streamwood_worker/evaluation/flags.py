"""How many predictions a budget or the costs have flagged: in all, and in each week of the events' time."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamwood.durations import DAY
from streamwood.events.times import NO_TIME
from streamwood.records.threshold import predicted_positive
from streamwood.results import Predictions
from streamwood.settings import ModelSettings

_MONDAY = 4  # the first one, in days since 1970
_WEEKS_SHOWN = 12


class FlagCount:
    """Unlike the scores, it counts the events whose outcome is not known too."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._predicted, self._flagged = Counter[int | None](), Counter[int | None]()  # by week; None is all

    def add(self, predictions: Predictions, times: NDArray[np.int64] | None = None) -> None:
        if predictions.stakes is None:
            return
        flagged = predicted_positive(predictions, self._settings)
        for counts, rows in ((self._predicted, predictions.ready), (self._flagged, flagged)):
            counts[None] += int(rows.sum())
            if times is not None:
                counts.update(((times[rows & (times != NO_TIME)] // DAY - _MONDAY) // 7).tolist())

    def as_object(self) -> dict[str, Any]:
        if not self._predicted[None]:
            return {}
        weeks = sorted(week for week in self._predicted if week is not None)
        by_week = [{"monday": str(np.datetime64(7 * week + _MONDAY, "D")), **self._counts(week)} for week in weeks]
        return {"flags": self._counts(None) | {"weeks": by_week}}

    def lines(self) -> Iterator[str]:
        if flags := self.as_object().get("flags"):
            yield "Flagged {flagged:,} of {predictions:,} predictions, or {share:.2%}.".format(**flags)
            for week in flags["weeks"][-_WEEKS_SHOWN:]:
                yield "  week from {monday}: {share:.2%} of {predictions:,}".format(**week)
            yield ""

    def _counts(self, week: int | None) -> dict[str, Any]:
        predictions, flagged = self._predicted[week], self._flagged[week]
        return {"predictions": predictions, "flagged": flagged, "share": flagged / predictions}
