"""Which rows of a table are the latest. On a time series, a score on any others flatters."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble.table import TrainingTable

_LATEST = 0.2  # of the rows
_NEARLY_ALL = 0.9


class RowOrder(NamedTuple):
    rows: NDArray[np.intp]  # oldest first
    date_field: str | None = None  # None if they are as in the file

    def split(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The earlier rows, and the latest. With under five rows, none is the latest."""
        cut = len(self.rows) - int(_LATEST * len(self.rows))
        return self.rows[:cut], self.rows[cut:]


def possible_orders(table: TrainingTable) -> list[RowOrder]:
    """Those in which the rows may have come. There is none if the file is sorted by its target, and has no date."""
    rows = np.arange(len(table.targets))
    in_file = [] if is_sorted_by_target(table) else [RowOrder(rows)]
    trends = {field: _trend(dates) for field, dates in table.dates.items() if _dates_the_rows(dates)}
    if not trends:
        return in_file
    field = max(trends, key=lambda field: abs(trends[field]))
    rows = rows if trends[field] >= 0 else rows[::-1]  # which settles the order within one date
    dates = np.nan_to_num(table.dates[field][rows], nan=-np.inf)
    by_date = RowOrder(rows[np.argsort(dates, kind="stable")], field)
    # A date that the file does not follow may be that of a shuffled event, or a birthday in a file that is in order.
    return [by_date] if abs(trends[field]) >= _NEARLY_ALL else [by_date, *in_file]


def is_sorted_by_target(table: TrainingTable) -> bool:
    if table.state.settings.task == "regression":
        return abs(_trend(table.targets)) >= _NEARLY_ALL
    runs = 1 + int(np.count_nonzero(np.diff(table.targets)))
    return 1 < runs == len(np.unique(table.targets))


def _dates_the_rows(dates: NDArray[np.float64]) -> bool:
    """One that many rows lack, such as the day of a refund, tells of something else."""
    known = dates[~np.isnan(dates)]
    return len(known) >= _NEARLY_ALL * len(dates) and bool(known.min() < known.max())


def _trend(values: NDArray[np.float64]) -> float:
    """The share of the changes from row to row that go the commoner way; negative if that is down."""
    steps = np.diff(values[~np.isnan(values)])
    up, down = int((steps > 0).sum()), int((steps < 0).sum())
    return (up if up >= down else -down) / max(up + down, 1)
