"""The weights of a blend, against a general optimiser; and which voters are heard."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

from streamwood.members.stacking import BaseTracks, Stacker
from streamwood.members.track import Track
from streamwood.members.weighing import weigh_classes, weigh_numbers

PRIOR, PULL = np.array([0.25, 0.25, 0.5]), 5.0


@pytest.mark.parametrize("seed", range(4))
def test_weights_for_numbers_minimise_the_squared_error(seed):
    random = np.random.default_rng(seed)
    errors = (random.normal(size=(500, 1)) + random.normal(size=(500, 3)) @ random.normal(size=(3, 3))).astype("f4")
    counts = random.random(500)
    scale = np.average((errors @ PRIOR) ** 2, weights=counts)

    def loss(weights):
        return counts @ (errors @ weights) ** 2 / scale + PULL * ((weights - PRIOR) ** 2).sum()

    adds_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(loss, PRIOR, bounds=[(0, 1)] * 3, constraints=adds_to_one).x
    assert weigh_numbers(errors[:, :, None].copy(), counts, PRIOR, PULL) == pytest.approx(best, abs=0.005)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("skills", [(1, 1, 1), (2, 0, -2), (0.3, 0.2, 3)])
def test_weights_for_classes_minimise_the_log_loss(classes, skills):
    logits = 1.5 * np.random.default_rng(classes).normal(size=(800, 3, classes))
    logits[:, :, 0] += skills  # class 0 is always the true one
    margins, counts = (logits - logits[:, :, :1]).astype("f4"), np.ones(800)

    def loss(weights):
        return (
            logsumexp(np.einsum("v,rvc->rc", weights, margins), axis=1).sum()
            + PULL / 2 * ((weights - PRIOR) ** 2).sum()
        )

    best = minimize(loss, PRIOR, bounds=[(0, None)] * 3).x
    assert weigh_classes(margins, counts, PRIOR, PULL, 0.0) == pytest.approx(best, abs=0.02)


def track(targets, errors):
    made = Track.empty(1)
    made.add((targets + errors)[:, None], targets, np.ones(len(targets)), classifies=False)
    return made


@pytest.mark.parametrize(
    ("other", "heard"), [("in step", True), ("a little behind", True), ("far behind", False), ("other records", False)]
)
def test_a_shard_is_heard_only_on_the_records_that_the_first_was_judged_on(other, heard):
    random = np.random.default_rng(0)
    targets, errors = random.normal(size=(2, 2_000))
    rows = {"a little behind": 1_700, "far behind": 600}.get(other, 2_000)
    # The two members' errors cancel, so together they are perfect. Alone, each is worse than the refitted trees.
    second = track((targets + (other == "other records"))[:rows], -errors[:rows])
    refit = track(targets, 0.3 * random.normal(size=2_000)), track(targets, -targets)
    judge = Stacker(BaseTracks([track(targets, errors), second], np.zeros(2, bool), refit), 2_304, False, 0.9)
    blend = judge.blend_at(judge.count)
    assert (blend.members.sum() > 0.75) if heard else (blend.refitted > 0.75)
    assert blend.members[0] == blend.members[1]
