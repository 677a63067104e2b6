"""The learning loop: one chain scores each record, then learns from it.

All the trees of a chain are fitted to the same residual, that of their sum, so each makes up for the others.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import mixed, poisson
from streamwood.compiled import as_int, kernel, step, subroutine, unsigned
from streamwood.members.chain import LOGITS, MEAN, SUM, Chain
from streamwood.members.voting import cast_vote
from streamwood.online.adwin import STEADY
from streamwood.online.growth import TRACKED, TREND, Growth
from streamwood.online.leaves import tune_forgetting, update_leaf
from streamwood.online.residuals import class_residuals, number_residual, relative_weight
from streamwood.online.rules import HoeffdingRules
from streamwood.online.slots import claim_slot, draw_candidates, gather, slots_of, track_class
from streamwood.online.splitting import try_split
from streamwood.online.watch import DriftDetectors, watch_class, watch_number
from streamwood.online.workspace import Examples, Scratch
from streamwood.trees.layout import LEAF, NO_SLOT

UNWATCHED = 99
_ROUTE_AFTER = 10  # records that lack a split's value, if they are also 2% of its traffic


class Span(NamedTuple):
    """Which rows to learn, and what should interrupt."""

    start: int
    stop: int
    first_record: int  # the member's record count at row 0; random draws are a function of it
    slot_limit: int
    least_signal: int  # from the watch; or UNWATCHED


@kernel
def learn_rows(
    chain: Chain,
    growth: Growth,
    watch: DriftDetectors,
    rules: HoeffdingRules,
    examples: Examples,
    span: Span,
    scratch: Scratch,
    votes: NDArray[np.float64],
    answers: NDArray[np.float64],
) -> tuple[int, int, bool]:
    """Learn until the span ends, the watch signals, or an array is full. Returns the next row, and why.

    `votes` gets those on the rows themselves, and `answers` those on the asked rows, unless it is empty.
    """
    outputs = len(scratch.residuals)
    for row in range(span.start, span.stop):
        if len(answers):
            _answer(chain, rules.link, examples, row, scratch, answers)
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


@subroutine
def _answer(
    chain: Chain, link: int, examples: Examples, row: int, scratch: Scratch, answers: NDArray[np.float64]
) -> None:
    for asked in range(examples.first_asked[row], examples.first_asked[row + 1]):
        cast_vote(chain, link, examples.asked[asked], 0.0, scratch.ballot, answers[asked], len(scratch.residuals))


@step
def _learn_row(
    chain: Chain,
    growth: Growth,
    watch: DriftDetectors,
    rules: HoeffdingRules,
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
    weight = relative_weight(pace, examples.weights[index])

    # Score the record, and tell the watch how that went.
    cast_vote(chain, rules.link, row, weight, scratch.ballot, vote, outputs)
    watched = span.least_signal != UNWATCHED and not (rules.out_of_bag and poisson(mixed(key, 0)))
    signal, rival = STEADY, 0
    if rules.link in (MEAN, SUM):
        loss = number_residual(chain, pace, target, scratch)
        if watched:
            signal = watch_number(watch, abs(target - vote[0]), rules)
    else:
        label = int(target)
        loss, rival, all_counts = class_residuals(chain, pace, label, weight, rules, vote, scratch, outputs)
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

    # Each tree moves the value of the record's leaf.
    for tree in range(trees):
        leaf = scratch.ballot.stops[tree]
        node = chain.nodes[tree, unsigned(leaf)]
        if node["feature"] != LEAF:
            _learn_route(chain.nodes[tree], growth.unrouted[tree], leaf, weight)
            continue
        node["impurity"] += (loss - node["impurity"]) * max(weight / node["weight"], 0.05)
        if value_weight:
            agreement += _agreement(growth.steps[tree, unsigned(leaf), TREND], scratch.slopes, target, rival, outputs)
            update_leaf(chain, growth, tree, leaf, scratch.slopes, scratch.curvatures, rules, outputs)

        # Then, if the record is in this tree's bootstrap sample, the leaf looks for a split.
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
    tune_forgetting(pace, agreement / trees, rules.most_forgetting)
    return signal, full


@step
def _agreement(
    trend: NDArray[np.float32], slopes: NDArray[np.float32], target: float, rival: int, outputs: int
) -> float:
    """How far this record pulls the way that the leaf's last ones did."""
    if outputs <= 2:
        return float(outputs * np.float64(slopes[0]) * trend[0])
    # The true class and its rival carry nearly all of the residual.
    return float(slopes[int(target)] * trend[int(target)] + slopes[rival] * trend[rival])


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
    rules: HoeffdingRules,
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
