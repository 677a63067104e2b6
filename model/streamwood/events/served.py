"""Events' features as the forest read them, as plain columns: for users to check, or to fit their own model."""

from datetime import date, time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamwood.records.batch import Batch
from streamwood.records.columns import Columns
from streamwood.records.features import as_floats
from streamwood.records.values_2 import scalar

# Numbers, with NaN where missing. If the field has held text or a date: text, with None.
Served = dict[str, NDArray[np.float64] | NDArray[np.object_]]


def served_features(columns: Columns, batch: Batch) -> Served:
    """`batch` is what the decoder made of `columns`. A date stays whole, though the forest reads its parts."""
    numbers: dict[str, NDArray[np.float64]] = {}
    is_text: dict[str, NDArray[np.bool_]] = {}
    matrix = batch.matrix.T.copy()
    matrix[:, list(batch.rejected)] = np.nan
    for feature, column in zip(batch.features, matrix, strict=True):
        if feature.name == feature.field and not feature.categorical:
            numbers[feature.field] = column
        else:
            is_text[feature.field] = is_text.get(feature.field, False) | ~np.isnan(column)
    served: Served = {}
    categories = {feature.field for feature in batch.features if feature.categorical}
    for name in batch.fields:
        if name in is_text and name not in categories and (sent := as_floats(columns.values[name])) is not None:
            served[name] = np.where(is_text[name], sent, numbers.get(name, np.nan))  # epoch times stay numbers
        elif name in is_text:
            own = numbers.get(name, np.full(batch.size, np.nan))
            cells, rows = as_texts(own), is_text[name] & np.isnan(own)
            cells[rows] = [_text(columns.values[name][row]) for row in rows.nonzero()[0].tolist()]
            served[name] = cells
        elif name in numbers and not np.isnan(numbers[name]).all():  # an empty column has no kind yet
            served[name] = numbers[name]
    return served


def as_texts(column: NDArray[Any]) -> NDArray[np.object_]:
    """For a field that holds text in other rows."""
    if column.dtype == object:
        return column
    cells, held = np.full(len(column), None), ~np.isnan(column)
    cells[held] = list(map(_text, column[held].tolist()))
    return cells


def _text(value: object) -> str:
    found = scalar(value, ())
    if isinstance(found, float) and found.is_integer():
        found = int(found)
    if isinstance(found, bool):
        return str(found).lower()
    return found.isoformat() if isinstance(found, date | time) else str(found)
