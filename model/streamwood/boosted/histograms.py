"""Sums of the drawn rows' entries by bin, and the best split that they show. One instruction adds a whole entry."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import mixed
from streamwood.boosted.bins import MAX_BINS, Binned
from streamwood.boosted.work import Floats, Recipe
from streamwood.compiled import as_int, step, unsigned
from streamwood.trees.layout import LEAF, MISSING_BOTH, MISSING_LEFT, MISSING_RIGHT
from streamwood.vectors import LANES, Vector, lane, load, spread, store, summed

# A feature that one tree may use. The tree joins its bins in runs, which keeps a histogram in the nearest cache.
OFFER = np.dtype(
    [
        ("feature", "i8"),
        ("categorical", "i8"),
        ("start", "i8"),  # its first entry in a histogram
        ("runs", "i8"),  # before the entry for missing values
        ("run", "i8"),  # bins in each,
        ("shift", "i8"),  # and how many the first one lacks
        ("entries", "u2", (MAX_BINS + 1,)),  # by bin
    ]
)


class BinSplit(NamedTuple):
    gain: float
    offer: int
    run: int  # the last on the left; or the category that goes left
    missing: int


def most_entries(binned: Binned, offered: int, bins: int) -> int:
    runs = np.where(binned.categorical, binned.counts, np.minimum(binned.counts, bins + 1))
    return int((np.sort(runs)[::-1][:offered] + 1).sum())


@step
def make_offers(binned: Binned, features: NDArray[np.int64], bins: int, key: int, offers: NDArray[np.void]) -> int:
    """Returns the length of a histogram, in entries."""
    entry = 0
    for index in range(len(features)):
        offer, count = offers[index], binned.counts[features[index]]
        offer["feature"], offer["categorical"] = features[index], binned.categorical[features[index]]
        offer["start"], offer["run"] = entry, 1 if offer["categorical"] else (count + bins - 1) // bins
        offer["shift"] = filled = mixed(key, index) % offer["run"]
        for position in range(count):
            if filled == offer["run"]:
                entry, filled = entry + 1, 0
            offer["entries"][position], filled = entry, filled + 1
        offer["entries"][count], offer["runs"] = entry + 1, entry + 1 - offer["start"]
        entry += 2
    return entry


@step
def fill(histogram: Floats, cells: NDArray[np.uint16], places: NDArray[np.int32], entries: Floats) -> None:
    """`cells` gives each drawn row's entry for each offered feature."""
    for index in range(len(histogram)):
        histogram[index] = 0
    for step_ in range(len(places)):
        place = unsigned(places[step_])
        entry = load(entries, place * LANES)
        for index in range(cells.shape[1]):
            at = cells[place, index] * LANES
            store(histogram, at, load(histogram, at) + entry)


@step
def best_split(histogram: Floats, offers: NDArray[np.void], recipe: Recipe, key: int) -> BinSplit:
    """Each side must have the curvature `recipe.lightest`."""
    damping, lightest, nothing = np.float32(recipe.damping), np.float32(recipe.lightest), spread(np.float32(0))
    total = nothing
    for entry in range(offers[0]["runs"] + 1):
        total = total + load(histogram, entry * LANES)
    best = BinSplit(0.0, as_int(LEAF), 0, as_int(MISSING_BOTH))
    if lane(total, 0) < 2 * lightest:
        return best
    # The slopes alone: subtracting the curvature's square afterwards would drown them in rounding.
    slopes = load(_SLOPE_LANES, 0)
    unsplit = summed(total * total * slopes) / (lane(total, 0) + damping)
    to_beat = unsplit
    for index in range(len(offers)):
        offer = offers[index]
        first, runs, missing = offer["start"], offer["runs"], load(histogram, (offer["start"] + offer["runs"]) * LANES)
        routed = lane(missing, 0) > lightest / 4
        stride = 1 if offer["categorical"] or runs <= recipe.cuts + 1 else 1 + runs // recipe.cuts
        for missing_left in range(1 + (routed and not offer["categorical"])):
            left, tried = missing if missing_left else nothing, mixed(key, index) % stride if stride > 1 else 0
            for run in range(runs):
                left = (nothing if offer["categorical"] else left) + load(histogram, (first + run) * LANES)
                if run < tried and run < runs - 1:
                    continue
                tried += stride
                right = total - left
                score, scale = _score(left, right, slopes, damping)
                if score > to_beat * scale and min(lane(left, 0), lane(right, 0)) >= lightest:
                    to_beat = score / scale
                    route = MISSING_LEFT if missing_left else MISSING_RIGHT if routed else MISSING_BOTH
                    best = BinSplit(np.float64(to_beat - unsplit), index, run, route)
    return best


@step
def _score(left: Vector, right: Vector, slopes: Vector, damping: np.float32) -> tuple[np.float32, np.float32]:
    """Twice what a Newton step on each side would take off the loss, as a fraction. Dividing is slow."""
    on_left, on_right = lane(left, 0) + damping, lane(right, 0) + damping
    return summed((left * left * spread(on_right) + right * right * spread(on_left)) * slopes), on_left * on_right


_SLOPE_LANES = np.array([0] + [1] * (LANES - 1), np.float32)
