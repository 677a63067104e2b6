"""One exact tree: CART (Breiman, Friedman, Olshen and Stone, 1984)."""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import allocating_kernel, cache_directory, step
from streamwood.exact.criteria import STD, VARIANCE, add_row, clear, count_sums, is_regression, uncut_cost
from streamwood.exact.ranks import MAX_DIGIT_BITS, RankedColumns
from streamwood.exact.splits import TIE, CartRules, CartSplit, Workspace, best_split, partition, threshold_of
from streamwood.trees.layout import LEAF, MISSING_BOTH, NO_SLOT, NODE, Tree
from streamwood.trees.sparse import AnyTree, SparseTree, compacted

MAX_BIN_SUMS = 1 << 16  # beyond this the bins would leave the cache, and sorting is faster


class TreeSample(NamedTuple):
    """What one tree learns from."""

    targets: NDArray[np.float64]  # [all rows]; a number, or a class's index
    weights: NDArray[np.float64]  # [all rows]; zero leaves a row out
    outputs: int  # classes, or 1 for a number


class OpenNodes(NamedTuple):
    """What is kept about each node until its turn comes to split."""

    start: NDArray[np.int64]  # [nodes]; its rows are rows[start:end]
    middle: NDArray[np.int64]  # [nodes]; those from here on go right
    end: NDArray[np.int64]  # [nodes]


def grow_tree(columns: RankedColumns, sample: TreeSample, rules: CartRules, random: np.random.Generator) -> AnyTree:
    """A tree of classes is sparse."""
    rows = np.flatnonzero(sample.weights > 0)
    most_leaves = max(min(len(rows) // rules.min_samples_leaf, rules.max_leaf_nodes), 1)
    capacity = 2 * most_leaves - 1
    tree = Tree(np.empty(capacity, NODE), np.empty((capacity, 1)))  # pages never written cost nothing
    sums = count_sums(rules.criterion, sample.outputs)
    work = Workspace(
        targets=np.empty(len(rows)),
        weights=np.empty(len(rows)),
        total=np.empty(sums),
        left=np.empty(sums),
        lacking=np.empty(sums),
        bins=np.empty((MAX_BIN_SUMS // sums, sums)),
        keys=np.empty(len(rows), np.int64),
        spare=np.empty(len(rows), np.int64),
        counters=np.empty(1 << MAX_DIGIT_BITS, np.int64),
        features=np.arange(len(columns.ranks)),
    )
    pending = OpenNodes(*np.empty((3, capacity), np.int64))
    size = _grow(columns, sample, rows, rules, work, random, tree, pending)
    for array in tree:
        array.resize((size, *array.shape[1:]), refcheck=False)
    if rules.criterion in (VARIANCE, STD):
        return tree
    # Growing has left the rows in the order of their leaves, so each is an entry already.
    spans = np.column_stack([pending.start[:size], pending.end[:size]]).astype(np.int32)
    classes = sample.targets[rows].astype(np.int16)
    return compacted(SparseTree(tree.nodes, spans, classes, sample.weights[rows], sample.outputs))


def is_compiled() -> bool:
    return any(cache_directory(__name__).rglob("cart._grow-*.nbc"))


@allocating_kernel
def _grow(
    columns: RankedColumns,
    sample: TreeSample,
    rows: NDArray[np.int64],
    rules: CartRules,
    work: Workspace,
    random: np.random.Generator,
    tree: Tree,
    pending: OpenNodes,
) -> int:
    """Fill `tree` and return its size. A node's split is found when it is born, and made when its turn comes."""
    nodes = tree.nodes
    best_first = rules.max_leaf_nodes < len(rows)  # otherwise the order is free, and depth first keeps rows in cache
    frontier = [(0.0, 0, 0) for _ in range(0)]  # (priority, node, feature); spelt so that numba can infer the type
    pending.start[0], pending.end[0], nodes[0]["depth"] = 0, len(rows), 0
    examined, size = 0, 1
    while True:
        for node in range(examined, size):
            own = rows[pending.start[node] : pending.end[node]]
            mixed = _summarise(sample, own, rules.criterion, work, tree, node)
            if not mixed or nodes[node]["depth"] >= rules.max_depth or len(own) < rules.min_samples_split:
                continue
            split = best_split(columns, own, rules, work, random)
            before = nodes[node]["weight"] * nodes[node]["impurity"]
            gain = before - split.cost
            if split.feature == LEAF or gain + TIE * before < rules.min_impurity_decrease * nodes[0]["weight"]:
                continue
            _describe_split(columns, split, tree, node)
            pending.middle[node] = pending.start[node] + partition(columns, own, split, work.spare)
            heapq.heappush(frontier, (-gain if best_first else -float(node), node, split.feature))
        examined = size
        if not frontier or size == len(nodes):
            return size
        _, node, feature = heapq.heappop(frontier)
        nodes[node]["feature"], nodes[node]["left"] = feature, size
        nodes[size]["depth"] = nodes[size + 1]["depth"] = nodes[node]["depth"] + 1
        pending.start[size], pending.end[size] = pending.start[node], pending.middle[node]
        pending.start[size + 1], pending.end[size + 1] = pending.middle[node], pending.end[node]
        size += 2


@step
def _summarise(
    sample: TreeSample, rows: NDArray[np.int64], criterion: int, work: Workspace, tree: Tree, node: int
) -> bool:
    """Write `node` as a leaf, and load its rows into the workspace. True if their targets differ."""
    first = sample.targets[rows[0]]
    weight, offset, mixed = 0.0, 0.0, False
    for place in range(len(rows)):
        work.targets[place], work.weights[place] = sample.targets[rows[place]], sample.weights[rows[place]]
        weight += work.weights[place]
        offset += work.weights[place] * (work.targets[place] - first)
        mixed |= work.targets[place] != first
    centre = first + offset / weight if is_regression(criterion) else 0.0
    clear(work.total)
    for place in range(len(rows)):
        work.targets[place] -= centre
        add_row(work.total, work.targets[place], work.weights[place], criterion)

    leaf = tree.nodes[node]
    leaf["feature"], leaf["slot"], leaf["missing"] = LEAF, NO_SLOT, MISSING_BOTH
    leaf["threshold"], leaf["categorical"], leaf["left"], leaf["weight"] = 0.0, 0, 0, weight
    leaf["impurity"] = uncut_cost(work.total, criterion) / weight if mixed else 0.0
    tree.values[node, 0] = centre
    return mixed


@step
def _describe_split(columns: RankedColumns, split: CartSplit, tree: Tree, node: int) -> None:
    """All but the feature and the children: the node stays a leaf if `max_leaf_nodes` is reached first."""
    record = tree.nodes[node]
    record["threshold"] = threshold_of(columns, split)
    record["categorical"] = columns.categorical[split.feature]
    record["missing"] = split.missing
