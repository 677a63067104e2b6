"""The best split of one node: for each candidate feature, sort or bin the rows, then scan with running sums."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import step
from streamwood.exact.criteria import ROWS, add_row, add_sums, clear, cut_cost, uncut_cost
from streamwood.exact.ranks import PLACE_MASK, RANK_SHIFT, RankedColumns, sort_keys
from streamwood.trees.layout import LEAF, MISSING_BOTH, MISSING_LEFT, MISSING_RIGHT, ONLY_MISSING

# Splits closer than this share of the node's impurity are tied, and the first stays: rounding must not choose.
TIE = 1e-12
NO_RANK = -1  # in a split: no value goes left, only the rows that have none
BIN_SUMS_PER_ROW = 12  # clearing and reading about this many sums costs as much as sorting one row


class CartRules(NamedTuple):
    """How a tree grows and when it stops."""

    criterion: int
    max_features: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    max_leaf_nodes: int
    min_impurity_decrease: float


class CartSplit(NamedTuple):
    cost: float  # the weighted impurity of both sides
    feature: int  # LEAF if no split is possible
    rank: int  # the category that goes left, or the highest value that does
    next_rank: int  # numeric: the lowest value that goes right
    missing: int


class SortedFeature(NamedTuple):
    """A feature whose keys are sorted, and how to scan them."""

    feature: int
    categorical: bool
    missing: int  # the side for rows with no value
    present: int  # the keys from here on are of such rows
    binned: bool  # each key stands for a bin, not for one row


class Workspace(NamedTuple):
    """One tree's scratch arrays. The first three describe the node at hand."""

    targets: NDArray[np.float64]  # [rows] by place in the node; numbers are centred, so their squares stay precise
    weights: NDArray[np.float64]  # [rows]
    total: NDArray[np.float64]  # [sums]
    left: NDArray[np.float64]  # [sums]
    lacking: NDArray[np.float64]  # [sums] of the rows with no value that join the left side
    bins: NDArray[np.float64]  # [bins, sums]; the rows of each rank, where a feature has few
    keys: NDArray[np.int64]  # [rows]
    spare: NDArray[np.int64]  # [rows]
    counters: NDArray[np.int64]
    features: NDArray[np.int64]  # a permutation, reshuffled at each node


@step
def best_split(
    columns: RankedColumns, rows: NDArray[np.int64], rules: CartRules, work: Workspace, random: np.random.Generator
) -> CartSplit:
    """Try `max_features` random features, and more while all those tried were constant."""
    best = CartSplit(np.inf, LEAF, 0, 0, MISSING_BOTH)
    margin = TIE * uncut_cost(work.total, rules.criterion)
    features, any_varied = work.features, False
    for drawn in range(len(features)):
        if drawn >= rules.max_features and any_varied:
            break
        if rules.max_features < len(features):
            pick = drawn + int(random.random() * (len(features) - drawn))
            features[drawn], features[pick] = features[pick], features[drawn]
        feature = features[drawn]

        ranks, missing_rank = columns.ranks[feature], columns.missing_rank[feature]
        lowest, highest = missing_rank, 0
        for place in range(len(rows)):
            rank = int(ranks[rows[place]])
            work.keys[place] = rank << RANK_SHIFT | place
            lowest, highest = min(lowest, rank), max(highest, rank)
        if lowest == highest:
            continue
        any_varied = True

        keys, span = work.keys[: len(rows)], highest - lowest + 1
        binned = span <= len(work.bins) and span * len(work.total) <= BIN_SUMS_PER_ROW * len(rows)
        if binned:
            keys = keys[: _fill_bins(keys, lowest, span, rules.criterion, work)]
        else:
            sort_keys(keys, work.spare[: len(rows)], work.counters, lowest, highest)
        present = len(keys)
        while keys[present - 1] >> RANK_SHIFT == missing_rank:
            present -= 1
        for attempt in range(1 if present == len(keys) else 2):
            missing = MISSING_BOTH if present == len(keys) else MISSING_RIGHT if attempt else MISSING_LEFT
            candidate = SortedFeature(feature, columns.categorical[feature], missing, present, binned)
            best = _scan(keys, candidate, rules, work, best, margin)
    return best


