"""One member's learning: its chain, the watch on its error, and the replacement that a warning starts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.members.chain import MEAN, SHARES, SUM, Chain, chain_of
from streamwood.online.adwin import DRIFT, WARNING, WINDOW
from streamwood.online.budget import Room
from streamwood.online.learning import UNWATCHED, Span, learn_rows
from streamwood.online.rules import HoeffdingRules
from streamwood.online.tree_grower import TreeGrower
from streamwood.online.watch import DriftDetectors, new_watch
from streamwood.online.workspace import Examples, Scratch, Votes
from streamwood.trees.layout import empty_tree

TRIAL = 2_000  # records that a replacement has in which to prove itself
_CHECK_EVERY = 250
_REST = 10_000  # records after a failed trial in which none starts: a trial doubles the member's work
# Between two rare events, a replacement that knows nothing is slightly ahead. That must not cost the old trees.
_CLEAR_LEAD_IN_CLASSES = 0.03  # of squared error: more than one mistake in the last hundred records
_CLEAR_LEAD_IN_NUMBERS = 0.1  # of the usual squared error
ONE_INCIDENT = 1_000  # drift signals closer together than this count once


class MemberConfig(NamedTuple):
    """What a member learns under."""

    rules: HoeffdingRules
    room: Room
    spare_room: Room
    scratch: Scratch
    track_length: int  # 0 if its votes are not judged
    delay: int  # at which they are


@dataclass
class Timeline:
    """A member's drift history. Moments are given in records learned."""

    warnings: int = 0
    drifts: int = 0
    replacements: int = 0
    trial_start: int = 0
    last_swap: int = 0
    next_trial: int = 0
    last_drift: int = -ONE_INCIDENT

    @property
    def swapped_in_this_trial(self) -> bool:
        return self.last_swap > self.trial_start

    def next_check(self, now: int) -> int:
        return now + _CHECK_EVERY - (now - self.trial_start) % _CHECK_EVERY


@dataclass
class Learner:
    main: TreeGrower
    watch: DriftDetectors
    spare: TreeGrower | None = None

    @classmethod
    def taking_up(cls, chain: Chain, rules: HoeffdingRules) -> "Learner":
        return cls(TreeGrower.grown_from(chain, rules.typical_curvature), new_watch(chain.values.shape[2]))

    @property
    def growers(self) -> list[TreeGrower]:
        return [self.main] if self.spare is None else [self.main, self.spare]

    def learn(
        self, examples: Examples, records: int, timeline: Timeline, config: MemberConfig, votes: Votes
    ) -> list[int]:
        """Score, then learn, each row, having learned `records` before. Returns the rows at which drift was found."""
        drift_rows, row, rows = [], 0, len(examples.targets)
        while row < rows:
            now = records + row
            if self.spare is not None:
                pause, least_signal = timeline.next_check(now), DRIFT
            elif now < timeline.next_trial:
                pause, least_signal = timeline.next_trial, DRIFT
            else:
                pause, least_signal = records + rows, WARNING
            span = Span(row, min(pause - records, rows), records, config.room.slots, least_signal)
            reached, signal = self._advance(self.main, config.room, examples, span, config, votes)
            while self.spare is not None and row < reached:
                span = Span(row, reached, records, config.spare_room.slots, UNWATCHED)
                unheard = Votes(np.empty_like(votes.own), votes.asked[:0])
                row, _ = self._advance(self.spare, config.spare_room, examples, span, config, unheard)
            row, now = reached, records + reached
            if signal >= least_signal and self._react(signal, now, timeline, examples.targets[row - 1], config.rules):
                drift_rows.append(row - 1)
            if self.spare is not None and now == pause and now > timeline.trial_start:
                self._stacker(self.spare, now, timeline, config.rules.link)
        return drift_rows

    def fit_in(self, config: MemberConfig) -> None:
        self.main.make_room(config.room)
        if self.spare is not None:
            self.spare.make_room(config.spare_room)

    def set_classes(self, sources: NDArray[np.intp], link: int) -> None:
        for grower in self.growers:
            grower.set_classes(sources, link)
        self.watch = self.watch._replace(by_class=np.append(self.watch.by_class, np.zeros(1, WINDOW))[sources])

    def _react(self, signal: int, now: int, timeline: Timeline, target: float, rules: HoeffdingRules) -> bool:
        """Start a trial if none is under way. Returns whether the signal is a new drift."""
        drifted = signal == DRIFT and now - timeline.last_drift >= ONE_INCIDENT
        if self.spare is None:
            starts = drifted or now > timeline.next_trial
        else:
            starts = drifted and timeline.swapped_in_this_trial  # the old trees' second chance gives way
        if starts:
            trees, _, outputs = self.main.chain.values.shape
            self.spare = TreeGrower.grown_from(seedling(trees, outputs, target, rules.link), rules.typical_curvature)
            timeline.warnings += 1
            timeline.trial_start = now
        if drifted:
            timeline.drifts += 1
            timeline.last_drift = now
        return drifted

    def _stacker(self, spare: TreeGrower, now: int, timeline: Timeline, link: int) -> None:
        """A drift swaps the replacement in, once it is clearly ahead: leaves often adapt faster than new trees grow."""
        pace = self.main.growth.pace[0]
        lead = pace["recent_loss"] - spare.growth.pace[0]["recent_loss"]
        clear_lead = _CLEAR_LEAD_IN_NUMBERS * pace["usual_loss"] if link in (MEAN, SUM) else _CLEAR_LEAD_IN_CLASSES
        if lead > 0 and timeline.swapped_in_this_trial:
            self.main, self.spare = spare, None
        elif lead > clear_lead and timeline.last_drift >= timeline.trial_start:
            # What the old trees said is wrong now, but their splits may still be right: they get a second chance.
            self.main.forget_values(link)
            self.main, self.spare, self.watch = spare, self.main, new_watch(len(self.watch.by_class))
            timeline.replacements += 1
            timeline.last_swap = now
        elif now >= max(timeline.trial_start + TRIAL, timeline.last_drift + TRIAL // 2):
            self.spare = None
            if not timeline.swapped_in_this_trial:
                timeline.next_trial = now + _REST

    def _advance(
        self, grower: TreeGrower, room: Room, examples: Examples, span: Span, config: MemberConfig, votes: Votes
    ) -> tuple[int, int]:
        grower.make_room(room)
        reached, signal, full = learn_rows(
            grower.chain, grower.growth, self.watch, config.rules, examples, span, config.scratch, *votes
        )
        if full:
            grower.fitted = None
        return reached, signal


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
