"""Whether a feature with many categories says anything about the target.

A sign test. Is a record's target closer to the last one of its own category, or to the one that the record before it
was compared with? For a feature that says nothing, it is a coin toss.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel

CELLS = 1024  # categories share them by their hashes
_STANDARD_ERRORS = 4


@dataclass
class Relevance:
    # The last target in each cell, and then the one that the latest record was compared with.
    targets: NDArray[np.float32] = field(default_factory=lambda: np.full(CELLS + 1, np.nan, np.float32))
    closer: int = 0
    further: int = 0

    def add(self, codes: NDArray[np.float64], targets: NDArray[np.float64]) -> None:
        closer, further = _compare(self.targets, np.ascontiguousarray(codes), targets)
        self.closer, self.further = self.closer + closer, self.further + further

    def review(self) -> bool:
        """The verdict so far. Older records then count for less."""
        relevant = self.closer - self.further > _STANDARD_ERRORS * (self.closer + self.further) ** 0.5
        self.closer, self.further = self.closer * 7 // 8, self.further * 7 // 8
        return bool(relevant)


@kernel
def _compare(last: NDArray[np.float32], codes: NDArray[np.float64], targets: NDArray[np.float64]) -> tuple[int, int]:
    closer = further = 0
    for row in range(len(codes)):
        if not np.isnan(codes[row]):
            cell, target = int(codes[row]) % CELLS, np.float32(targets[row])
            own, other = abs(target - last[cell]), abs(target - last[CELLS])
            closer += own < other
            further += own > other
            last[CELLS], last[cell] = last[cell], target
    return closer, further