@step
def _fill_bins(keys: NDArray[np.int64], lowest: int, span: int, criterion: int, work: Workspace) -> int:
    """Add up the rows of each rank. Overwrite `keys` with one for each bin in use, in order, and count those."""
    for place in range(span):
        clear(work.bins[place])
    for place in range(len(keys)):
        add_row(work.bins[(keys[place] >> RANK_SHIFT) - lowest], work.targets[place], work.weights[place], criterion)
    used = 0
    for place in range(span):  # the last bin is in use, so `used` stays within the keys
        keys[used] = (lowest + place) << RANK_SHIFT | place
        used += work.bins[place, ROWS] > 0
    return used


@step
def _scan(
    keys: NDArray[np.int64], candidate: SortedFeature, rules: CartRules, work: Workspace, best: CartSplit, margin: float
) -> CartSplit:
    """Improve on `best` by more than `margin`, if any cut of these sorted keys does."""
    left, lacking = work.left, work.lacking
    clear(lacking)
    if candidate.missing == MISSING_LEFT:
        for key in keys[candidate.present :]:
            _add_key(lacking, key, candidate.binned, rules.criterion, work)
        cost = _allowed_cost(lacking, work.total, rules)
        if cost < best.cost - margin:
            best = CartSplit(cost, candidate.feature, NO_RANK, NO_RANK, MISSING_LEFT)

    afresh = True
    for index in range(candidate.present if candidate.categorical else candidate.present - 1):
        if afresh:
            for entry in range(len(left)):
                left[entry] = lacking[entry]
        _add_key(left, keys[index], candidate.binned, rules.criterion, work)
        rank = keys[index] >> RANK_SHIFT
        next_rank = keys[index + 1] >> RANK_SHIFT if index + 1 < len(keys) else NO_RANK
        afresh = candidate.categorical and rank != next_rank  # a category stands alone; numbers accumulate
        if rank == next_rank:
            continue
        cost = _allowed_cost(left, work.total, rules)
        if cost < best.cost - margin:
            best = CartSplit(
                cost, candidate.feature, rank, rank if candidate.categorical else next_rank, candidate.missing
            )
    return best


@step
def _allowed_cost(left: NDArray[np.float64], total: NDArray[np.float64], rules: CartRules) -> float:
    if min(left[ROWS], total[ROWS] - left[ROWS]) < rules.min_samples_leaf:
        return np.inf
    return cut_cost(left, total, rules.criterion)


@step
def _add_key(sums: NDArray[np.float64], key: int, binned: bool, criterion: int, work: Workspace) -> None:
    place = key & PLACE_MASK
    if binned:
        add_sums(sums, work.bins[place])
    else:
        add_row(sums, work.targets[place], work.weights[place], criterion)


@step
def threshold_of(columns: RankedColumns, split: CartSplit) -> float:
    if split.rank == NO_RANK:
        return ONLY_MISSING
    first = columns.first_value[split.feature]
    below: float = columns.values[first + split.rank]
    above: float = columns.values[first + split.next_rank]
    midpoint = below / 2 + above / 2
    return midpoint if below <= midpoint < above else below  # a category, or two floats with none between them


@step
def partition(columns: RankedColumns, rows: NDArray[np.int64], split: CartSplit, spare: NDArray[np.int64]) -> int:
    """Move the rows that go left to the front, and count them. Both sides stay in order, which is kind to the cache."""
    ranks, missing_rank = columns.ranks[split.feature], columns.missing_rank[split.feature]
    lowest = split.rank if columns.categorical[split.feature] else 0
    lefts = rights = 0
    for row in rows:
        rank = ranks[row]
        goes_left = split.missing == MISSING_LEFT if rank == missing_rank else lowest <= rank <= split.rank
        rows[lefts] = spare[rights] = row  # written to both and kept on one side: there is no branch to mispredict
        lefts += goes_left
        rights += not goes_left
    for index in range(rights):
        rows[lefts + index] = spare[index]
    return lefts
