"""The learning loop: one chain scores each record, then learns from it.

All the trees of a chain are fitted to the same residual, that of their sum, so each makes up for the others.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.compiled import as_int, kernel, step, unsigned
from streamwood.members.chain import LOGITS, MEAN, SHARES, SUM, Chain
from streamwood.members.voting import Ballot, cast_vote, new_ballot
from streamwood.online.adwin import STEADY
from streamwood.online.arithmetic import mixed, poisson, softmax
from streamwood.online.growth import TRACKED, TREND, Growth
from streamwood.online.leaves import tune_forgetting, tune_sharpness, update_leaf
from streamwood.online.rules import Rules
from streamwood.online.slots import claim_slot, draw_candidates, gather, slots_of, track_class
from streamwood.online.splitting import try_split
from streamwood.online.watch import Watch, watch_class, watch_number
from streamwood.threads import apart
from streamwood.trees.layout import LEAF, NO_SLOT

UNWATCHED = 99
_OUTLIER = 30  # times the usual error; a residual beyond it is cut down to it
_HEAVIEST = 2_000  # times the mean weight
_ROUTE_AFTER = 10  # records that lack a split's value, if they are also 2% of its traffic


class Examples(NamedTuple):
    matrix: NDArray[np.float64]  # [rows, features]
    targets: NDArray[np.float64]  # [rows]; the number, or the class's index
    weights: NDArray[np.float64]  # [rows]
    categorical: NDArray[np.bool_]  # [features]

    def between(self, start: int, stop: int) -> "Examples":
        return Examples(self.matrix[start:stop], self.targets[start:stop], self.weights[start:stop], self.categorical)


class Span(NamedTuple):
    """Which rows to learn, and what should interrupt."""

    start: int
    stop: int
    first_record: int  # the member's record count at row 0; random draws are a function of it
    slot_limit: int
    least_signal: int  # from the watch; or UNWATCHED


class Scratch(NamedTuple):
    ballot: Ballot
    probabilities: NDArray[np.float32]  # [outputs]
    residuals: NDArray[np.float32]  # [outputs]
    slopes: NDArray[np.float32]  # [outputs]; residuals times weight
    curvatures: NDArray[np.float32]  # [outputs]
    entry: NDArray[np.float32]  # [lanes]
    sums: NDArray[np.float64]  # [3, lanes]


def new_scratch(trees: int, outputs: int) -> Scratch:
    probabilities, residuals, slopes, curvatures = apart(np.empty((4, outputs), np.float32))
    entry, sums = apart(np.empty(1 + TRACKED, np.float32)), apart(np.empty((3, 1 + TRACKED)))
    stops, total, forks = new_ballot(trees, outputs)
    return Scratch(Ballot(apart(stops), apart(total), forks), probabilities, residuals, slopes, curvatures, entry, sums)


@kernel
def learn_rows(
    chain: Chain,
    growth: Growth,
    watch: Watch,
    rules: Rules,
    examples: Examples,
    span: Span,
    scratch: Scratch,
    votes: NDArray[np.float64],
) -> tuple[int, int, bool]:
    """Learn until the span ends, the watch signals, or an array is full. Returns the next row, and why."""
    outputs = len(scratch.residuals)
    for row in range(span.start, span.stop):
        # With the usual counts of outputs as constants, LLVM removes the loops over them. `as_int` hides the
        # constants from numba, which would otherwise compile every step once for each.
        vote = votes[row]
        if outputs == 1:
            signal, full = _learn_row(chain, growth, watch, rules, examples, row, span, scratch, vote, as_int(1))
        elif outputs == 2:
            signal, full = _learn_row(chain, growth, watch, rules, examples, row, span, scratch, vote, as_int(2))
        else:
            signal, full = _learn_row(chain, growth, watch, rules, examples, row, span, scratch, vote, outputs)
        if full or signal >= span.least_signal:
            return row + 1, signal, full
    return span.stop, STEADY, False


@step
def _learn_row(
    chain: Chain,
    growth: Growth,
    watch: Watch,
    rules: Rules,
    examples: Examples,
    index: int,
    span: Span,
    scratch: Scratch,
    vote: NDArray[np.float64],
    outputs: int,
) -> tuple[int, bool]:
    row, target, pace = examples.matrix[index], examples.targets[index], growth.pace[0]
    key = mixed(rules.seed, span.first_record + index)
    pace["records"] += 1
    weight = _relative_weight(pace, examples.weights[index])

    cast_vote(chain, rules.link, row, weight, scratch.ballot, vote, outputs)
    watched = span.least_signal != UNWATCHED and not (rules.out_of_bag and poisson(mixed(key, 0)))
    signal, rival = STEADY, 0
    if rules.link in (MEAN, SUM):
        loss = _number_residual(chain, pace, target, scratch)
        if watched:
            signal = watch_number(watch, abs(target - vote[0]), rules)
    else:
        label = int(target)
        loss, rival, all_counts = _class_residuals(chain, pace, label, weight, rules, vote, scratch, outputs)
        if watched:
            signal = watch_class(watch, chain, label, vote[rival] > vote[label], all_counts, rules)
    pace["usual_loss"] += (loss - pace["usual_loss"]) / min(pace["records"], 1_000)
    pace["recent_loss"] += (weight * loss - pace["recent_loss"]) / min(pace["records"], 100)

    trees, agreement, full = len(chain.sizes), 0.0, False
    # A boosted chain takes its variety from the splits alone; a bagged tree's values are a bootstrap sample's too.
    value_weight = weight if rules.link in (SUM, LOGITS) else weight * poisson(mixed(key, 0))
    for output in range(outputs):
        scratch.slopes[output] = value_weight * scratch.residuals[output]
        scratch.curvatures[output] *= value_weight
    for tree in range(trees):
        leaf = scratch.ballot.stops[tree]
        node = chain.nodes[tree, unsigned(leaf)]
        if node["feature"] != LEAF:
            _learn_route(chain.nodes[tree], growth.unrouted[tree], leaf, weight)
            continue
        node["impurity"] += (loss - node["impurity"]) * max(weight / node["weight"], 0.05)
        if value_weight:
            trend = growth.steps[tree, unsigned(leaf), TREND]
            if outputs <= 2:
                agreement += outputs * np.float64(scratch.slopes[0]) * trend[0]
            else:  # the two outputs that carry nearly all of the residual
                agreement += scratch.slopes[int(target)] * trend[int(target)] + scratch.slopes[rival] * trend[rival]
            update_leaf(chain, growth, tree, leaf, scratch.slopes, scratch.curvatures, rules, outputs)
        bits = mixed(key, tree)
        count = poisson(bits)
        if count and node["depth"] < rules.max_depth:
            if node["slot"] == NO_SLOT:
                claim_slot(chain.nodes[tree], leaf, growth, tree, row, bits)
                full |= growth.slots_used[tree] == growth.slots.shape[1] < span.slot_limit
            if node["slot"] != NO_SLOT and _study(
                growth, tree, node["slot"], examples, index, count * weight, rival, bits, rules, scratch, outputs
            ):
                try_split(chain, growth, tree, leaf, rules, scratch.sums)
                full |= chain.sizes[tree] + 2 > chain.nodes.shape[1]
    tune_forgetting(pace, agreement / trees)
    return signal, full


@step
def _relative_weight(pace: np.void, weight: float) -> float:
    """Against the recent mean, so that the scale does not matter; and capped, so that one wild weight does not."""
    if pace["records"] > 1:
        weight = min(weight, _HEAVIEST * pace["mean_weight"])
    pace["mean_weight"] += (weight - pace["mean_weight"]) / min(pace["records"], _HEAVIEST)
    relative: float = weight / pace["mean_weight"]
    return max(relative, 1e-6)


@step
def _number_residual(chain: Chain, pace: np.void, target: float, scratch: Scratch) -> float:
    calibration = chain.calibration[0]
    calibration["low"], calibration["high"] = min(calibration["low"], target), max(calibration["high"], target)
    residual = target - scratch.ballot.total[0]
    if pace["usual_loss"] > 0 and residual**2 > _OUTLIER**2 * pace["usual_loss"]:
        residual = np.copysign(_OUTLIER * np.sqrt(pace["usual_loss"]), residual)
    scratch.residuals[0], scratch.curvatures[0] = residual, 1.0
    return residual**2  # type: ignore[no-any-return]


@step
def _class_residuals(
    chain: Chain,
    pace: np.void,
    label: int,
    weight: float,
    rules: Rules,
    vote: NDArray[np.float64],
    scratch: Scratch,
    outputs: int,
) -> tuple[float, int, float]:
    """Returns the squared error, the likeliest wrong class, and the sum of the class counts."""
    total, probabilities = scratch.ballot.total, scratch.probabilities
    if rules.link == LOGITS:
        if vote[outputs] == chain.calibration[0]["sharpness"]:  # not so when missing values had a say
            softmax(total, vote[outputs], outputs, probabilities)
            tune_sharpness(chain, pace, total, probabilities, label, weight, outputs)
        softmax(total, 1.0, outputs, probabilities)
    for output in range(outputs):
        probability = np.float32(total[output]) if rules.link == SHARES else probabilities[output]
        scratch.residuals[output] = -probability
        scratch.curvatures[output] = np.float32(1) if rules.link == SHARES else probability - probability * probability
    scratch.residuals[label] += 1
    chain.class_counts[label] += 1
    loss, rival, lowest, all_counts = 0.0, label, np.inf, 0.0
    for output in range(outputs):
        loss += scratch.residuals[output] ** 2
        all_counts += chain.class_counts[output]
        if output != label and scratch.residuals[output] < lowest:
            rival, lowest = output, scratch.residuals[output]
    return loss, rival, all_counts


@step
def _study(
    growth: Growth,
    tree: int,
    slot: int,
    examples: Examples,
    index: int,
    weight: float,
    rival: int,
    bits: int,
    rules: Rules,
    scratch: Scratch,
    outputs: int,
) -> bool:
    """Add the record to a slot. Returns whether it is time to try a split."""
    slots, row, entry = slots_of(growth, tree), examples.matrix[index], scratch.entry
    head = slots.heads[unsigned(slot)]
    if head["records"] == 0:
        draw_candidates(slots, slot, row, examples.categorical, bits)
        head["next_attempt"], head["tracked"] = rules.grace_period, outputs <= 2
    head["records"] += 1
    head["squared_weights"] += weight**2
    entry[0] = weight
    if outputs <= 2:
        entry[1] = weight * scratch.residuals[0]
        head["squares"][0] += np.float64(entry[1]) * scratch.residuals[0]
        gather(slots, slot, row, entry, as_int(2))
    else:
        track_class(head, int(examples.targets[index]), scratch.residuals)
        track_class(head, rival, scratch.residuals)
        for lane in range(TRACKED):
            residual = scratch.residuals[unsigned(head["outputs"][lane])] * np.float32(lane < head["tracked"])
            entry[1 + lane] = entry[0] * residual
            head["squares"][lane] += entry[1 + lane] * residual
        gather(slots, slot, row, entry, as_int(1 + TRACKED))
    return head["records"] >= head["next_attempt"]  # type: ignore[no-any-return]


@step
def _learn_route(nodes: NDArray[np.void], unrouted: NDArray[np.float32], index: int, weight: float) -> None:
    """Once a split's value is often missing, such records go to its heavier child, and are learned from there."""
    unrouted[index] += weight
    if unrouted[index] > max(_ROUTE_AFTER, 0.02 * nodes[index]["weight"]):
        left = nodes[index]["left"]
        nodes[index]["missing"] = nodes[left + 1]["weight"] > nodes[left]["weight"]
