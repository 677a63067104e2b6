"""A random forest (Breiman, 2001), and the predictions for rows that its trees did not see."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import SettingsError
from streamwood.exact.cart import TreeSample, grow_tree
from streamwood.exact.options import FitOptions
from streamwood.exact.ranks import RankedColumns
from streamwood.exact.splits import CartRules
from streamwood.trees.pruning import squared_errors
from streamwood.trees.sparse import AnyTree
from streamwood.trees.walk import add_values

FOLDS = 5
_SUMS_AT_ONCE = 1 << 18  # for each thread: a sum for every row and class can dwarf the trees


class Grown(NamedTuple):
    tree: AnyTree
    unseen: NDArray[np.bool_]  # [rows]; those that it did not learn from


class HeldOut(NamedTuple):
    """How rows were answered by the trees that had not seen them."""

    rows: NDArray[np.intp]  # those that some tree did not see
    predictions: NDArray[np.float64]  # the number, or the likeliest class's index
    squared_errors: NDArray[np.float64]


def check_sample_size(options: FitOptions, rows: int) -> None:
    if (size := options.sample_size) > rows:
        raise SettingsError(f"sample_size is {size}, but there are only {rows} rows. Give at most that many.")


class BaggedGrower:
    """Grows trees on samples of one data set. A tree depends on the seed and its number alone, not on the threads."""

    def __init__(
        self, columns: RankedColumns, whole: TreeSample, rules: CartRules, options: FitOptions, seed: int
    ) -> None:
        self._columns, self._whole, self._rules, self._seed = columns, whole, rules, seed
        self._bootstrap = options.bootstrap
        self._rows = rows = len(whole.targets)
        size = options.sample_size
        self._draws = size if isinstance(size, int) else max(round(size * rows), 1)

    @property
    def leaves_rows_out(self) -> bool:
        return self._bootstrap or self._draws < self._rows

    def bagged(self, number: int) -> Grown:
        random = np.random.default_rng([self._seed, number])
        drawn = random.choice(self._rows, self._draws, replace=self._bootstrap)
        return self._grow(np.bincount(drawn, minlength=self._rows), random)

    def folded(self, number: int) -> Grown:
        """A tree for cross-validation: it learns from all the rows but one fold's."""
        folds = np.random.default_rng(self._seed).permutation(self._rows) % FOLDS
        return self._grow(folds != number % FOLDS, np.random.default_rng([self._seed, number]))

    def _grow(self, times_drawn: NDArray[np.int64] | NDArray[np.bool_], random: np.random.Generator) -> Grown:
        sample = self._whole._replace(weights=self._whole.weights * times_drawn)
        return Grown(grow_tree(self._columns, sample, self._rules, random), times_drawn == 0)


def held_out_predictions(
    grown: Sequence[Grown],
    matrix: NDArray[np.float64],
    whole: TreeSample,
    classifies: bool,
    pool: Executor,
    threads: int,
) -> HeldOut:
    size = min(_SUMS_AT_ONCE // whole.outputs, math.ceil(len(matrix) / threads))

    def answer(start: int) -> HeldOut:
        part = slice(start, start + size)
        own = np.ascontiguousarray(matrix[part])
        sums, votes = np.zeros((len(own), whole.outputs)), np.zeros(len(own))
        for tree, unseen in grown:
            add_values(tree, own, np.flatnonzero(unseen[part]), sums)
            votes += unseen[part]
        rows = np.flatnonzero(votes)
        values = sums[rows] / votes[rows, np.newaxis]
        predictions = values.argmax(axis=1).astype(np.float64) if classifies else values[:, 0]
        return HeldOut(start + rows, predictions, squared_errors(values, whole.targets[start + rows], classifies))

    # Threads share out rows, not trees, so each row's answers are added in the same order however many there are.
    parts = pool.map(answer, range(0, len(matrix), size))
    return HeldOut(*map(np.concatenate, zip(*parts, strict=True)))
