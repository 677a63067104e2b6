"""The past records that trees are fitted to again: all of them while there is room, and then mostly recent ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import uniforms
from streamwood.boosted.boosting import Labelled

MAX_ROWS = 65_536
TARGET, WEIGHT, SHARE, FEATURES = 0, 1, 2, 3  # where each starts in a row
_RARE = 8  # a class with under an eighth of an even share loses no rows


@dataclass
class Sample:
    space: NDArray[np.float64]  # [capacity, FEATURES + width], oldest first. Columns that no row has had are left out
    size: int = 0

    @classmethod
    def empty(cls) -> "Sample":
        return cls(np.empty((0, FEATURES)))

    @property
    def rows(self) -> NDArray[np.float64]:
        return self.space[: self.size]

    @property
    def width(self) -> int:
        return int(self.space.shape[1]) - FEATURES

    def fitting(self, matrix: NDArray[np.float64]) -> int:
        """How many of these rows come before the first that needs more columns."""
        beyond = ~np.isnan(matrix[:, self.width :]).all(axis=1)
        return int(np.append(beyond, True).argmax())

    def widen(self, row: NDArray[np.float64]) -> None:
        added = int((~np.isnan(row)).nonzero()[0][-1]) + 1 - self.width
        self.space = np.hstack([self.rows, np.full((self.size, added), np.nan)])

    def add(self, given: Labelled, room: int) -> None:
        size, shared = self.size + len(given.targets), min(self.width, given.matrix.shape[1])
        if size > len(self.space):
            self.space = np.concatenate([self.rows, np.empty((min(2 * size, room) - self.size, self.space.shape[1]))])
        added = self.space[self.size : size]
        added[:, TARGET], added[:, WEIGHT], added[:, SHARE] = given.targets, given.weights, 1.0
        added[:, FEATURES : FEATURES + shared], added[:, FEATURES + shared :] = given.matrix[:, :shared], np.nan
        self.size = size

    def thin(self, most: int, classifies: bool, key: int, span: int = 0) -> None:
        """Drop rows at random, as many of the old ones as a sample of `span` rows would. The newest make up the rest.

        Rows of a rare class all stay, and each then stands for less than a whole record.
        """
        if self.size <= most:
            return
        rows, surplus = self.rows, self.size - most
        risks = np.full(self.size, surplus / max(span, self.size))
        risks[most:] = 1 - most / max(span, self.size)
        draws = uniforms(key, self.size) / risks
        if classifies:
            classes = rows[:, TARGET].astype(np.intp)
            counts = np.bincount(classes)
            rare = (counts * np.count_nonzero(counts) * _RARE < most)[classes]
            draws[rare] = np.inf
        order = np.argsort(-draws, kind="stable")
        if classifies:  # the chance that any other row in its place had of staying
            staying = 1 - risks[rare] * draws[order[most]]
            rows[rare, SHARE] = np.maximum(rows[rare, SHARE] * staying, 1e-9)
        self._keep(np.sort(order[:most]))

    def oldest(self, count: int, classifies: bool) -> Labelled:
        rows = self.space[:count]
        weights = rows[:, WEIGHT]
        if classifies:  # a class keeps its true share, and its old rows count as much as its new ones
            classes = rows[:, TARGET].astype(np.intp)
            weights = weights * np.bincount(classes, rows[:, SHARE])[classes] / np.bincount(classes)[classes]
        return Labelled(rows[:, FEATURES:], rows[:, TARGET], weights)

    def with_classes(self, sources: NDArray[np.intp], before: int) -> "Sample":
        """Rows of classes that have gone are dropped."""
        renumbered = np.full(before, -1)
        renumbered[sources[sources >= 0]] = (sources >= 0).nonzero()[0]
        targets = renumbered[self.rows[:, TARGET].astype(np.intp)]
        rows = self.rows[targets >= 0]
        rows[:, TARGET] = targets[targets >= 0]
        return Sample(rows, len(rows))

    def with_columns(self, columns: NDArray[np.intp]) -> "Sample":
        own = columns[: self.width]
        rows = np.full((self.size, FEATURES + own.max(initial=-1) + 1), np.nan)
        rows[:, :FEATURES] = self.rows[:, :FEATURES]
        rows[:, FEATURES + own[own >= 0]] = self.rows[:, FEATURES:][:, own >= 0]
        return Sample(rows, self.size)

    def _keep(self, rows: NDArray[np.intp]) -> None:
        self.space[: len(rows)], self.size = self.space[rows], len(rows)


def rows_within(limit_bytes: int, width: int, outputs: int) -> int:
    """A fit needs two numbers more for each row and class. They are counted, so that it too stays bounded."""
    return min(MAX_ROWS, limit_bytes // (8 * (FEATURES + width + outputs)))
