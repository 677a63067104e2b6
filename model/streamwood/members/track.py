"""A voter's track record: how wrong its votes on recent records were, as they were given before the labels came.

Errors add up as votes do. So voters that were judged on the same records can work out how any blend of them would have
done, whichever shards they come from.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import kernel

# The last columns of a track. Before them stands the error, or each class's logit less that of the true class.
CLAIMED, WEIGHT, MARK = -3, -2, -1  # marks tell whether two voters were judged on the same records
NOTES = 3
MARKS = 7  # so few that a mark tells next to nothing of its target
_PRIME = 65_521


@dataclass
class Track:
    count: int  # records ever judged
    last: NDArray[np.float32]  # [records, outputs + NOTES]; replaced, never changed in place

    @classmethod
    def empty(cls, outputs: int, count: int = 0) -> "Track":
        return cls(count, np.empty((0, outputs + NOTES), np.float32))

    def add(
        self, votes: NDArray[np.float64], targets: NDArray[np.float64], weights: NDArray[np.float64], classifies: bool
    ) -> None:
        """`votes` may have the size of the error that they claim as one more column."""
        last = np.empty((len(self.last) + len(votes), self.last.shape[1]), np.float32)
        last[: len(self.last)] = self.last
        own = np.ascontiguousarray(targets)
        _note(
            np.ascontiguousarray(votes),
            own,
            own.view(np.uint64),
            np.ascontiguousarray(weights),
            classifies,
            last[len(self.last) :],
        )
        self.count, self.last = self.count + len(votes), last

    def trim(self, length: int) -> None:
        if len(self.last) > length:
            self.last = self.last[len(self.last) - length :].copy()

    def between(self, start: int, stop: int) -> NDArray[np.float32]:
        """Both are counts of records judged."""
        return self.last[start - self.first : stop - self.first]

    @property
    def first(self) -> int:
        return self.count - len(self.last)

    def with_classes(self, sources: NDArray[np.intp]) -> "Track":
        """A class that was not known counts as having been the least likely."""
        unlikeliest = self.last[:, :CLAIMED].min(axis=1, keepdims=True, initial=0.0)
        logits = np.hstack([self.last[:, :CLAIMED], unlikeliest])[:, sources]
        return Track(self.count, np.hstack([logits, self.last[:, CLAIMED:]]))


@kernel
def _note(
    votes: NDArray[np.float64],
    targets: NDArray[np.float64],
    bits: NDArray[np.uint64],
    weights: NDArray[np.float64],
    classifies: bool,
    notes: NDArray[np.float32],
) -> None:
    outputs = notes.shape[1] - NOTES
    for row in range(len(votes)):
        truth = votes[row, int(targets[row])] if classifies else targets[row]
        for output in range(outputs):
            notes[row, output] = votes[row, output] - truth
        notes[row, CLAIMED] = votes[row, outputs] if votes.shape[1] > outputs else 0.0
        notes[row, WEIGHT], notes[row, MARK] = weights[row], bits[row] % np.uint64(_PRIME) % np.uint64(MARKS)
