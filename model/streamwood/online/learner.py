"""One member's learning: its chain, the watch on its error, and the replacement that a warning starts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.members.chain import MEAN, SHARES, SUM, Chain, chain_of
from streamwood.online.adwin import DRIFT, IMPROVED, WARNING, WINDOW
from streamwood.online.budget import Budget
from streamwood.online.learning import Examples, Span, learn_rows, new_scratch
from streamwood.online.rules import Rules
from streamwood.online.sapling import Sapling
from streamwood.online.watch import Watch, new_watch
from streamwood.trees.layout import empty_tree

TRIAL = 2_000  # records that a replacement has in which to prove itself
_CHECK_EVERY = 250
_REST = 10_000  # records after a failed trial in which none starts: a trial doubles the member's work
_ONE_INCIDENT = 1_000  # drift signals closer together than this count once


class Terms(NamedTuple):
    """What a member learns under."""

    rules: Rules
    budget: Budget
    features_per_leaf: int


@dataclass
class Timeline:
    """A member's drift history. Moments are given in records learned."""

    warnings: int = 0
    drifts: int = 0
    replacements: int = 0
    trial_start: int = 0
    last_swap: int = 0
    next_trial: int = 0
    last_drift: int = -_ONE_INCIDENT


@dataclass
class Learner:
    main: Sapling
    watch: Watch
    spare: Sapling | None = None

    @classmethod
    def taking_up(cls, chain: Chain, rules: Rules) -> "Learner":
        return cls(Sapling.grown_from(chain, rules.typical_curvature), new_watch(chain.values.shape[2]))

    @property
    def saplings(self) -> list[Sapling]:
        return [self.main] if self.spare is None else [self.main, self.spare]

    def learn(
        self, examples: Examples, records: int, timeline: Timeline, terms: Terms, votes: NDArray[np.float64]
    ) -> list[int]:
        """Score, then learn, each row, having learned `records` before. Returns the rows at which drift was found."""
        drift_rows, row = [], 0
        while row < len(votes):
            now = records + row
            if self.spare is not None:
                pause, least_signal = now + _CHECK_EVERY - (now - timeline.trial_start) % _CHECK_EVERY, DRIFT
            elif now < timeline.next_trial:
                pause, least_signal = timeline.next_trial, DRIFT
            else:
                pause, least_signal = records + len(votes), WARNING
            span = Span(row, min(pause - records, len(votes)), records, 0, least_signal)
            reached, signal = _advance(self.main, self.watch, examples, span, terms, votes, spare=False)
            if self.spare is not None:
                self._train_spare(self.spare, examples, span._replace(stop=reached, least_signal=IMPROVED), terms)
            row, now = reached, records + reached
            if signal >= least_signal and self._react(signal, now, timeline, examples.targets[row - 1], terms.rules):
                drift_rows.append(row - 1)
            if (
                self.spare is not None
                and (now - timeline.trial_start) % _CHECK_EVERY == 0
                and now > timeline.trial_start
            ):
                self._judge(self.spare, now, timeline, terms.rules.link)
        return drift_rows

    def fit_in(self, terms: Terms) -> None:
        for sapling in self.saplings:
            _make_room(sapling, terms, spare=sapling is self.spare)

    def set_classes(self, sources: NDArray[np.intp], link: int) -> None:
        for sapling in self.saplings:
            sapling.set_classes(sources, link)
        self.watch = self.watch._replace(by_class=np.append(self.watch.by_class, np.zeros(1, WINDOW))[sources])

    def _react(self, signal: int, now: int, timeline: Timeline, target: float, rules: Rules) -> bool:
        """Start a trial if none is under way. Returns whether the signal is a new drift."""
        drifted = signal == DRIFT and now - timeline.last_drift >= _ONE_INCIDENT
        second_chance = timeline.last_swap > timeline.trial_start
        if (drifted and second_chance) or (self.spare is None and (drifted or now > timeline.next_trial)):
            trees, _, outputs = self.main.chain.values.shape
            self.spare = Sapling.grown_from(seedling(trees, outputs, target, rules.link), rules.typical_curvature)
            timeline.warnings += 1
            timeline.trial_start = now
        if drifted:
            timeline.drifts += 1
            timeline.last_drift = now
        return drifted

    def _judge(self, spare: Sapling, now: int, timeline: Timeline, link: int) -> None:
        """A drift swaps the replacement in, once it does better: leaves often adapt faster than new trees grow."""
        ahead = spare.growth.pace["recent_loss"][0] < self.main.growth.pace["recent_loss"][0]
        if timeline.last_swap > timeline.trial_start and ahead:
            self.main, self.spare = spare, None
        elif timeline.last_swap <= timeline.trial_start <= timeline.last_drift and ahead:
            # What the old trees said is wrong now, but their splits may still be right: they get a second chance.
            self.main.forget_values(link)
            self.main, self.spare, self.watch = spare, self.main, new_watch(len(self.watch.by_class))
            timeline.replacements += 1
            timeline.last_swap = now
        elif now >= max(timeline.trial_start + TRIAL, timeline.last_drift + TRIAL // 2):
            self.spare = None
            if timeline.last_swap <= timeline.trial_start:
                timeline.next_trial = now + _REST

    def _train_spare(self, spare: Sapling, examples: Examples, span: Span, terms: Terms) -> None:
        unread_votes = np.empty((span.stop, len(self.watch.by_class) + 1))
        unread_watch = new_watch(len(self.watch.by_class))
        while span.start < span.stop:
            reached, _ = _advance(spare, unread_watch, examples, span, terms, unread_votes, spare=True)
            span = span._replace(start=reached)


def seedling(trees: int, outputs: int, target: float, link: int) -> Chain:
    """A chain of bare roots that has seen one target."""
    chain = chain_of([empty_tree(outputs)] * trees)
    chain.nodes["weight"] = 1.0
    if link in (MEAN, SUM):
        chain.values[:] = target / trees
        chain.calibration["low"] = chain.calibration["high"] = target
    else:
        chain.values[:, 0, int(target)] = link == SHARES
        chain.class_counts[int(target)] = 1.0
    return chain


def _make_room(sapling: Sapling, terms: Terms, spare: bool) -> int:
    """Returns the limit on its slots."""
    room = terms.budget.room(len(sapling.chain.class_counts), terms.features_per_leaf, spare)
    sapling.make_room(room, terms.features_per_leaf)
    return room.slots


def _advance(
    sapling: Sapling,
    watch: Watch,
    examples: Examples,
    span: Span,
    terms: Terms,
    votes: NDArray[np.float64],
    spare: bool,
) -> tuple[int, int]:
    span = span._replace(slot_limit=_make_room(sapling, terms, spare))
    return learn_rows(
        sapling.chain, sapling.growth, watch, terms.rules, examples, span, new_scratch(sapling.chain), votes
    )
