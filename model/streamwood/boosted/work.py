"""What the parts of one round of boosting hand to each other, and how its rows are drawn."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import mixed
from streamwood.compiled import as_int, step, unsigned
from streamwood.trees.layout import LEAF
from streamwood.vectors import LANES, aligned, load, spread, summed

Floats = NDArray[np.float32]

_CERTAIN_BITS = 16  # a chance is a whole number, and this power of two stands for one


class Recipe(NamedTuple):
    rate: float  # the share of a Newton step that a leaf takes
    damping: float  # curvature that every leaf has without any rows
    lightest: float  # the least curvature of a leaf
    bins: int = 64  # of a numeric feature, in one tree. Their ends vary from tree to tree, and that variety helps
    cuts: int = 32  # tried among those, at each node
    least_gain: float = 0.0  # of a split
    sampled: float = 0.5  # of the rows, at most, for choosing splits. Leaves take their values from all of them


class Moments(NamedTuple):
    """Sums over the rows and outputs."""

    error: float  # weighted squared residuals
    squared_slopes: float
    curvature: float

    @property
    def chance_gain(self) -> float:
        """What a split gains on average if it has nothing to do with the targets."""
        return self.squared_slopes / (self.curvature + 1e-30)


class Draw(NamedTuple):
    """The rows that choose a tree's splits. The ill-fitted are drawn more often, and then count for less."""

    needs: Floats  # [rows]; how ill-fitted each is
    curvatures: Floats  # [rows]
    chances: NDArray[np.int32]  # [rows]
    rows: NDArray[np.int32]  # [most drawn]
    entries: Floats  # [most drawn, LANES]; the curvature of the loss, then its slopes


def new_draw(rows: int, share: float) -> Draw:
    most = min(rows, int(1.01 * share * rows) + (rows >> _CERTAIN_BITS)) + 2
    whole_vectors = rows + -rows % LANES
    needs, curvatures = aligned(2, whole_vectors)
    return Draw(needs, curvatures, np.empty(rows, np.int32), np.empty(most, np.int32), aligned(most, LANES))


@step
def draw_rows(draw: Draw, share: float, key: int) -> int:
    """By systematic sampling: a row is drawn whenever the sum of the chances passes a whole number."""
    count, certain = len(draw.chances), 1 << _CERTAIN_BITS
    by_need = np.float32(share * count * certain / 2 / _total(draw.needs))
    by_curvature = np.float32(share * count * certain / 2 / _total(draw.curvatures))
    for row in range(count):
        chance = by_need * draw.needs[row] + by_curvature * draw.curvatures[row]
        chance = chance if chance > np.float32(1) else np.float32(1)
        draw.chances[row] = np.int32(chance if chance < np.float32(certain) else np.float32(certain))
    passed, last = mixed(key, 0) % certain, len(draw.rows) - 1
    for row in range(count):
        draw.rows[unsigned(min(passed >> _CERTAIN_BITS, last))] = row
        passed += as_int(draw.chances[row])
    return min(passed >> _CERTAIN_BITS, last)


@step
def stands_for(draw: Draw, row: int) -> np.float32:
    """How many rows a drawn one counts as."""
    return np.float32(1 << _CERTAIN_BITS) / np.float32(draw.chances[row])


@step
def _total(numbers: Floats) -> float:
    total = 1e-20
    for block in range(0, len(numbers), 256):  # float32 sums stay short
        sums = spread(np.float32(0))
        for start in range(block, min(block + 256, len(numbers)), LANES):
            sums = sums + load(numbers, start)
        total += summed(sums)
    return total


@step
def weigh_splits(nodes: NDArray[np.void]) -> None:
    for index in range(len(nodes) - 1, -1, -1):
        if nodes[index]["feature"] != LEAF:
            nodes[index]["weight"] = nodes[nodes[index]["left"]]["weight"] + nodes[nodes[index]["left"] + 1]["weight"]
