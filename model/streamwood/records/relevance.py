"""Whether a feature with many categories says anything about the target.

A sign test on a sample of the categories. Is a record's target closer to the last one of its own category, or to the
one that the record before it was compared with? For a feature that says nothing, it is a coin toss. An id never
comes back, so it is never even compared.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel

CELLS = 1024  # each follows one of the categories whose hashes fall in it
RELEVANCE_BYTES = 6 * CELLS + 48
_VACANT = 0
_MARKS = 0xFFFF
_HAND_OVER_EVERY = 32  # misses. Seldom, so that repeats far apart are seen; but categories that have gone make way
_FEWEST_REPEATS = 1 / 200  # of the records; an id that is sometimes sent twice stays below it
_MOSTLY = 0.6  # of the records are repeats, if there are no more categories than cells


@dataclass
class Relevance:
    # The last target in each cell, and then the one that the latest record was compared with.
    targets: NDArray[np.float32] = field(default_factory=lambda: np.full(CELLS + 1, np.nan, np.float32))
    closer: int = 0
    further: int = 0
    # Further bits of the hash of each cell's category.
    marks: NDArray[np.uint16] = field(default_factory=lambda: np.full(CELLS, _VACANT, np.uint16))
    repeats: int = 0  # records that found their own category in its cell
    misses: int = 0  # and those that found another

    def add(self, codes: NDArray[np.float64], targets: NDArray[np.float64], of_classes: bool) -> None:
        self.closer, self.further, self.repeats, self.misses = _compare(
            self.targets,
            self.marks,
            np.ascontiguousarray(codes),
            targets,
            of_classes,
            (self.closer, self.further, self.repeats, self.misses),
        )

    def shows(self, standard_errors: float) -> bool:
        """Whether the categories come back, and are related to the target beyond that much doubt."""
        comes_back = self.repeats > _FEWEST_REPEATS * self.misses
        return comes_back and bool(self.closer - self.further > standard_errors * (self.closer + self.further) ** 0.5)

    def fade(self) -> None:
        self.closer, self.further = self.closer * 7 // 8, self.further * 7 // 8
        self.repeats, self.misses = self.repeats * 7 // 8, self.misses * 7 // 8

    @property
    def follows_most(self) -> bool:
        return self.repeats > _MOSTLY * (self.repeats + self.misses)

    @property
    def sample(self) -> NDArray[np.float64]:
        """The last target of each category that is followed."""
        targets = self.targets[:CELLS].astype(np.float64)
        return np.compress((self.marks != _VACANT) & np.isfinite(targets), targets)


@kernel
def _compare(
    last: NDArray[np.float32],
    marks: NDArray[np.uint16],
    codes: NDArray[np.float64],
    targets: NDArray[np.float64],
    of_classes: bool,
    counts: tuple[int, int, int, int],
) -> tuple[int, int, int, int]:
    closer, further, repeats, misses = counts
    for row in range(len(codes)):
        if np.isnan(codes[row]):
            continue
        code, target = int(codes[row]), np.float32(targets[row])
        cell, mark = code % CELLS, 1 + code // CELLS % _MARKS
        if marks[cell] == mark:
            own, other = abs(target - last[cell]), abs(target - last[CELLS])
            if of_classes:  # no class is nearer than another
                own, other = np.sign(own), np.sign(other)
            closer += own < other
            further += own > other
            repeats += 1
            last[CELLS], last[cell] = last[cell], target
        else:
            misses += marks[cell] != _VACANT
            if marks[cell] == _VACANT or misses % _HAND_OVER_EVERY == 0:
                marks[cell], last[cell] = mark, target
    return closer, further, repeats, misses
