"""Choosing a leaf's split, and deciding by the Hoeffding bound whether to make it yet."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_int, step, subroutine, unsigned
from streamwood.members.chain import LOGITS, Chain
from streamwood.online.growth import BINS, CURVATURE, CUTS, MISSING_BIN, NO_FEATURE, TRACKED, TREND, Growth
from streamwood.online.rules import HoeffdingRules
from streamwood.online.slots import SplitSlots, hand_over, slots_of
from streamwood.trees.layout import LEAF, MISSING_BOTH, MISSING_LEFT, MISSING_RIGHT, NO_SLOT, ONLY_MISSING

_LIGHTEST_SIDE = 2.5  # records
_ENOUGH_MISSING = 5  # records without the value, to give such records a route of their own
_INHERITED = 0.25  # of its side's curvature, which a new leaf starts with
_GROWN = 160  # nodes, at which an eager tree has become as careful as the others
_MAX_PATIENCE = 1 << 20  # far below where float32 sums stop growing
TOTAL, LEFT, BEST = 0, 1, 2  # rows of `sums`


class LeafSplit(NamedTuple):
    gain: float  # the drop in squared residuals
    runner_up: float  # the best gain on any other feature
    candidate: int
    threshold: float
    missing: int


@subroutine
def try_split(
    chain: Chain, growth: Growth, tree: int, leaf: int, rules: HoeffdingRules, sums: NDArray[np.float64]
) -> None:
    """Split the leaf, or set when to try next."""
    slots, slot = slots_of(growth, tree), chain.nodes[tree, leaf]["slot"]
    head = slots.heads[slot]
    # Constant counts of lanes let the compiler unroll the loops over them.
    if slots.bins.shape[3] == 2:
        split = _best_split(slots, slot, sums, as_int(2))
    else:
        split = _best_split(slots, slot, sums, as_int(1 + TRACKED))
    feature = slots.candidates[slot, split.candidate]["feature"]
    # The share of the records that the Hoeffding bound asks for.
    caution = np.sqrt(np.sqrt(min(chain.sizes[tree] / _GROWN, 1.0))) if rules.eager_trees >> tree & 1 else 1.0
    if split.gain > 0 and _is_settled(split, head, sums[TOTAL], rules, caution):
        node = chain.nodes[tree, leaf]
        node["feature"], node["categorical"] = feature, slots.candidates[slot, split.candidate]["categorical"]
        node["threshold"], node["missing"] = split.threshold, split.missing
        node["left"], node["slot"] = chain.sizes[tree], NO_SLOT
        chain.sizes[tree] += 2
        for side in range(2):
            _start_child(chain, growth, tree, leaf, side, head, sums, rules)
        heavier = node["left"] + (2 * sums[BEST, 0] < sums[TOTAL, 0])
        hand_over(chain.nodes[tree], heavier, slots.heads, slot, feature)
    elif head["records"] >= head["patience"] or slots.candidates[slot, 0]["feature"] == NO_FEATURE:
        head["kept"] = feature if split.gain > 0 else NO_FEATURE
        head["records"], head["patience"] = 0, min(3 * head["records"] + head["patience"], _MAX_PATIENCE)
    else:
        head["next_attempt"] = head["records"] + max(rules.grace_period // 2, head["records"] // 3)


@step
def _is_settled(
    split: LeafSplit, head: np.void, total: NDArray[np.float64], rules: HoeffdingRules, caution: float
) -> bool:
    """A split's merit is its correlation with the residuals, less what chance alone would give."""
    records = total[0] ** 2 / head["squared_weights"]  # uneven weights count as fewer records
    variation = rules.variance_prior
    for lane in range(head["tracked"]):
        variation += head["squares"][lane] - total[1 + lane] ** 2 / total[0]
    if not variation > 1e-5 * head["squares"][0]:  # nothing but rounding
        return False
    freedom = max(head["tracked"] - 1, 1)  # the classes' residuals add up to nothing
    merit = np.sqrt(max(split.gain / variation - 1 / records, 0.0) * freedom)
    if rules.against_second_best:
        merit -= np.sqrt(max(split.runner_up / variation - 1 / records, 0.0) * freedom)
    bound = np.sqrt(caution * rules.bound_factor / records)
    return merit > bound or bound < rules.tie_threshold  # type: ignore[no-any-return]


