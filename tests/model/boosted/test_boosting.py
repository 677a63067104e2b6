"""The fitter of boosted trees, against scikit-learn's and against the ordinary walk."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from streamwood.boosted.boosting import Boosting, Labelled
from streamwood.boosted.predicting import AskedRows, boosted_votes, follow
from streamwood.members.chain import LOGITS, SUM
from streamwood.members.voting import combine, mean_votes
from streamwood.storage.checks import check_chain

CATEGORICAL = np.array([False, False, False, True, False])
each_count = pytest.mark.parametrize("classes", [0, 2, 4, 12])  # none for a number; over seven share their lanes


def rows(classes, count, seed=0):
    """Two numbers, one whose absence matters, a category, and noise."""
    random = np.random.default_rng(seed)
    matrix = random.random((count, 5))
    matrix[:, 3] = random.integers(6, size=count)
    matrix[random.random(count) < 0.2, 2] = np.nan
    score = np.sin(5 * matrix[:, 0] * matrix[:, 1]) + np.isnan(matrix[:, 2]) + (matrix[:, 3] == 4)
    score += 0.2 * random.normal(size=count)
    targets = np.clip((score + 0.5) * classes // 2.8, 0, classes - 1) if classes else score
    return Labelled(matrix, targets, np.ones(count))


def boosting(given, classes, max_nodes=10**6):
    return Boosting(given, CATEGORICAL, classes > 0, max_nodes, seed=1)


def answers(chain, classes, matrix):
    link = LOGITS if classes else SUM
    return combine(boosted_votes(chain, link, matrix), link)


@each_count
@threadpool_limits.wrap(limits=1)  # on a busy machine, its threads would wait for one another
def test_it_is_about_as_good_as_scikit_learns(classes):
    given, new = rows(classes, 4_000), rows(classes, 3_000, seed=1)
    ours = answers(boosting(given, classes).finished(classes or 1), classes, new.matrix)
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    peer = kind(l2_regularization=1, categorical_features=[3], max_iter=60).fit(given.matrix, given.targets)
    if classes:
        assert log_loss(new.targets, ours) < 1.1 * log_loss(new.targets, peer.predict_proba(new.matrix))
    else:
        assert np.std(ours[:, 0] - new.targets) < 1.05 * np.std(peer.predict(new.matrix) - new.targets)


@each_count
def test_walking_in_step_gives_the_bits_of_the_ordinary_walk(classes):
    chain, link = boosting(rows(classes, 600), classes).finished(classes or 1), LOGITS if classes else SUM
    check_chain(chain, 5)
    matrix = rows(classes, 1_100, seed=1).matrix
    matrix[::7, 0], matrix[::11, 3], matrix[5] = np.nan, 99, np.nan
    assert np.array_equal(boosted_votes(chain, link, matrix), mean_votes([chain], link, matrix)[:, :-1])


def followed(fit, classes, given, asked=None, moments=()):
    """The chain of a finished fit, and the votes."""
    chain = fit.finished(classes or 1)
    requests = AskedRows(given.matrix[:0] if asked is None else asked, np.array(moments, np.intp))
    return chain, *follow(chain, LOGITS if classes else SUM, given, requests, fit.looseness)


@each_count
def test_leaves_that_follow_new_rows_do_better(classes):
    def loss(chain):
        found = answers(chain, classes, new.matrix)
        return log_loss(new.targets, found) if classes else np.var(found[:, 0] - new.targets)

    fit, new = boosting(rows(classes, 500), classes), rows(classes, 3_000, seed=1)
    still, (moved, _, _) = fit.finished(classes or 1), followed(fit, classes, rows(classes, 500, seed=2))
    assert loss(moved) < 0.98 * loss(still) and np.array_equal(moved.values[0], still.values[0])


@each_count
def test_a_request_is_answered_by_the_leaves_as_they_stand_at_its_moment(classes):
    given, asked, moments = rows(classes, 1_100, seed=1), rows(classes, 40, seed=2).matrix, np.arange(40) * 28
    fit, link = boosting(rows(classes, 300), classes), LOGITS if classes else SUM
    together, votes, found = followed(fit, classes, given, asked, moments)
    alone, unasked = fit.finished(classes or 1), AskedRows(asked[:0], moments[:0])
    for row in range(1_100):
        for place in np.flatnonzero(moments == row):
            assert np.array_equal(found[place], mean_votes([alone], link, asked[[place]])[0, :-1])
        vote, _ = follow(alone, link, Labelled(*(own[[row]] for own in given)), unasked, fit.looseness)
        assert np.array_equal(vote[0], votes[row])
    assert np.array_equal(together.values, alone.values)


def test_following_heeds_neither_the_scale_of_the_weights_nor_a_wild_target():
    def values(scale):
        first, later = (own._replace(weights=scale * own.weights) for own in (rows(0, 500), rows(0, 100, seed=1)))
        later.targets[50] = 1e9
        return followed(boosting(first, 0), 0, later)[0].values

    assert values(1.0) == pytest.approx(values(1e6)) and np.abs(values(1.0)).max() < 5


@each_count
def test_growing_in_steps_gives_the_same_trees(classes):
    given = rows(classes, 500)
    stepwise = boosting(given, classes)
    for share in (0.1, 0.1, 0.55):
        stepwise.grow(share)
    assert np.array_equal(
        stepwise.finished(classes or 1).values, boosting(given, classes).finished(classes or 1).values
    )


@pytest.mark.parametrize("max_nodes", [1, 30, 2_000])
def test_it_keeps_to_its_nodes(max_nodes):
    assert 0.7 * max_nodes <= boosting(rows(0, 2_000), 0, max_nodes).finished(1).sizes.sum() <= max_nodes


def test_the_targets_scale_and_offset_do_not_matter():
    given = rows(0, 1_000)
    plain = answers(boosting(given, 0).finished(1), 0, given.matrix)
    moved = answers(boosting(given._replace(targets=1e12 + 1e3 * given.targets), 0).finished(1), 0, given.matrix)
    assert np.std((moved - 1e12) / 1e3 - plain) < 0.1 * np.std(plain)


def test_weights_move_the_probabilities():
    given = rows(2, 3_000)._replace(matrix=np.zeros((3_000, 5)))
    weights = np.where(given.targets, 5.0, 1.0)
    chance = answers(boosting(given._replace(weights=weights), 2).finished(2), 2, given.matrix[:1])[0, 1]
    assert chance == pytest.approx(np.average(given.targets, weights=weights), abs=0.001)


def test_a_burst_of_stray_targets_is_left_out():
    given = rows(0, 3_000)
    clean = given.targets.copy()
    given.targets[1_500:1_560] = 40.0
    assert np.std(answers(boosting(given, 0).finished(1), 0, given.matrix)[:, 0] - clean) < 0.25


def weak_rows(classes, count, seed):
    """Thirty noisy views of one faint cause, some with gaps, and thirty columns that tell nothing."""
    random = np.random.default_rng(seed)
    cause, matrix = random.normal(size=count), random.normal(size=(count, 60))
    matrix[:, :30] += 0.4 * cause[:, np.newaxis]
    matrix[:, ::4][random.random((count, 15)) < 0.3] = np.nan
    truth = 1 / (1 + np.exp(2 - 0.8 * cause)) if classes else 0.35 * cause
    targets = random.random(count) < truth if classes else truth + random.normal(size=count)
    return Labelled(matrix, targets.astype(float), np.ones(count)), truth


@pytest.mark.parametrize("classes", [0, 2])
def test_many_weak_features_are_added_up_and_noise_is_not_fitted(classes):
    (given, _), (new, truth) = weak_rows(classes, 3_000, seed=0), weak_rows(classes, 3_000, seed=1)
    fit = Boosting(given, np.zeros(60, bool), classes > 0, 10**6, seed=1)
    check_chain(chain := fit.finished(classes or 1), 60)
    assert np.var(answers(chain, classes, new.matrix)[:, -1] - truth) < 0.5 * np.var(truth)
    assert fit.care > 0.9


@each_count
def test_a_strong_signal_needs_little_care(classes):
    fit = boosting(rows(classes, 2_000), classes)
    fit.grow()
    assert fit.care < 0.5


def test_a_rare_class_gets_bins_of_its_own():
    random = np.random.default_rng(0)
    matrix, rare = random.random((20_000, 5)), np.arange(20_000) % 1_000 == 0
    matrix[rare, 0] += 2
    chances = answers(boosting(Labelled(matrix, rare * 1.0, np.ones(20_000)), 2).finished(2), 2, matrix)[:, 1]
    assert np.mean(chances[rare] > 0.5) >= 0.9 and chances[~rare].max() < 0.5  # one bin may hold both kinds
