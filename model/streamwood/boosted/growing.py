"""The splits of one boosted tree, which grows best leaf first on the drawn rows. Then every row finds its leaf."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import mixed
from streamwood.boosted.bins import Binned, pass_on
from streamwood.boosted.histograms import OFFER, best_split, fill, make_offers, most_entries
from streamwood.boosted.many_classes import ManyClasses
from streamwood.boosted.one_output import OneOutput
from streamwood.boosted.work import Floats, Recipe, new_draw
from streamwood.compiled import as_int, kernel, step, unsigned
from streamwood.trees.layout import LEAF, MISSING_LEFT, NO_SLOT
from streamwood.vectors import LANES, aligned

MAX_DEPTH = 10
_FREE_LEAVES = 4  # that a tree grows on any gain: many weak splits, averaged, still tell something

# What is kept about a node while its tree grows. Its drawn rows are a stretch of `GrowerScratch.places`.
TWIG = np.dtype(
    [
        ("start", "i8"),
        ("end", "i8"),
        ("histogram", "i8"),
        ("gain", "f8"),
        ("offer", "i8"),
        ("run", "i8"),
        ("missing", "i8"),
    ]
)

Loss = OneOutput | ManyClasses


class GrowerScratch(NamedTuple):
    offers: NDArray[np.void]  # [offered] of OFFER
    cells: NDArray[np.uint16]  # [most drawn, offered]; where each row falls in a histogram
    places: NDArray[np.int32]  # [most drawn]; among the drawn rows
    spare: NDArray[np.int32]  # [most drawn]
    histograms: Floats  # [leaves, most entries * LANES]
    twigs: NDArray[np.void]  # [nodes] of TWIG
    leaves: NDArray[np.uint8]  # [rows]; the node that each row is in, drawn or not
    gains: NDArray[np.float64]  # [features]; of all their splits so far


class HistogramGrower:
    """For trees of up to 128 leaves, which are each offered so many of the features."""

    def __init__(self, binned: Binned, loss: Loss, offered: int, leaves: int, boldest: Recipe) -> None:
        self._binned, self._loss, self._draw = binned, loss, new_draw(len(binned.by_row), boldest.sampled)
        most = len(self._draw.rows)
        self.work = GrowerScratch(
            offers=np.empty(offered, OFFER),
            cells=np.empty((most, offered), np.uint16),
            places=np.empty(most, np.int32),
            spare=np.empty(most, np.int32),
            histograms=aligned(leaves, most_entries(binned, offered, boldest.bins) * LANES),
            twigs=np.zeros(2 * leaves - 1, TWIG),
            leaves=np.empty(len(binned.by_row), np.uint8),
            gains=np.zeros(len(binned.columns)),
        )

    def grow(
        self, features: NDArray[np.int64], recipe: Recipe, key: int, nodes: NDArray[np.void], values: Floats
    ) -> int:
        """Fill in a tree's nodes and the values of its leaves, add it to the rows' scores, and return its size."""
        draw = self._draw
        drawn = self._loss.draw(draw, recipe.sampled, key)
        size = _choose_splits(self._binned, features, draw.rows[:drawn], draw.entries, recipe, key, self.work, nodes)
        self._loss.settle(recipe, self.work.leaves, nodes[:size], values)
        return size


@kernel
def _choose_splits(
    binned: Binned,
    features: NDArray[np.int64],
    rows: NDArray[np.int32],
    entries: Floats,
    recipe: Recipe,
    key: int,
    work: GrowerScratch,
    nodes: NDArray[np.void],
) -> int:
    length = LANES * make_offers(binned, features, recipe.bins, mixed(key, 1), work.offers)
    for place in range(len(rows)):
        work.places[place], bins = place, binned.by_row[unsigned(rows[place])]
        for index in range(len(features)):
            work.cells[place, index] = work.offers[index]["entries"][bins[unsigned(features[index])]]
    for row in range(len(work.leaves)):
        work.leaves[row] = 0
    twigs = work.twigs
    twigs[0]["start"], twigs[0]["end"], twigs[0]["histogram"], nodes[0]["depth"] = 0, len(rows), 0, 0
    examined, size, smaller, larger = 0, as_int(1), as_int(0), as_int(0)
    while True:
        may_split = size < len(nodes) and nodes[smaller]["depth"] < MAX_DEPTH
        if may_split:
            _sum_up(work, smaller, larger, entries, length)
        for index in range(examined, size):
            twig = twigs[index]
            nodes[index]["feature"], nodes[index]["slot"], twig["gain"] = LEAF, NO_SLOT, 0.0
            if may_split:
                split = best_split(work.histograms[twig["histogram"]], work.offers, recipe, mixed(key, 2 + index))
                twig["gain"], twig["offer"], twig["run"], twig["missing"] = split
        examined, best = size, as_int(0)
        for index in range(size):
            if twigs[index]["gain"] > twigs[best]["gain"]:
                best = index
        if size == len(nodes) or not twigs[best]["gain"] > (recipe.least_gain if size >= 2 * _FREE_LEAVES - 1 else 0.0):
            return size
        _split(binned, work, nodes, best, size)
        side = as_int(twigs[size]["end"] - twigs[size]["start"] > twigs[size + 1]["end"] - twigs[size + 1]["start"])
        smaller, larger = size + side, size + 1 - side
        twigs[smaller]["histogram"], twigs[larger]["histogram"] = (size + 1) // 2, twigs[best]["histogram"]
        size += 2


@step
def _sum_up(work: GrowerScratch, smaller: int, larger: int, entries: Floats, length: int) -> None:
    """Only the smaller child's rows are summed. The other's histogram is what remains of the parent's."""
    twig = work.twigs[smaller]
    part, rest = work.histograms[twig["histogram"], :length], work.histograms[work.twigs[larger]["histogram"]]
    fill(part, work.cells, work.places[twig["start"] : twig["end"]], entries)
    for index in range(length if larger else 0):
        rest[index] -= part[index]