@step
def _best_split(slots: SplitSlots, slot: int, sums: NDArray[np.float64], lanes: int) -> LeafSplit:
    """Leaves the leaf's sums in `sums[TOTAL]`, and those of the best split's left side in `sums[BEST]`."""
    head = slots.heads[slot]
    for lane in range(lanes):
        sums[TOTAL, lane] = 0.0
        for position in range(BINS):
            sums[TOTAL, lane] += slots.bins[slot, 0, position, lane]
    one_record = head["squared_weights"] / sums[TOTAL, 0] / 2  # Poisson counts double the mean square
    best = LeafSplit(0.0, 0.0, 0, 0.0, MISSING_BOTH)
    for index in range(slots.candidates.shape[1]):
        candidate, bins = slots.candidates[slot, index], slots.bins[slot, index]
        if candidate["categorical"] and not candidate["repeated"]:
            continue  # an id: hiding it from the trees must not look like an absence that matters
        own_best = 0.0
        # First with the missing values on the right, then, if there are enough of them, on the left.
        routed = bins[MISSING_BIN, 0] >= _ENOUGH_MISSING * one_record
        for missing_left in range(1 + routed):
            for cut in range(-missing_left, candidate["count"]):
                if cut <= 0 or candidate["categorical"]:
                    for lane in range(lanes):
                        sums[LEFT, lane] = missing_left * bins[MISSING_BIN, lane]
                if cut >= 0:
                    for lane in range(lanes):
                        sums[LEFT, lane] += bins[unsigned(cut), lane]
                    if candidate["categorical"] and not candidate["repeated"] >> cut & 1:
                        continue
                gain = _gain(sums, lanes, _LIGHTEST_SIDE * one_record)
                if gain > best.gain:
                    runner_up = best.runner_up if best.candidate == index else best.gain
                    missing = MISSING_LEFT if missing_left else MISSING_RIGHT if routed else MISSING_BOTH
                    best = LeafSplit(gain, runner_up, index, _threshold(candidate, cut), missing)
                    for lane in range(lanes):
                        sums[BEST, lane] = sums[LEFT, lane]
                own_best = max(own_best, gain)
        if best.candidate != index and own_best > best.runner_up:
            best = LeafSplit(best.gain, own_best, best.candidate, best.threshold, best.missing)
    return best


@step
def _gain(sums: NDArray[np.float64], lanes: int, lightest: float) -> float:
    total, left = sums[TOTAL, 0], sums[LEFT, 0]
    if min(left, total - left) < lightest:
        return 0.0
    squares = 0.0
    for lane in range(1, lanes):
        squares += (sums[LEFT, lane] * total - sums[TOTAL, lane] * left) ** 2
    return squares / (total * left * (total - left))  # type: ignore[no-any-return]


@step
def _threshold(candidate: np.void, cut: int) -> float:
    if cut < 0:
        return ONLY_MISSING
    value: float = candidate["cuts"][cut]
    if candidate["categorical"] or not cut + 1 < candidate["count"] < CUTS:
        return value
    middle: float = value / 2 + candidate["cuts"][cut + 1] / 2  # no value has been seen between the two
    return middle if middle < candidate["cuts"][cut + 1] else value


@step
def _start_child(
    chain: Chain,
    growth: Growth,
    tree: int,
    parent: int,
    side: int,
    head: np.void,
    sums: NDArray[np.float64],
    rules: HoeffdingRules,
) -> None:
    """A new leaf starts from its parent's value, moved part of the way toward what its side's records asked for."""
    nodes, values, steps = chain.nodes[tree], chain.values[tree], growth.steps[tree]
    child, outputs = nodes[parent]["left"] + side, values.shape[1]
    weight = sums[TOTAL, 0] - sums[BEST, 0] if side else sums[BEST, 0]
    share = weight / sums[TOTAL, 0]
    node = nodes[child]
    node["feature"], node["slot"], node["depth"] = LEAF, NO_SLOT, nodes[parent]["depth"] + 1
    node["threshold"], node["left"], node["categorical"], node["missing"] = 0.0, 0, 0, 0
    node["weight"], node["impurity"] = share * nodes[parent]["weight"], nodes[parent]["impurity"]
    growth.unrouted[tree, child] = 0.0
    for output in range(outputs):
        values[child, output] = values[parent, output]
        steps[child, CURVATURE, output] = _INHERITED * min(
            steps[parent, CURVATURE, output], weight * rules.typical_curvature
        )
        steps[child, TREND, output] = 0.0
    for lane in range(head["tracked"]):
        excess = sums[BEST, 1 + lane] - sums[TOTAL, 1 + lane] * sums[BEST, 0] / sums[TOTAL, 0]
        excess = -excess if side else excess
        if rules.link == LOGITS:  # for calibrated probabilities, the mean squared residual is the curvature
            move = rules.split_rate * excess / (max(share * head["squares"][lane], abs(excess) / 2) + rules.damping)
        else:
            move = rules.split_rate * excess / (weight + rules.damping)
        values[child, head["outputs"][lane]] += move
        if outputs == 2:
            values[child, 1] -= move
