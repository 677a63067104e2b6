"""Kernels check no bounds, so every index that one follows is checked here, when a model is read."""

import numpy as np
from numpy.typing import NDArray

from streamwood.members.chain import LOGITS, AnyChain, Chain, in_use, trees_held, trees_of
from streamwood.members.track import CLAIMED, Track
from streamwood.online.adwin import BUCKETS
from streamwood.online.growth import CURVATURE, CUTS, NO_FEATURE, TRACKED, Growth
from streamwood.online.refit import Refit
from streamwood.online.sample import FEATURES, SHARE, TARGET, WEIGHT
from streamwood.online.watch import DriftDetectors
from streamwood.records.limits import MAX_TARGET
from streamwood.storage.envelope import damaged
from streamwood.trees.layout import LEAF, MISSING_BOTH, NO_SLOT
from streamwood.trees.sparse import SparseTree

_HUGE = 1e60  # beyond anything that records within the limits can lead to, yet safe to square and add
_ROUNDING = 1 + 1e-6  # the same weights, added in another order, differ by less than this factor


def require(condition: bool | np.bool_, otherwise: str) -> None:
    if not condition:
        raise damaged("model", otherwise)


def check_chain(chain: AnyChain, features: int) -> None:
    for tree in trees_held(chain):
        nodes = tree.nodes
        splits = (nodes["feature"] != LEAF).nonzero()[0]
        left = nodes["left"][splits]
        each_once = len(nodes) % 2 == 1 and np.array_equal(np.sort(left), np.arange(1, len(nodes), 2))
        require(each_once and (left > splits).all(), "its nodes do not form a tree")
        require(_within(nodes["feature"], LEAF, features - 1), "a split names a feature that is not there")
        require(_within(nodes["missing"], 0, MISSING_BOTH), "a split has no route for missing values")
        require(not np.isnan(nodes["threshold"]).any(), "a threshold is not a number")
        weights = _within(nodes["weight"][:1], 0, _HUGE) and _within(nodes["weight"][1:], 1e-300, _HUGE)
        require(weights and _within(nodes["impurity"], -_HUGE, _HUGE), "a node's statistics are out of range")
        if isinstance(tree, SparseTree):
            _check_entries(tree)
        else:
            require(_within(tree.values, -_HUGE, _HUGE), "a node's value is out of range")
    calibration = chain.calibration
    in_order = calibration["low"] <= calibration["high"]
    finite = _within(calibration["low"], -np.inf, _HUGE) and _within(calibration["high"], -_HUGE, np.inf)
    require(in_order[0] and finite and _within(calibration["sharpness"], 0, 10), "its calibration is out of range")
    require(_within(chain.class_counts, 0, _HUGE), "a class count is out of range")


def _check_entries(tree: SparseTree) -> None:
    """Its nodes are known to form a tree."""
    (starts, ends), weights, leaves = tree.spans.T, tree.nodes["weight"], tree.nodes["feature"] == LEAF
    left = tree.nodes["left"][~leaves]
    parted = (starts[left] == starts[~leaves]) & (ends[left] == starts[left + 1]) & (ends[left + 1] == ends[~leaves])
    whole = (starts[0], ends[0]) == (0, len(tree.classes))
    require(whole and parted.all() and (starts <= ends).all(), "its leaves do not share out their class weights")
    require(_within(tree.classes, 0, tree.outputs - 1), "a leaf holds a class that is not there")
    require(_within(tree.weights, 0, _HUGE), "a class weight is out of range")

    # A node's weight divides those of the classes below it, so it must be no less than they are.
    filled = np.flatnonzero(leaves & (starts < ends))
    filled = filled[np.argsort(starts[filled])]
    below = np.zeros(len(weights))
    below[filled], below[~leaves] = np.add.reduceat(tree.weights, starts[filled]), weights[left] + weights[left + 1]
    require(weights[0] > 0 and (below <= _ROUNDING * weights).all(), "a node weighs less than its classes")


def check_growth(chain: Chain, growth: Growth, features: int) -> None:
    outputs = chain.values.shape[2]
    by_tree = zip(
        trees_of(chain),
        in_use(growth.slots, growth.slots_used),
        in_use(growth.candidates, growth.slots_used),
        strict=True,
    )
    for (nodes, _), slots, candidates in by_tree:
        owners = slots["owner"]
        require(_within(owners, 0, len(nodes) - 1), "a slot belongs to no node")
        mutual = (
            np.array_equal(nodes["slot"][owners], np.arange(len(slots))) and (nodes["feature"][owners] == LEAF).all()
        )
        require(mutual and (nodes["slot"] != NO_SLOT).sum() == len(slots), "leaves and slots disagree")
        require(_within(slots["tracked"], 0, TRACKED if outputs > 2 else 1), "a slot tracks too many classes")
        require(_within(slots["outputs"], 0, outputs - 1), "a slot tracks a class that is not there")
        require(
            _within(slots["records"], 0, 1 << 28) and _within(slots["patience"], 0, 1 << 28),
            "a slot's count is out of range",
        )
        require(
            _within(slots["squares"], 0, _HUGE) and _within(slots["squared_weights"], 0, _HUGE),
            "a slot's sums are out of range",
        )
        require(_within(candidates["feature"], NO_FEATURE, features - 1), "a slot names a feature that is not there")
        require(_within(candidates["count"], 0, CUTS), "a slot has too many cuts")
        unused = np.arange(CUTS) >= candidates["count"][..., None]
        require(np.array_equal(candidates["cuts"] == np.inf, unused), "a slot's cuts are out of range")
    require(np.isfinite(growth.bins).all() and np.isfinite(growth.steps).all(), "a sum is not a number")
    require(_within(growth.steps[:, :, CURVATURE], 0, _HUGE), "a curvature is negative")
    require(
        all(
            _within(growth.pace[name], 0, 2.0**62 if name == "records" else _HUGE)
            for name in growth.pace.dtype.names or ()
        ),
        "its pace is out of range",
    )


def check_watch(watch: DriftDetectors) -> None:
    for windows in (watch.overall, watch.by_class):
        require(_within(windows["buckets"], 0, BUCKETS - 2), "a drift window has too many buckets")


def check_track(track: Track) -> None:
    in_range = np.isfinite(track.last).all() and _within(track.last[:, CLAIMED:], 0, np.inf)
    require(in_range and track.first >= 0, "a track record is out of range")


def check_refit(refit: Refit, records: int, lead: Track, link: int, outputs: int, features: int) -> None:
    schedule, rows = refit.schedule, refit.sample.rows
    in_order = schedule.start <= records < schedule.end if schedule.end else records < schedule.start
    require(in_order and schedule.since <= records and schedule.rows <= len(rows), "its next fit is out of range")
    in_step = all(track.count == lead.count for track in refit.tracks)
    require(in_step and (refit.chain is None) == (not refit.tracks), "its refitted trees and their tracks disagree")
    require(refit.sample.width <= features, "its sample has a feature that is not there")
    low, high = (0, outputs - 1) if link == LOGITS else (-MAX_TARGET, MAX_TARGET)
    weights = _within(rows[:, WEIGHT], 5e-324, _HUGE) and _within(rows[:, SHARE], 1e-9, 1)
    finite = not np.isinf(rows[:, FEATURES:]).any()
    require(_within(rows[:, TARGET], low, high) and weights and finite, "a record in its sample is out of range")


def _within(array: NDArray[np.generic], low: float, high: float) -> bool:
    """False for NaN too."""
    return not array.size or bool(low <= float(array.min()) and float(array.max()) <= high)
