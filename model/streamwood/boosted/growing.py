"""One round of boosting: a tree is grown, best leaf first, on a sample of the rows that favours the ill-fitted ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import exponential, mixed
from streamwood.boosted.bins import MAX_BINS, Binned
from streamwood.boosted.histograms import NARROW, WIDE, Floats, Offered, best_split, fill
from streamwood.compiled import as_int, kernel, step, unsigned
from streamwood.trees.layout import LEAF, MISSING_LEFT, NO_SLOT, Tree

MAX_DEPTH = 10
_MAX_LOGIT_STEP = 1.0
_FREE_LEAVES = 4  # that a tree grows on any gain: many weak splits, averaged, still tell something

# What is kept about a node while its tree grows. Its rows are two runs of `Work.rows`: the sampled, and the others.
TWIG = np.dtype(
    [
        ("starts", "i8", (2,)),
        ("ends", "i8", (2,)),
        ("histogram", "i8"),
        ("gain", "f8"),
        ("feature", "i8"),
        ("bin", "i8"),
        ("missing", "i8"),
    ]
)


class Recipe(NamedTuple):
    classifies: bool
    rate: float  # the share of a Newton step that a leaf takes
    damping: float  # curvature that every leaf has without any rows
    lightest: float  # the least curvature of a leaf
    cuts: int = 32  # tried of a numeric feature, at each node; which ones varies, and that variety helps
    least_gain: float = 0.0  # of a split
    sampled: float = 0.5  # of the rows, at most, for choosing splits. Leaves take their values from all of them


class Rows(NamedTuple):
    """With two classes there is one output: the log-odds of the second."""

    targets: Floats  # [rows]
    weights: Floats  # [rows]
    scores: Floats  # [rows, outputs]; the sum of the trees so far
    residuals: Floats  # [rows, outputs]


class Work(NamedTuple):
    entries: Floats  # [rows * lanes]
    needs: Floats  # [rows]; how ill-fitted each is
    rows: NDArray[np.int32]  # [rows]
    spare: NDArray[np.int32]  # [rows]
    histograms: Floats  # [leaves, entries * lanes]
    twigs: NDArray[np.void]  # [nodes] of TWIG
    sums: Floats  # [2, WIDE]
    leaf_sums: Floats  # [2, outputs]
    goes_right: NDArray[np.uint8]  # [bins]
    lanes: NDArray[np.int64]  # [outputs]; the lane that each output's slope is added to
    signs: Floats  # [outputs]; and with which sign
    gains: NDArray[np.float64]  # [features]; of all their splits so far


def new_work(binned: Binned, offered: int, leaves: int, outputs: int) -> Work:
    """For trees that are each offered so many of the features."""
    rows, lanes = len(binned.by_row), NARROW if outputs == 1 else WIDE
    entries = int((np.sort(binned.counts)[::-1][:offered] + 1).sum())
    return Work(
        entries=np.empty(rows * lanes, np.float32),
        needs=np.empty(rows, np.float32),
        rows=np.empty(rows, np.int32),
        spare=np.empty(rows, np.int32),
        histograms=np.empty((leaves, entries * lanes), np.float32),
        twigs=np.zeros(2 * leaves - 1, TWIG),
        sums=np.empty((2, WIDE), np.float32),
        leaf_sums=np.empty((2, outputs), np.float32),
        goes_right=np.empty(MAX_BINS + 1, np.uint8),
        lanes=np.ones(outputs, np.int64),
        signs=np.ones(outputs, np.float32),
        gains=np.zeros(len(binned.columns)),
    )


@kernel
def find_residuals(rows: Rows, classifies: bool) -> None:
    _find_residuals(rows, classifies, rows.scores.shape[1])


@kernel
def grow_tree(binned: Binned, offered: Offered, rows: Rows, recipe: Recipe, key: int, work: Work, tree: Tree) -> int:
    """Fill `tree`, add it to the rows' scores, and return its size."""
    outputs = rows.scores.shape[1]
    # With the counts as constants, LLVM removes the loops over them.
    if outputs == 1:
        return _grow(binned, offered, rows, recipe, key, work, tree, as_int(1), as_int(NARROW))
    return _grow(binned, offered, rows, recipe, key, work, tree, outputs, as_int(WIDE))


