"""An online linear model of an event's tokens, such as its words. It scores the event, and learns when the label comes.

It is least squares with a variance for each weight (AROW: Crammer, Kulesza and Dredze, 2009). So it needs no learning
rate, and serves for a number of any size as it does for a class.
"""

import math
from typing import NamedTuple

import numpy as np

from streamwood.compiled import kernel, step
from streamwood.events.arrays import NONE, Flags, Keys, Numbers, Reals
from streamwood.events.features.layout import Floats
from streamwood.events.finding.targets import Heard
from streamwood.events.keyed.slots import Slots, in_turn
from streamwood.events.stored_arrays import Packed

_MOST_SEEN = 1024.0  # past this, a weight moves no more slowly, so it can follow a drift


class Tokens(NamedTuple):
    rows: Numbers  # the event or the label of each
    keys: Keys
    sizes: Reals  # its value in the model
    priors: Reals  # labels' worth of belief that it says nothing


NO_TOKENS = Tokens(np.zeros(0, np.int64), np.zeros(0, np.uint64), np.zeros(0), np.zeros(0))


class LinearScores(NamedTuple):
    totals: Reals  # [events, targets]: how far above the usual label each event's tokens put it
    weights: Reals  # of each token, for the first target


class _Weights(NamedTuple):
    seen: Floats
    weights: Floats  # [tokens, targets]
    means: Reals  # [targets, 2]: the labels so far, and their mean


class _Turns(NamedTuple):
    owners: Numbers  # for each token: its label's place, or its event's after all the labels
    rows: Numbers
    are_new: Flags
    sizes: Reals
    priors: Reals


class LinearModel:
    def __init__(self, means: list[tuple[float, float]], stored: Packed | None) -> None:
        """`means` has each target's labels so far, and their mean. It is kept up to date."""
        blank = {"seen": np.zeros(0, np.float32), "weights": np.zeros((0, len(means)), np.float32)}
        self.slots, self._means = Slots(blank, stored), means

    def take(self, asked: Tokens, size: int, told: Tokens, heard: Heard) -> LinearScores:
        """`told` are the tokens of the labels' events."""
        if more := heard.old.shape[1] - len(self._means):
            self._means += [(0.0, 0.0)] * more
            self.slots.add_array("weights", np.pad(self.slots.arrays["weights"], ((0, 0), (0, more))))
        by_label = told.rows.argsort(kind="stable")
        order, kinds = in_turn(heard.before[told.rows[by_label]], asked.rows)
        order[kinds > 0] = by_label
        both = zip(told, asked._replace(rows=asked.rows + len(heard.before)), strict=True)
        owners, keys, sizes, priors = (np.concatenate(own)[order] for own in both)
        found = self._run(_Turns(owners, *self.slots.place(keys, kinds), sizes, priors), heard.old, heard.new, size)
        return LinearScores(found.totals, _put_back(found.weights, order)[len(told.rows) :])

    def peek(self, asked: Tokens, size: int) -> LinearScores:
        order, no_labels = asked.rows.argsort(kind="stable"), np.zeros((0, len(self._means)))
        rows, are_new = self.slots.find(asked.keys[order]), np.zeros(len(order), np.bool_)
        turns = _Turns(asked.rows[order], rows, are_new, asked.sizes[order], asked.priors[order])
        found = self._run(turns, no_labels, no_labels, size)
        return LinearScores(found.totals, _put_back(found.weights, order))

    def _run(self, turns: _Turns, old: Reals, new: Reals, size: int) -> LinearScores:
        model = _Weights(self.slots.arrays["seen"], self.slots.arrays["weights"], np.array(self._means).reshape(-1, 2))
        scores = LinearScores(np.full((size, old.shape[1]), np.nan), np.full(len(turns.rows), np.nan))
        _take_turns(model, turns, old, new, scores)
        self._means[:] = [(count, mean) for count, mean in model.means.tolist()]
        return scores


def _put_back(values: Reals, order: Numbers) -> Reals:
    result = np.empty_like(values)
    result[order] = values
    return result


@kernel
def _take_turns(model: _Weights, turns: _Turns, old: Reals, new: Reals, scores: LinearScores) -> None:
    start = 0
    while start < len(turns.owners):
        owner, stop = turns.owners[start], start
        while stop < len(turns.owners) and turns.owners[stop] == owner:
            row = turns.rows[stop]
            if turns.are_new[stop]:
                model.seen[row] = 0.0
                model.weights[row].fill(0.0)
            if row != NONE:
                scores.weights[stop] = model.weights[row, 0]
            stop += 1
        if owner < len(old):
            _learn(model, turns, start, stop, old[owner], new[owner])
        else:
            for target in range(len(model.means)):
                if model.means[target, 0]:
                    scores.totals[owner - len(old), target] = _score(model, turns, start, stop, target)
        start = stop


@step
def _score(model: _Weights, turns: _Turns, start: int, stop: int, target: int) -> float:
    total = 0.0
    for turn in range(start, stop):
        if turns.rows[turn] != NONE:
            total += model.weights[turns.rows[turn], target] * turns.sizes[turn]
    return total


@step
def _gain(model: _Weights, turns: _Turns, turn: int) -> float:
    return float(turns.sizes[turn] / (turns.priors[turn] + model.seen[turns.rows[turn]]))


@step
def _learn(model: _Weights, turns: _Turns, start: int, stop: int, old: Reals, new: Reals) -> None:
    """A label that is corrected or taken away undoes about what it taught."""
    doubt, means = 1.0, model.means
    for turn in range(start, stop):
        doubt += turns.sizes[turn] * _gain(model, turns, turn)
    for target in range(len(old)):
        if math.isnan(old[target]) and math.isnan(new[target]):
            continue
        expected = means[target, 1] + _score(model, turns, start, stop, target)
        error = expected if math.isnan(new[target]) else new[target]
        error -= expected if math.isnan(old[target]) else old[target]
        if means[target, 0]:
            for turn in range(start, stop):
                model.weights[turns.rows[turn], target] += error * _gain(model, turns, turn) / doubt
        # The mean moves quickly. At a start, the labels that come soonest are no fair sample.
        means[target, 0] += 1
        means[target, 1] += error / math.sqrt(means[target, 0]) / (1 if means[target, 0] == 1 else 4)
    for turn in range(start, stop):
        row = turns.rows[turn]
        model.seen[row] = min(model.seen[row] + turns.sizes[turn] ** 2 / doubt, _MOST_SEEN)
