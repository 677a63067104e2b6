"""Records as flat named columns: the one form that every source is brought to, before any value is interpreted."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import RecordError

Values = Sequence[Any] | NDArray[Any]
Mentions = Callable[[], NDArray[np.bool_]]  # the rows that name a field, even as null; seldom needed, so lazy


@dataclass(frozen=True)
class Columns:
    """Values are as they were sent, except that a field which is only ever read as a number may be a float array."""

    size: int
    values: dict[str, Values]  # by dotted name; None where a record lacks the field
    sparse: dict[str, Mentions] = field(default_factory=dict)  # the fields that some records may lack
    rejected: dict[int, RecordError] = field(default_factory=dict)  # by row; such a row has no values

    def between(self, start: int, stop: int) -> "Columns":
        if stop - start == self.size:
            return self
        rows = slice(start, stop)
        return Columns(
            stop - start,
            {name: column[rows] for name, column in self.values.items()},
            {name: partial(_mentions_in, mentions, rows) for name, mentions in self.sparse.items()},
            {row - start: error for row, error in self.rejected.items() if start <= row < stop},
        )

    def of_rows(self, rows: Sequence[int]) -> "Columns":
        """They ascend."""
        if len(rows) == self.size:
            return self
        at = np.array(rows, np.intp)
        return Columns(
            len(rows),
            {name: _values_at(column, at) for name, column in self.values.items()},
            {name: partial(_mentions_in, mentions, at) for name, mentions in self.sparse.items()},
            {bisect_left(rows, row): self.rejected[row] for row in sorted(self.rejected.keys() & rows)},
        )


def _values_at(column: Values, rows: NDArray[np.intp]) -> Values:
    return column[rows] if isinstance(column, np.ndarray) else list(map(column.__getitem__, rows.tolist()))


def _mentions_in(mentions: Mentions, rows: slice | NDArray[np.intp]) -> NDArray[np.bool_]:
    return mentions()[rows]
