"""The threshold that follows from what a miss and a false alarm cost. Each is a number, or a field of the record."""

import numpy as np
from numpy.typing import NDArray

from streamwood.records.columns import Columns
from streamwood.records.features import Feature, Features, Reading
from streamwood.records.notations import Notations
from streamwood.records.selection import Kind
from streamwood.settings import MAX_COST, ModelSettings


def stakes_of(
    columns: Columns, settings: ModelSettings, reading: Reading, notations: Notations
) -> NDArray[np.float64] | None:
    """As `Predictions` holds them. Flagging pays from the probability at which the two expected costs are equal."""
    if settings.miss_cost is None or settings.false_alarm_cost is None:
        return None
    costs = settings.miss_cost, settings.false_alarm_cost
    miss, false_alarm = (_costs(own, columns, reading, notations) for own in costs)
    # Where one is missing, the two count as equal. The prediction then says so.
    both = np.nan_to_num(miss + false_alarm)
    threshold = np.divide(false_alarm, both, out=np.full(columns.size, 0.5), where=both > 0)
    return np.column_stack([threshold, miss, false_alarm])


def _costs(cost: float | str, columns: Columns, reading: Reading, notations: Notations) -> NDArray[np.float64]:
    if not isinstance(cost, str):
        return np.full(columns.size, cost)
    kinds: dict[str, Kind] = {cost: "numeric"} if cost in columns.values else {}
    numbers = Features.of(notations.rewritten(columns.values, kinds, reading, None), kinds, reading).numbers
    return numbers.get(Feature(cost, False, cost), np.full(columns.size, np.nan)).clip(0, MAX_COST)
