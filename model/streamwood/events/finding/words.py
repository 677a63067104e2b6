"""An online linear model of a text's words. Its score for an event is a feature; it learns when the label comes.

It is least squares with a variance for each weight (AROW: Crammer, Kulesza and Dredze, 2009). So it needs no learning
rate, and serves for a number of any size as it does for a class.
"""

import math
from typing import NamedTuple

import numpy as np

from streamwood.compiled import kernel, step
from streamwood.events.arrays import NONE, Flags, Numbers, Reals, Records
from streamwood.events.finding.targets import MOST_TARGETS, Heard
from streamwood.events.finding.waiting_keys import Listed
from streamwood.events.keyed.series import SPREAD
from streamwood.events.keyed.slots import Slots, in_turn
from streamwood.events.stored_arrays import Packed

MOST_WORDS = 256  # of one field of an event
_PRIOR = 4.0  # labels' worth of belief that a word, were it the whole text, says nothing
_MOST_SEEN = 1024.0  # past this, a weight moves no more slowly, so it can follow a drift

_WORD = np.dtype([("seen", "<f4"), ("weights", "<f4", (MOST_TARGETS,))])
_NO_WORDS = Listed(np.zeros(0, np.int64), np.zeros(0, np.uint64))


def listed_words(events: Numbers, words: Records) -> Listed:
    """From a row of hashes for each of `events`, which may repeat. Each word counts once for its event."""
    rows, places = words.nonzero()
    both = np.unique(events[rows].astype(np.uint64) << np.uint64(32) | words[rows, places])
    rows = (both >> np.uint64(32)).astype(np.int64)
    kept = np.arange(len(rows)) - rows.searchsorted(rows) < MOST_WORDS
    return Listed(rows[kept], (both[kept] & np.uint64(0xFFFFFFFF)) * SPREAD)


class _Turns(NamedTuple):
    texts: Numbers  # for each word: its label's place, or its event's after all the labels
    rows: Numbers
    are_new: Flags


class WordModel:
    def __init__(self, means: list[tuple[float, float]], stored: Packed | None) -> None:
        """`means` has each target's labels so far, and their mean. It is kept up to date."""
        self.slots, self._means = Slots({"words": np.zeros(0, _WORD)}, stored), means

    def take(self, asked: Listed | None, size: int, told: Listed | None, heard: Heard) -> Reals:
        """[events, targets]: how far above the usual label each event's words put it. `told` lists `heard`'s words."""
        asked, told = asked or _NO_WORDS, told or _NO_WORDS
        order, kinds = in_turn(heard.before[told.rows], asked.rows)
        texts = np.concatenate([told.rows, asked.rows + len(heard.before)])[order]
        turns = _Turns(texts, *self.slots.place(np.concatenate([told.keys, asked.keys])[order], kinds))
        return self._run(turns, heard.old, heard.new, size)

    def peek(self, asked: Listed, size: int, targets: int) -> Reals:
        turns = _Turns(asked.rows, self.slots.find(asked.keys), np.zeros(len(asked.rows), np.bool_))
        return self._run(turns, np.zeros((0, targets)), np.zeros((0, targets)), size)

    def _run(self, turns: _Turns, old: Reals, new: Reals, size: int) -> Reals:
        means, scores = np.zeros((MOST_TARGETS, 2)), np.full((size, old.shape[1]), np.nan)
        means[: len(self._means)] = np.reshape(self._means[:MOST_TARGETS], (-1, 2))
        _take_turns(self.slots.arrays["words"], means, turns, old, new, scores)
        self._means[:] = [(count, mean) for count, mean in means.tolist()]
        return scores


@kernel
def _take_turns(words: Records, means: Reals, turns: _Turns, old: Reals, new: Reals, scores: Reals) -> None:
    start = 0
    while start < len(turns.texts):
        text, stop = turns.texts[start], start
        while stop < len(turns.texts) and turns.texts[stop] == text:
            if turns.are_new[stop]:
                words[turns.rows[stop]]["seen"] = 0.0
                words[turns.rows[stop]]["weights"][:] = 0.0
            stop += 1
        rows = turns.rows[start:stop]
        if text < len(old):
            _learn(words, means, rows, old[text], new[text])
        else:
            for target in range(scores.shape[1]):
                if means[target, 0]:
                    scores[text - len(old), target] = _score(words, rows, target)
        start = stop


@step
def _score(words: Records, rows: Numbers, target: int) -> float:
    total = 0.0
    for row in rows:
        if row != NONE:
            total += words[row]["weights"][target]
    return total / math.sqrt(len(rows))


@step
def _learn(words: Records, means: Reals, rows: Numbers, old: Reals, new: Reals) -> None:
    """A label that is corrected or taken away undoes about what it taught."""
    doubt = 1.0
    for row in rows:
        doubt += 1 / (_PRIOR + words[row]["seen"]) / len(rows)
    for target in range(len(old)):
        if math.isnan(old[target]) and math.isnan(new[target]):
            continue
        expected = means[target, 1] + _score(words, rows, target)
        error = (expected if math.isnan(new[target]) else new[target]) - (
            expected if math.isnan(old[target]) else old[target]
        )
        if means[target, 0]:
            for row in rows:
                words[row]["weights"][target] += error / (doubt * (_PRIOR + words[row]["seen"]) * math.sqrt(len(rows)))
        # The mean moves quickly. At a start, the labels that come soonest are no fair sample.
        means[target, 0] += 1
        means[target, 1] += error / math.sqrt(means[target, 0]) / (1 if means[target, 0] == 1 else 4)
    for row in rows:
        words[row]["seen"] = min(words[row]["seen"] + 1 / len(rows), _MOST_SEEN)
