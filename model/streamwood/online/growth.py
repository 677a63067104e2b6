"""What a chain needs in order to learn, beyond what it needs to predict.

A leaf that is looking for a split holds a *slot*: a few candidate features, each with cut points and the sums of the
residuals between them. Slots are few, and go to the leaves with the most error to explain.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

CUTS = 8  # per candidate: the first distinct values that the leaf sees
MISSING_BIN = CUTS + 1  # bin CUTS takes what lies above every cut, or is none of the categories
BINS = CUTS + 2
TRACKED = 7  # of many classes, a slot follows only those that its leaf confuses, so its size does not depend on them
NO_FEATURE = -1

CURVATURE, TREND = 0, 1  # in `steps`

SLOT = np.dtype(
    [
        ("owner", "<i4"),  # the leaf
        ("records", "<i4"),  # since the candidates were drawn
        ("next_attempt", "<i4"),
        ("patience", "<i4"),  # records after which, with no split, most candidates are drawn anew
        ("squared_weights", "<f8"),
        ("squares", "<f8", (TRACKED,)),  # weighted squared residuals of the tracked outputs
        ("outputs", "<i2", (TRACKED,)),
        ("tracked", "<i2"),  # how many of `outputs` are in use
        ("kept", "<i4"),  # a feature that the next draw includes, or NO_FEATURE
    ]
)

CANDIDATE = np.dtype(
    [
        ("cuts", "<f8", (CUTS,)),  # ascending, or in order of arrival for categories; infinite where unused
        ("feature", "<i4"),
        ("count", "u1"),  # cuts in use
        ("categorical", "u1"),
        ("repeated", "<u2"),  # a bit per category that has come twice; an id never does, so it never splits
    ]
)

PACE = np.dtype(
    [
        ("records", "<i8"),  # learned by this chain
        ("forgetting", "<f8"),  # one over the square of the records that a leaf remembers
        ("mean_weight", "<f8"),
        ("usual_loss", "<f8"),  # squared error, averaged over the last thousand records or so
        ("recent_loss", "<f8"),  # and over the last hundred
        ("sharpness_curvature", "<f8"),
    ]
)


class Growth(NamedTuple):
    steps: NDArray[np.float32]  # [trees, capacity, 2, outputs]; each leaf's CURVATURE and TREND
    unrouted: NDArray[np.float32]  # [trees, capacity]; weight that stopped at a split for lack of its value
    slots: NDArray[np.void]  # [trees, slot capacity] of SLOT
    candidates: NDArray[np.void]  # [trees, slot capacity, features per leaf] of CANDIDATE
    bins: NDArray[np.float32]  # [trees, slot capacity, features per leaf, BINS, lanes]; weight, then tracked residuals
    slots_used: NDArray[np.int64]  # [trees]
    pace: NDArray[np.void]  # [1] of PACE


NODE_ARRAYS = ("steps", "unrouted")
SLOT_ARRAYS = ("slots", "candidates", "bins")


def lanes_for(outputs: int) -> int:
    """With two classes one residual is minus the other, so one will do."""
    return 2 if outputs <= 2 else 1 + TRACKED


def empty_slots(trees: int, features_per_leaf: int, outputs: int) -> dict[str, Any]:
    return {
        "slots": np.zeros((trees, 0), SLOT),
        "candidates": np.zeros((trees, 0, features_per_leaf), CANDIDATE),
        "bins": np.zeros((trees, 0, features_per_leaf, BINS, lanes_for(outputs)), np.float32),
        "slots_used": np.zeros(trees, np.int64),
    }