@step
def _split(binned: Binned, work: GrowerScratch, nodes: NDArray[np.void], parent: int, left: int) -> None:
    twig, node = work.twigs[parent], nodes[parent]
    offer, run, missing_left = work.offers[twig["offer"]], twig["run"], twig["missing"] == MISSING_LEFT
    feature, count = offer["feature"], binned.counts[offer["feature"]]
    last_bin = min((run + 1) * offer["run"] - offer["shift"], count) - 1
    work.gains[feature] += twig["gain"]
    twig["gain"] = 0.0
    node["feature"], node["categorical"] = binned.columns[feature], offer["categorical"]
    node["threshold"], node["missing"], node["left"] = binned.edges[feature, last_bin], twig["missing"], left
    nodes[left]["depth"] = nodes[left + 1]["depth"] = node["depth"] + 1

    # What goes left lies from `low` to `high`, or is `also`.
    high = offer["start"] + run
    low, also = high if offer["categorical"] else 0, offer["start"] + offer["runs"] if missing_left else high
    middle = twig["start"] + _partition(work, twig["start"], twig["end"], twig["offer"], low, high, also)
    work.twigs[left]["start"], work.twigs[left]["end"] = twig["start"], middle
    work.twigs[left + 1]["start"], work.twigs[left + 1]["end"] = middle, twig["end"]
    lowest, when_missing = np.uint8(last_bin if offer["categorical"] else 0), np.uint8(left + 1 - missing_left)
    bins, highest = binned.by_feature[feature], np.uint8(last_bin)
    pass_on(work.leaves, bins, np.uint8(parent), np.uint8(left), lowest, highest, np.uint8(count), when_missing)


@step
def _partition(work: GrowerScratch, start: int, end: int, offer: int, low: int, high: int, also: int) -> int:
    """Move the drawn rows that go left to the front, without a branch, and return their number."""
    places, lefts, rights = work.places[start:end], 0, 0
    for index in range(len(places)):
        place = places[index]
        cell = as_int(work.cells[unsigned(place), unsigned(offer)])
        goes_left = as_int((unsigned(cell - low) <= unsigned(high - low)) | (cell == also))
        places[unsigned(lefts)] = work.spare[unsigned(rights)] = place
        lefts, rights = lefts + goes_left, rights + 1 - goes_left
    for index in range(rights):
        places[unsigned(lefts + index)] = work.spare[index]
    return lefts
