"""Regression intervals by sliding-window conformal prediction.

Each member remembers its own recent errors. A forest's error on a record is the mean of its members', so members that
learned the same records can work out the whole forest's errors when they meet, whichever shards they come from.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

WINDOW = 448  # records
REFRESH = 64  # the width is worked out anew every so many records
REMEMBERED = WINDOW + REFRESH


class Spread(NamedTuple):
    """How errors have compared with those that were claimed."""

    ratio: float
    floor: float

    def half_widths(self, claimed: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.ratio * (claimed + self.floor)


@dataclass
class RecentErrors:
    count: int = 0  # ever added
    fingerprint: int = 0  # of all the targets, to tell whether two members have learned the same records
    last: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 2), np.float32))  # (error, claimed size)

    def add(self, targets: NDArray[np.float64], votes: NDArray[np.float64]) -> NDArray[np.float32]:
        """Remember the errors of these votes. Returns them after those that were remembered before."""
        added = votes.astype(np.float32)
        added[:, 0] = targets - votes[:, 0]
        history = np.concatenate([self.last, added])
        self.last = history[-REMEMBERED:].copy()
        self.count += len(targets)
        self.fingerprint = (self.fingerprint + int(targets.view(np.uint64).sum())) % 2**64
        return history


def half_widths(members: Sequence[RecentErrors], claimed: NDArray[np.float64], level: float) -> NDArray[np.float64]:
    """The intervals for votes that claim errors of these sizes."""
    in_step: dict[tuple[int, int], list[NDArray[np.float32]]] = {}
    for member in members:
        in_step.setdefault((member.count, member.fingerprint), []).append(member.last)
    widths = np.zeros(len(claimed))
    for (count, _), histories in in_step.items():
        history = _mean(histories)
        widths += len(histories) * _widths(history, len(history) - _since_refresh(count), claimed, level)
    return widths / len(members)


def running_half_widths(
    histories: list[NDArray[np.float32]],
    count: int,
    counts: NDArray[np.intp],
    claimed: NDArray[np.float64],
    level: float,
) -> NDArray[np.float64]:
    """What `half_widths` would have said of each claim, at its own one of the ascending `counts`. It is now `count`."""
    shortest = min(map(len, histories))
    history = _mean([history[len(history) - shortest :] for history in histories])
    widths, row = np.empty(len(claimed)), 0
    while row < len(claimed):
        refreshed = int(counts[row]) - _since_refresh(int(counts[row]))
        stop = int(counts.searchsorted(refreshed + (REFRESH if refreshed >= REFRESH else 1)))
        widths[row:stop] = _widths(history, shortest - count + refreshed, claimed[row:stop], level)
        row = stop
    return widths


def spread_of(errors: NDArray[np.float64], claimed: NDArray[np.float64], level: float) -> Spread:
    floor = 0.1 * claimed.sum() / len(claimed) or 1.0  # a claim of no error at all is not believed
    ratios = np.abs(errors) / (claimed + floor)
    rank = min(int(level * (len(errors) + 1)), len(errors) - 1)
    ratios.partition(rank)
    return Spread(float(ratios[rank]), float(floor))


def _since_refresh(count: int) -> int:
    return count % REFRESH if count >= REFRESH else 0


def _mean(histories: list[NDArray[np.float32]]) -> NDArray[np.float64]:
    return sum(histories, np.zeros(histories[0].shape)) / len(histories)


def _widths(history: NDArray[np.float64], end: int, claimed: NDArray[np.float64], level: float) -> NDArray[np.float64]:
    window = history[max(0, end - WINDOW) : max(0, end)]
    if not len(window):
        return np.zeros(len(claimed))
    return spread_of(window[:, 0], window[:, 1], level).half_widths(claimed)
