"""Gathering the statistics that a leaf chooses its split from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import mixed
from streamwood.compiled import step, subroutine, unsigned
from streamwood.online.growth import CUTS, MISSING_BIN, NO_FEATURE, TRACKED, Growth
from streamwood.trees.layout import LEAF, NO_SLOT
from streamwood.trees.walk import child_taken

FIRST_PATIENCE = 200
_WORTH_TRACKING = 0.3  # a class's residual


class SplitSlots(NamedTuple):
    """One tree's part of `Growth`."""

    heads: NDArray[np.void]  # [slots] of SLOT
    candidates: NDArray[np.void]  # [slots, features per leaf] of CANDIDATE
    bins: NDArray[np.float32]  # [slots, features per leaf, BINS, lanes]


@step
def slots_of(growth: Growth, tree: int) -> SplitSlots:
    return SplitSlots(growth.slots[tree], growth.candidates[tree], growth.bins[tree])


@subroutine
def claim_slot(
    nodes: NDArray[np.void], leaf: int, growth: Growth, tree: int, row: NDArray[np.float64], bits: int
) -> None:
    """Give a leaf a free slot; or else that of a leaf drawn at random, if it has far less error to explain."""
    slot = growth.slots_used[tree]
    if slot < growth.slots.shape[1]:
        growth.slots_used[tree] += 1
    else:
        slot = bits % slot
        rival = nodes[growth.slots[tree, slot]["owner"]]
        if 2 * rival["weight"] * rival["impurity"] >= nodes[leaf]["weight"] * nodes[leaf]["impurity"]:
            return
        rival["slot"] = NO_SLOT
    hand_over(nodes, leaf, growth.slots[tree], slot, _last_feature(nodes, row))


@step
def _last_feature(nodes: NDArray[np.void], row: NDArray[np.float64]) -> int:
    """The feature of the split just above the row's leaf. It stays a candidate: one cut in it is seldom the last."""
    index, feature = 0, NO_FEATURE
    while nodes[index]["feature"] != LEAF:
        feature = nodes[index]["feature"]
        index = child_taken(nodes[index], row)
    return feature


@step
def hand_over(nodes: NDArray[np.void], leaf: int, heads: NDArray[np.void], slot: int, kept: int) -> None:
    nodes[leaf]["slot"] = slot
    head = heads[slot]
    head["owner"], head["patience"], head["records"] = leaf, FIRST_PATIENCE, 0
    head["kept"] = kept


@subroutine
def draw_candidates(
    slots: SplitSlots, slot: int, row: NDArray[np.float64], categorical: NDArray[np.bool_], key: int
) -> None:
    """Empty a slot and choose its features among those that this row has, so vanished ones are never chosen."""
    head, candidates = slots.heads[slot], slots.candidates[slot]
    head["squared_weights"], head["tracked"] = 0.0, 0
    for lane in range(TRACKED):
        head["squares"][lane], head["outputs"][lane] = 0.0, 0
    slots.bins[slot] = 0.0

    kept = head["kept"] if 0 <= head["kept"] < len(row) and len(candidates) > 1 else NO_FEATURE
    candidates[0]["feature"] = kept
    chosen, left_to_see = int(kept != NO_FEATURE), 0
    for column in range(len(row)):
        left_to_see += column != kept and not np.isnan(row[column])
    for column in range(len(row)):  # Knuth's selection sampling
        if column != kept and not np.isnan(row[column]):
            if mixed(key, column) / 2**53 * left_to_see < len(candidates) - chosen:
                candidates[chosen]["feature"] = column
                chosen += 1
            left_to_see -= 1
    for index in range(len(candidates)):
        candidate = candidates[index]
        if index >= chosen:
            candidate["feature"] = NO_FEATURE
        candidate["categorical"] = index < chosen and categorical[candidate["feature"]]
        candidate["count"], candidate["repeated"] = 0, 0
        for cut in range(CUTS):
            candidate["cuts"][cut] = np.inf


@step
def track_class(head: np.void, output: int, residuals: NDArray[np.float32]) -> None:
    if head["tracked"] == TRACKED or abs(residuals[output]) < _WORTH_TRACKING:
        return
    for lane in range(head["tracked"]):
        if head["outputs"][lane] == output:
            return
    head["outputs"][head["tracked"]] = output
    head["tracked"] += 1


@step
def gather(slots: SplitSlots, slot: int, row: NDArray[np.float64], entry: NDArray[np.float32], lanes: int) -> None:
    """Add `entry` (a weight, then weighted residuals) to the bin that the row falls in, for each candidate."""
    candidates, bins = slots.candidates[unsigned(slot)], slots.bins[unsigned(slot)]
    for index in range(len(candidates)):
        candidate = candidates[index]
        if candidate["feature"] == NO_FEATURE:
            break
        value = row[unsigned(candidate["feature"])]
        if np.isnan(value):
            position = MISSING_BIN
        elif candidate["categorical"]:
            position = _category_bin(candidate, value)
        else:
            position = 0
            for cut in range(CUTS):
                position += candidate["cuts"][cut] < value
            if candidate["count"] < CUTS and candidate["cuts"][position] != value:
                _insert_cut(candidate, position, value, bins[index], lanes)
        for lane in range(lanes):
            bins[index, unsigned(position), lane] += entry[lane]


@step
def _category_bin(candidate: np.void, value: float) -> int:
    matches = 0
    for cut in range(CUTS):
        matches += (cut + 1) * (candidate["cuts"][cut] == value)
    if matches:
        candidate["repeated"] |= 1 << (matches - 1)
        return min(matches - 1, CUTS)
    position: int = candidate["count"]
    if position < CUTS:
        candidate["cuts"][position] = value
        candidate["count"] += 1
    return position


@step
def _insert_cut(candidate: np.void, position: int, value: float, bins: NDArray[np.float32], lanes: int) -> None:
    """Until the cuts are all in use each bin holds one value only, so making way for a new one loses nothing."""
    for cut in range(candidate["count"], position, -1):
        candidate["cuts"][unsigned(cut)] = candidate["cuts"][unsigned(cut - 1)]
        for lane in range(lanes):
            bins[unsigned(cut), lane] = bins[unsigned(cut - 1), lane]
    for lane in range(lanes):
        bins[unsigned(position), lane] = 0.0
    candidate["cuts"][position] = value
    candidate["count"] += 1
