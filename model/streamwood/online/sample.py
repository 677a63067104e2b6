"""The past records that trees are fitted to again: all of them while there is room, and then mostly recent ones."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import total_of, uniforms
from streamwood.boosted.boosting import Labelled

MAX_ROWS = 65_536
TARGET, WEIGHT, SHARE, FEATURES = 0, 1, 2, 3  # where each starts in a row
_RARE = 8  # a class with under an eighth of an even share loses no rows
_FAVOUR, _MOST_FAVOURED = 2.0, 8.0  # times as often: for each standard deviation from the mean, and in all

Numbers = NDArray[np.float64]
Owners = NDArray[np.uint32]


@dataclass
class Sample:
    space: NDArray[np.float64]  # [capacity, FEATURES + width], oldest first. Columns that no row has had are left out
    size: int = 0
    # [capacity, entities]: the tags of each row's entities, so that one can be forgotten. 0 where none is known
    owners: Owners = field(default_factory=lambda: np.zeros((0, 0), np.uint32))

    def __post_init__(self) -> None:
        self._fit_owners(0)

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

    def add(self, given: Labelled, owners: Owners, room: int) -> None:
        size, shared = self.size + len(given.targets), min(self.width, given.matrix.shape[1])
        if size > len(self.space):
            self.space = np.concatenate([self.rows, np.empty((min(2 * size, room) - self.size, self.space.shape[1]))])
        added = self.space[self.size : size]
        added[:, TARGET], added[:, WEIGHT], added[:, SHARE] = given.targets, given.weights, 1.0
        added[:, FEATURES : FEATURES + shared], added[:, FEATURES + shared :] = given.matrix[:, :shared], np.nan
        self._fit_owners(owners.shape[1])
        self.owners[self.size : size] = np.pad(owners, ((0, 0), (0, self.owners.shape[1] - owners.shape[1])))
        self.size = size

    def copy(self) -> "Sample":
        return Sample(self.rows.copy(), self.size, self.owners[: self.size].copy())

    def thin(self, most: int, classifies: bool, key: int, span: int = 0) -> None:
        """Drop rows at random, as many of the old ones as a sample of `span` rows would. The newest make up the rest.

        Rows of a rare class, or with a number far from the usual, are spared. Each then stands for less than a record.
        """
        if self.size <= most:
            return
        risks = np.full(self.size, (self.size - most) / max(span, self.size))
        risks[most:] = 1 - most / max(span, self.size)
        draws = uniforms(key, self.size)
        order = self._sparing_classes(most, draws, risks) if classifies else self._sparing_tails(most, draws, risks)
        self.keep(np.sort(order[:most]))

    def _sparing_classes(self, most: int, draws: Numbers, risks: Numbers) -> NDArray[np.intp]:
        """The rows, with those that are to stay first."""
        rows, classes = self.rows, self.rows[:, TARGET].astype(np.intp)
        counts = np.bincount(classes)
        rare = (counts * np.count_nonzero(counts) * _RARE < most)[classes]
        luck = np.where(rare, np.inf, draws / risks)
        order = np.argsort(-luck, kind="stable")
        staying = 1 - risks[rare] * luck[order[most]]  # the chance that any other row had in its place
        rows[rare, SHARE] = np.maximum(rows[rare, SHARE] * staying, 1e-9)
        return order

    def _sparing_tails(self, most: int, draws: Numbers, risks: Numbers) -> NDArray[np.intp]:
        """A skewed target has most of its variance in a few rows, so those are kept up to several times as often."""
        targets, shares = self.rows[:, TARGET], self.rows[:, SHARE]
        distances = np.abs(targets - total_of(shares * targets) / total_of(shares))
        spread = math.sqrt(total_of(shares * distances * distances) / total_of(shares)) or 1.0
        favour = np.maximum(shares * np.minimum(_FAVOUR * distances / spread, _MOST_FAVOURED), 1.0)
        odds, low, high = risks / (1 - risks + 1e-9), 0.0, 64.0
        for _ in range(16):  # the others' odds of going rise until the room is made
            staying = 1 / (1 + (middle := (low + high) / 2) * odds)
            chances = np.minimum(staying * favour, 1.0)
            low, high = (middle, high) if total_of(chances) > most else (low, middle)
        shares *= staying / chances
        return np.argsort(-draws / (1 - chances + 1e-12), kind="stable")

    def oldest(self, count: int, classifies: bool) -> Labelled:
        rows = self.space[:count]
        shares = rows[:, SHARE]
        if classifies:  # a class keeps its true share, and its old rows count as much as its new ones
            classes = rows[:, TARGET].astype(np.intp)
            shares = np.bincount(classes, shares)[classes] / np.bincount(classes)[classes]
        return Labelled(rows[:, FEATURES:], rows[:, TARGET], rows[:, WEIGHT] * shares)

    def with_classes(self, sources: NDArray[np.intp], before: int) -> "Sample":
        """Rows of classes that have gone are dropped."""
        renumbered = np.full(before, -1)
        renumbered[sources[sources >= 0]] = (sources >= 0).nonzero()[0]
        targets = renumbered[self.rows[:, TARGET].astype(np.intp)]
        rows = self.rows[targets >= 0]
        rows[:, TARGET] = targets[targets >= 0]
        return Sample(rows, len(rows), self.owners[: self.size][targets >= 0])

    def with_columns(self, columns: NDArray[np.intp]) -> "Sample":
        own = columns[: self.width]
        rows = np.full((self.size, FEATURES + own.max(initial=-1) + 1), np.nan)
        rows[:, :FEATURES] = self.rows[:, :FEATURES]
        rows[:, FEATURES + own[own >= 0]] = self.rows[:, FEATURES:][:, own >= 0]
        return Sample(rows, self.size, self.owners[: self.size].copy())

    def keep(self, rows: NDArray[np.intp]) -> None:
        self.space[: len(rows)], self.owners[: len(rows)], self.size = self.space[rows], self.owners[rows], len(rows)

    def _fit_owners(self, entities: int) -> None:
        more = (0, max(len(self.space) - len(self.owners), 0)), (0, max(entities - self.owners.shape[1], 0))
        if more != ((0, 0), (0, 0)):
            self.owners = np.pad(self.owners, more)


def rows_within(limit_bytes: int, width: int, outputs: int, entities: int) -> int:
    """A fit needs two numbers more for each row and class. They are counted, so that it too stays bounded."""
    return min(MAX_ROWS, limit_bytes // (8 * (FEATURES + width + outputs) + 4 * entities))
