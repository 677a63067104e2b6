"""Pruning of Hoeffding trees. Exact ones are checked against scikit-learn in tests/model/exact/."""

import numpy as np
import pytest

from streamwood import SettingsError
from tests.model.samples import forest_for, trips

KINDS = [(task, ensemble) for task in ("classification", "regression") for ensemble in ("bagging", "boosting")]


def least_cost(nodes, alpha, index=0):
    """The textbook recursion."""
    node = nodes[index]
    as_leaf = node["impurity"] * node["weight"] / nodes[0]["weight"] + alpha
    if node["feature"] is None:
        return as_leaf
    return min(as_leaf, least_cost(nodes, alpha, node["left"]) + least_cost(nodes, alpha, node["right"]))


@pytest.mark.parametrize(("task", "ensemble"), KINDS)
def test_each_step_of_the_path_is_the_cheapest_subtree(task, ensemble):
    forest = forest_for(task, trees=5, ensemble=ensemble)
    forest.learn(trips(2000))
    for index in (0, 4):
        nodes, path = forest.tree(index), forest.pruning_path(index)
        assert len(path) > 2 and path[-1].leaves == 1
        for alpha, impurity, leaves in path:
            assert impurity + alpha * leaves == pytest.approx(least_cost(nodes, alpha))


@pytest.mark.parametrize(("task", "ensemble"), KINDS)
def test_a_pruned_stream_forest_has_the_paths_size_and_learns_on(task, ensemble):
    forest = forest_for(task, trees=5, ensemble=ensemble)
    forest.learn(trips(2000))
    step = forest.pruning_path()[-2]
    assert forest.prune(step.alpha) == step.alpha
    assert len(forest.tree()) == 2 * step.leaves - 1
    forest.learn(trips(2000, seed=1))
    assert len(forest.tree()) > 2 * step.leaves - 1


def test_validation_keeps_only_the_splits_that_hold_on_new_rows():
    forest, new = forest_for("regression", trees=3, ensemble="bagging"), trips(seed=1)
    forest.learn(trips(3000))
    forest.prune("auto", new)
    assert len(forest.tree()) > 9
    forest.prune("auto", new, np.random.default_rng(0).permutation(new["minutes"]))
    assert len(forest.tree()) == 1


def test_auto_needs_rows():
    with pytest.raises(SettingsError, match="rows that the forest has not learned"):
        forest_for("regression").prune("auto")
