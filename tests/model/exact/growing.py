"""One exact tree straight from arrays, and scikit-learn's in a form that can be compared with it."""

import numpy as np

from streamwood.exact.cart import TreeSample, grow_tree
from streamwood.exact.criteria import CRITERIA
from streamwood.exact.ranks import rank_columns
from streamwood.exact.splits import CartRules
from streamwood.trees.layout import LEAF
from streamwood.trees.sparse import dense


def grow(matrix, targets, criterion="variance", weights=None, categorical=(), **limits):
    matrix, targets = np.array(matrix, float), np.array(targets, float)
    rules = CartRules(CRITERIA[criterion], matrix.shape[1], 1000, 2, 1, 2**31, 0.0)._replace(**limits)
    outputs = 1 if criterion in ("variance", "std") else int(targets.max()) + 1
    sample = TreeSample(targets, np.ones(len(targets)) if weights is None else np.array(weights, float), outputs)
    columns = rank_columns(matrix, np.isin(np.arange(matrix.shape[1]), categorical))
    return grow_tree(columns, sample, rules, np.random.default_rng(0))


def rows_by_node(tree, matrix):
    """The rows that reach each node, by a walk in plain Python."""
    reached = {0: np.arange(len(matrix))}
    for index, node in enumerate(tree.nodes):
        if node["feature"] != LEAF:
            rows = reached[index]
            values = matrix[rows, node["feature"]]
            left = values == node["threshold"] if node["categorical"] else values <= node["threshold"]
            left[np.isnan(values)] = node["missing"] == 0
            reached[node["left"]], reached[node["left"] + 1] = rows[left], rows[~left]
    return reached


def assert_same_tree(ours, model, matrix):
    """Nodes are matched by their rows: two features may part a node's rows alike, and either may be named."""
    ours = dense(ours)
    theirs, membership = model.tree_, model.decision_path(matrix).toarray().T
    their_node = {tuple(np.flatnonzero(rows)): node for node, rows in enumerate(membership)}
    our_node = {tuple(rows): node for node, rows in rows_by_node(ours, matrix).items()}
    assert our_node.keys() == their_node.keys()
    twin = np.empty(len(our_node), int)
    for rows, node in our_node.items():
        twin[node] = their_node[rows]
    np.testing.assert_allclose(ours.values, theirs.value[twin].reshape(len(twin), -1), atol=1e-9)
    np.testing.assert_allclose(ours.nodes["impurity"], theirs.impurity[twin], atol=1e-9)
    np.testing.assert_allclose(ours.nodes["weight"], theirs.weighted_n_node_samples[twin])
    same_feature = (ours.nodes["feature"] != LEAF) & (ours.nodes["feature"] == theirs.feature[twin])
    np.testing.assert_allclose(ours.nodes["threshold"][same_feature], theirs.threshold[twin][same_feature])
