import numpy as np
import pytest

from streamwood.trees.layout import LEAF, MISSING_BOTH, MISSING_LEFT, MISSING_RIGHT, NO_SLOT, ONLY_MISSING
from streamwood.trees.sparse import dense
from tests.model.exact.growing import grow, rows_by_node

NAN = float("nan")


def naive_cost(targets, weights, criterion):
    total = weights.sum()
    if criterion in ("variance", "std"):
        variance = np.cov(targets, aweights=weights, ddof=0)
        return total * (variance if criterion == "variance" else np.sqrt(variance))
    shares = np.array([weights[targets == label].sum() / total for label in set(targets)])
    return total * (1 - (shares**2).sum() if criterion == "gini" else -(shares * np.log2(shares)).sum())


def naive_cuts(matrix, categorical):
    for feature, column in enumerate(matrix.T):
        yield np.isnan(column)
        for value in set(column[~np.isnan(column)]):
            left = column == value if feature in categorical else column <= value
            yield from (left, left | np.isnan(column))


@pytest.mark.parametrize("criterion", ["variance", "std", "gini", "entropy"])
@pytest.mark.parametrize("seed", range(2))
def test_every_split_is_the_best_that_brute_force_finds(criterion, seed):
    random = np.random.default_rng(seed)
    matrix = np.column_stack([random.normal(size=90), random.integers(0, 6, (90, 2)), random.integers(0, 40, 90)])
    matrix[random.random(matrix.shape) < 0.15] = NAN
    targets = random.normal(size=90) if criterion in ("variance", "std") else random.integers(0, 3, 90)
    weights = random.uniform(0.1, 3, 90)
    tree = grow(matrix, targets, criterion, weights, categorical=[2, 3], max_depth=4, min_samples_leaf=3)

    costs = tree.nodes["impurity"] * tree.nodes["weight"]
    assert len(costs) > 5
    for index, rows in rows_by_node(tree, matrix).items():
        assert costs[index] == pytest.approx(naive_cost(targets[rows], weights[rows], criterion), abs=1e-6)
        if tree.nodes["feature"][index] != LEAF:
            best = min(
                sum(naive_cost(targets[rows[side]], weights[rows[side]], criterion) for side in (left, ~left))
                for left in naive_cuts(matrix[rows], [2, 3])
                if 3 <= left.sum() <= len(rows) - 3
            )
            child = tree.nodes["left"][index]
            assert costs[child] + costs[child + 1] == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize(
    ("column", "targets", "side"),
    [
        ([1, 2, 3, 4], [0, 0, 9, 9], MISSING_BOTH),
        ([1, 2, 3, 4, NAN], [0, 0, 9, 9, 0], MISSING_LEFT),
        ([1, 2, 3, 4, NAN], [0, 0, 9, 9, 9], MISSING_RIGHT),
    ],
)
def test_the_side_for_missing_values_is_learned_where_there_are_some(column, targets, side):
    root = grow(np.c_[column], targets).nodes[0]
    assert (root["threshold"], root["missing"]) == (2.5, side)


def test_being_missing_can_itself_be_the_split():
    tree = grow(np.c_[[1, 2, NAN, NAN]], [0, 0, 9, 9])
    assert tree.values[:, 0].tolist() == [4.5, 9, 0]
    assert tree.nodes[0]["threshold"] == ONLY_MISSING


def test_one_category_goes_left():
    root = grow(np.c_[[10, 20, 30] * 2], [0, 5, 0] * 2, categorical=[0]).nodes[0]
    assert (root["threshold"], root["categorical"]) == (20, 1)


def test_neighbouring_floats_are_still_parted():
    low = np.nextafter(1.0, 2)
    matrix = np.c_[[low, np.nextafter(low, 2)]]
    assert [list(rows) for rows in rows_by_node(grow(matrix, [0, 1]), matrix).values()] == [[0, 1], [0], [1]]


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-40, 0), (2.0**40, 0), (1, 2.0**40)])
def test_the_targets_scale_and_origin_do_not_change_the_splits(scale, shift):
    random = np.random.default_rng(0)
    matrix, targets = random.random((200, 3)), random.integers(0, 1000, 200)
    plain, moved = grow(matrix, targets, max_depth=4), grow(matrix, targets * scale + shift, max_depth=4)
    assert np.array_equal(plain.nodes["threshold"], moved.nodes["threshold"])


def test_a_large_tree_keeps_the_layout_and_fits_every_row():
    random = np.random.default_rng(0)
    matrix, targets = random.random((6000, 2)), random.integers(0, 3, 6000)  # enough ranks for two radix passes
    nodes = (tree := dense(grow(matrix, targets, "gini"))).nodes
    inner = np.flatnonzero(nodes["feature"] != LEAF)
    left = nodes["left"][inner]
    assert (left > inner).all() and (nodes["slot"] == NO_SLOT).all()
    assert np.array_equal(nodes["depth"][left], nodes["depth"][inner] + 1)
    assert np.array_equal(nodes["weight"][left] + nodes["weight"][left + 1], nodes["weight"][inner])
    for node, rows in rows_by_node(tree, matrix).items():
        assert nodes["feature"][node] != LEAF or (targets[rows] == tree.values[node].argmax()).all()


@pytest.mark.parametrize("matrix", [[[1.0]], [[1.0], [1.0]], [[NAN], [NAN]]])
def test_rows_that_cannot_be_told_apart_make_a_leaf(matrix):
    assert len(grow(matrix, range(len(matrix))).nodes) == 1