@step
def _grow(
    binned: Binned,
    offered: Offered,
    rows: Rows,
    recipe: Recipe,
    key: int,
    work: Work,
    tree: Tree,
    outputs: int,
    lanes: int,
) -> int:
    _find_residuals(rows, recipe.classifies, outputs)
    sampled = _sample(rows, recipe, mixed(key, 0), work, outputs, lanes)
    twigs, nodes, root = work.twigs, tree.nodes, work.twigs[0]
    root["starts"][0], root["ends"][0], root["starts"][1], root["ends"][1] = 0, sampled, sampled, len(work.rows)
    root["histogram"] = nodes[0]["depth"] = 0
    fill(work.histograms[0], binned, offered, work.rows[:sampled], work.entries, lanes)
    damping, lightest = np.float32(recipe.damping), np.float32(recipe.lightest)
    examined, size = 0, 1
    while True:
        for index in range(examined, size):
            twig = twigs[index]
            nodes[index]["feature"], nodes[index]["slot"], twig["gain"] = LEAF, NO_SLOT, 0.0
            if size < len(nodes) and nodes[index]["depth"] < MAX_DEPTH:
                histogram, draw = work.histograms[twig["histogram"]], mixed(key, 1 + index)
                split = best_split(histogram, binned, offered, damping, lightest, recipe.cuts, draw, work.sums, lanes)  # type: ignore[arg-type]
                twig["gain"], twig["feature"], twig["bin"], twig["missing"] = split
        examined, best = size, 0
        for index in range(size):
            if twigs[index]["gain"] > twigs[best]["gain"]:
                best = index
        if size == len(nodes) or not twigs[best]["gain"] > (recipe.least_gain if size >= 2 * _FREE_LEAVES - 1 else 0.0):
            break
        _split(binned, work, nodes, best, size)
        _share_histogram(binned, offered, work, best, size, lanes)
        size += 2
    for index in range(size - 1, -1, -1):
        if nodes[index]["feature"] == LEAF:
            nodes[index]["weight"] = _settle_leaf(rows, recipe, work, twigs[index], tree.values[index], outputs)
        else:
            nodes[index]["weight"] = nodes[nodes[index]["left"]]["weight"] + nodes[nodes[index]["left"] + 1]["weight"]
    return size


@step
def _find_residuals(rows: Rows, classifies: bool, outputs: int) -> None:
    scores, residuals, one = rows.scores, rows.residuals, np.float32(1)
    if not classifies:
        for row in range(len(scores)):
            residuals[row, 0] = rows.targets[row] - scores[row, 0]
    elif outputs == 1:
        for row in range(len(scores)):
            residuals[row, 0] = rows.targets[row] - one / (one + exponential(-scores[row, 0]))
    else:
        for row in range(len(scores)):
            largest, total = scores[row, 0], np.float32(0)
            for output in range(outputs):
                largest = max(largest, scores[row, output])
            for output in range(outputs):
                residuals[row, output] = exponential(scores[row, output] - largest)
            for output in range(outputs):
                total += residuals[row, output]
            for output in range(outputs):
                residuals[row, output] *= -one / total
            residuals[row, unsigned(rows.targets[row])] += one


@step
def _curvature(residual: np.float32, classifies: bool) -> np.float32:
    return abs(residual) * (np.float32(1) - abs(residual)) if classifies else np.float32(1)


@step
def _sample(rows: Rows, recipe: Recipe, key: int, work: Work, outputs: int, lanes: int) -> int:
    """Put the sampled rows first, and return their number. One that was unlikely to be drawn counts for more."""
    entries, count = work.entries, len(work.rows)
    all_needs = all_curvature = 1e-30
    for row in range(count):
        weight, first, curvature, need = rows.weights[row], row * lanes, np.float32(0), np.float32(0)
        for lane in range(1, lanes):
            entries[unsigned(first + lane)] = 0
        for output in range(outputs):
            lane = 1 if outputs == 1 else work.lanes[output]
            entries[unsigned(first + lane)] += weight * work.signs[output] * rows.residuals[row, output]
            curvature += weight * _curvature(rows.residuals[row, output], recipe.classifies)
        for lane in range(1, lanes):
            need += abs(entries[unsigned(first + lane)])
        entries[unsigned(first)], work.needs[row] = curvature / np.float32(min(outputs, lanes - 1)), need
        all_needs += np.float64(need)
        all_curvature += entries[unsigned(first)]
    by_need = np.float32(recipe.sampled * count / 2 / all_needs)
    by_curvature = np.float32(recipe.sampled * count / 2 / all_curvature)
    sampled, last_free = 0, count - 1
    for row in range(count):
        chance = by_need * work.needs[row] + by_curvature * entries[unsigned(row * lanes)]
        chance = min(max(chance, np.float32(1e-6)), np.float32(1))
        drawn = as_int(np.float32(mixed(key, row) & 0xFFFFFF) < chance * np.float32(1 << 24))
        work.rows[unsigned(sampled)] = work.rows[unsigned(last_free)] = row
        sampled, last_free = sampled + drawn, last_free - 1 + drawn
        for lane in range(lanes):
            entries[unsigned(row * lanes + lane)] *= np.float32(1) / chance
    return sampled


