"""The date fields of a whole data set. They tell which rows are the latest, even those that are not learned from."""

import numpy as np
from numpy.typing import NDArray

from streamwood.online.model_state import ModelState
from streamwood.records.batch import Batch
from streamwood.records.columns import Columns
from streamwood.records.decoder import Decoder
from streamwood.records.features import Feature
from streamwood.records.notations import Notations
from streamwood.settings import ModelSettings

_RANK_OF_PART = {"year": 12 * 31 * 24, "month": 31 * 24, "day": 24, "hour": 1}


class DateFields:
    """Follows the fields that hold a date in the first records that it is given."""

    def __init__(self, state: ModelState) -> None:
        own = state.settings
        every_field = ModelSettings(target=own.target, task=own.task, missing=own.missing, numeric=own.numeric)
        notations = Notations(dict(state.notations.by_field))
        self._decoder = Decoder(every_field, state.record_rules, notations)
        self._parts: dict[str, list[NDArray[np.float64]]] | None = None

    def add(self, columns: Columns) -> None:
        if self._parts is not None:
            wanted = {name: values for name, values in columns.values.items() if name in self._parts}
            columns = Columns(columns.size, wanted)
        (batch,) = self._decoder.batches(columns, labelled=False, noting=True)
        if self._parts is None:
            self._parts = {own.field: [] for own in batch.features if own == _part(own.field, "year")}
        for field, parts in self._parts.items():
            parts.append(_ranks(batch, field))

    def of_rows(self, chosen_rows: list[NDArray[np.intp]]) -> dict[str, NDArray[np.float64]]:
        """By field, numbers that sort as the dates do, or NaN. `chosen_rows` has an entry for each `add`."""
        return {
            field: np.concatenate([part[rows] for part, rows in zip(parts, chosen_rows, strict=True)])
            for field, parts in (self._parts or {}).items()
        }


def _part(field: str, part: str) -> Feature:
    return Feature(f"{field}.{part}", False, field)


def _ranks(batch: Batch, field: str) -> NDArray[np.float64]:
    ranks = np.zeros(batch.size) if _part(field, "year") in batch.features else np.full(batch.size, np.nan)
    for part, rank in _RANK_OF_PART.items():
        if _part(field, part) in batch.features:
            column = batch.matrix[:, batch.features.index(_part(field, part))]
            ranks += rank * (np.nan_to_num(column) if part == "hour" else column)
    return ranks
