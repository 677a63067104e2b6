"""Signals that need no labels, for the records of one topic."""

import zlib
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from streamwood.records.threshold import answered_classes
from streamwood.results import Predictions
from streamwood.settings import ModelSettings
from streamwood_worker.observability.shift import FEWEST_VALUES, Shift, Window
from streamwood_worker.observability.trend import Trend

if TYPE_CHECKING:
    from streamwood.records.batch import Batch


class FieldWatch:
    """One field's missing rate, and the shift in its numbers and its categories."""

    def __init__(self) -> None:
        self._missing = Window()
        self._shifts = {categorical: Shift(categorical) for categorical in (False, True)}
        self._trend = Trend()

    def add(self, batch: "Batch", columns: list[int], rows: list[int], now: float) -> None:
        matrix = batch.matrix[np.ix_(rows, columns)]
        self._missing.add(np.count_nonzero(~np.isnan(matrix), axis=1) == 0)
        for column, values in zip(columns, matrix.T, strict=True):
            feature = batch.features[column]
            if feature.name == feature.field:  # else it is a part of a date, which moves by nature
                self._shifts[feature.categorical].add(present := values[~np.isnan(values)], now)
                if not feature.categorical:
                    self._trend.add(present)

    def missing_share(self) -> float | None:
        return float(self._missing.values.mean()) if len(self._missing.values) >= FEWEST_VALUES else None

    def shift(self) -> float | None:
        """None for a counter or a clock."""
        distances = (
            own.distance() for categorical, own in self._shifts.items() if categorical or not self._trend.moves_on
        )
        return max((distance for distance in distances if distance is not None), default=None)


class InputWatch:
    """A topic's fields, and what the forest predicts for its records."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.fields: dict[str, FieldWatch] = {}
        self.predictions = Shift(categorical=settings.task == "classification")

    def follow(self, fields: Collection[str]) -> None:
        """Watch these fields and no others."""
        self.fields = {field: self.fields.get(field) or FieldWatch() for field in fields}

    def add_records(self, batch: "Batch", now: float) -> None:
        rows = [row for row in range(batch.size) if row not in batch.rejected]
        columns: dict[str, list[int]] = {}
        for column, feature in enumerate(batch.features):
            columns.setdefault(feature.field, []).append(column)
        for field, watch in self.fields.items():
            watch.add(batch, columns.get(field, []), rows, now)

    def add_predictions(self, predictions: Predictions, now: float) -> None:
        values = predictions.values[predictions.ready]
        if not len(values):
            return
        if predictions.classes:  # by name, as the next forest may order them differently
            codes = np.array([zlib.crc32(name.encode()) for name in predictions.classes], np.float64)
            self.predictions.add(codes[answered_classes(predictions, self._settings)[predictions.ready]], now)
        else:
            self.predictions.add(values[:, 0], now)