@step
def _split(binned: Binned, work: Work, nodes: NDArray[np.void], parent: int, left: int) -> None:
    twig, node = work.twigs[parent], nodes[parent]
    feature, cut = twig["feature"], twig["bin"]
    work.gains[feature] += twig["gain"]
    twig["gain"] = 0.0
    node["feature"], node["categorical"] = binned.columns[feature], binned.categorical[feature]
    node["threshold"], node["missing"], node["left"] = binned.edges[feature, cut], twig["missing"], left
    nodes[left]["depth"] = nodes[left + 1]["depth"] = node["depth"] + 1
    for position in range(binned.counts[feature]):
        work.goes_right[position] = position != cut if binned.categorical[feature] else position > cut
    work.goes_right[binned.counts[feature]] = twig["missing"] != MISSING_LEFT
    for run in range(2):
        start, end = twig["starts"][run], twig["ends"][run]
        middle = start + _partition(work.rows[start:end], binned.by_feature[feature], work)
        work.twigs[left]["starts"][run], work.twigs[left]["ends"][run] = start, middle
        work.twigs[left + 1]["starts"][run], work.twigs[left + 1]["ends"][run] = middle, end


@step
def _partition(rows: NDArray[np.int32], bins: NDArray[np.uint8], work: Work) -> int:
    """Move the rows that go left to the front, without a branch, and return their number."""
    lefts = rights = 0
    for place in range(len(rows)):
        row = rows[place]
        right = as_int(work.goes_right[bins[unsigned(row)]])
        rows[unsigned(lefts)] = work.spare[unsigned(rights)] = row
        lefts, rights = lefts + 1 - right, rights + right
    for place in range(rights):
        rows[unsigned(lefts + place)] = work.spare[place]
    return lefts


@step
def _share_histogram(binned: Binned, offered: Offered, work: Work, parent: int, left: int, lanes: int) -> None:
    """Only the smaller child's rows are summed. The other's histogram is what remains of the parent's."""
    twigs = work.twigs
    side = as_int(
        twigs[left]["ends"][0] - twigs[left]["starts"][0] > twigs[left + 1]["ends"][0] - twigs[left]["ends"][0]
    )
    smaller, larger = twigs[left + side], twigs[left + 1 - side]
    smaller["histogram"], larger["histogram"] = (left + 1) // 2, twigs[parent]["histogram"]
    part, rest = work.histograms[smaller["histogram"]], work.histograms[larger["histogram"]]
    fill(part, binned, offered, work.rows[smaller["starts"][0] : smaller["ends"][0]], work.entries, lanes)
    for index in range(offered.starts[-1] * lanes):
        rest[index] -= part[index]


@step
def _settle_leaf(rows: Rows, recipe: Recipe, work: Work, twig: np.void, values: Floats, outputs: int) -> float:
    """Give the leaf its Newton step, add that to its rows' scores, and return their weight."""
    slopes, curvatures, weight = work.leaf_sums[0], work.leaf_sums[1], 1e-9
    slope = curvature = 0.0  # of a single output, which is summed in registers
    for output in range(outputs):
        slopes[output] = curvatures[output] = 0
    for run in range(2):
        for place in range(twig["starts"][run], twig["ends"][run]):
            row = unsigned(work.rows[unsigned(place)])
            own = rows.weights[row]
            weight += own
            if outputs == 1:
                slope += own * rows.residuals[row, 0]
                curvature += own * _curvature(rows.residuals[row, 0], recipe.classifies)
                continue
            for output in range(outputs):
                slopes[output] += own * rows.residuals[row, output]
                curvatures[output] += own * _curvature(rows.residuals[row, output], True)
    limit = _MAX_LOGIT_STEP if recipe.classifies else np.inf
    for output in range(outputs):
        newton = (slope + slopes[output]) / (curvature + curvatures[output] + recipe.damping)
        values[output] = min(max(recipe.rate * newton, -limit), limit)
    for run in range(2):
        for place in range(twig["starts"][run], twig["ends"][run]):
            row = unsigned(work.rows[unsigned(place)])
            for output in range(outputs):
                rows.scores[row, output] += values[output]
    return weight
