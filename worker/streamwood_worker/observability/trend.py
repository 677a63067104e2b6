"""Tell a counter or a clock, whose values move on by nature, from a field whose values have shifted."""

import numpy as np
from numpy.typing import NDArray

RUN_VALUES = 100
MEMORY_MOVES = 5_000  # the tallies fade beyond this many
# (the fewest moves, the share that must go one way). By chance half do, and a shift adds just one.
BETWEEN_VALUES, BETWEEN_RUNS = (3, 0.9), (10, 0.85)


class _Moves:
    def __init__(self, fewest: int, share: float) -> None:
        self._fewest, self._share = fewest, share
        self._last: NDArray[np.float64] = np.empty(0)
        self._up = self._down = 0.0

    def add(self, values: NDArray[np.float64]) -> None:
        joined = np.concatenate((self._last, values))
        kept = min(1.0, MEMORY_MOVES / max(self._up + self._down, 1))
        self._up = kept * self._up + np.count_nonzero(joined[1:] > joined[:-1])
        self._down = kept * self._down + np.count_nonzero(joined[1:] < joined[:-1])
        self._last = joined[-1:]

    @property
    def one_way(self) -> bool:
        moves = self._up + self._down
        return moves >= self._fewest and max(self._up, self._down) >= self._share * moves


class Trend:
    """Values that are a little out of order, or come from several counters at once, still move on from run to run."""

    def __init__(self) -> None:
        self._values, self._runs = _Moves(*BETWEEN_VALUES), _Moves(*BETWEEN_RUNS)
        self._unfinished: NDArray[np.float64] = np.empty(0)

    def add(self, values: NDArray[np.float64]) -> None:
        self._values.add(values)
        joined = np.concatenate((self._unfinished, values))
        whole = len(joined) - len(joined) % RUN_VALUES
        self._runs.add(joined[:whole].reshape(-1, RUN_VALUES).max(axis=1))
        self._unfinished = joined[whole:]

    @property
    def moves_on(self) -> bool:
        return self._values.one_way or self._runs.one_way
