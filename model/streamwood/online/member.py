"""A member: its trees, and whatever it needs to go on learning."""

from copy import copy, deepcopy
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamwood.members.chain import (
    LOGITS,
    AnyChain,
    Chain,
    SparseChain,
    chain_bytes,
    chain_of,
    copied,
    sparse_with_classes,
    sparse_with_columns,
    trees_of,
    with_classes,
    with_columns,
)
from streamwood.members.intervals import RecentErrors
from streamwood.members.track import Track
from streamwood.members.voting import mean_votes
from streamwood.online.budget import Budget, Room
from streamwood.online.lateness import period_at
from streamwood.online.learner import Learner, MemberConfig, Timeline, seedling
from streamwood.online.refit import Refit
from streamwood.online.workspace import Examples, Votes
from streamwood.trees.collapse import strongest_part
from streamwood.trees.layout import NO_SLOT
from streamwood.trees.sparse import dense
from streamwood.trees.statistics import summarised

HALF_LIFE = 16_384  # records, of the weights on nodes


@dataclass
class Member:
    index: int  # in the whole forest
    state: AnyChain | Learner  # a bare chain if it is new, exact or published; its inner nodes are then summarised
    records: int = 0
    errors: RecentErrors = field(default_factory=RecentErrors)  # regression only
    timeline: Timeline = field(default_factory=Timeline)
    track: Track = field(init=False)
    earlier: Chain | None = None  # under a delay: the copy of its trees that is being judged
    refit: Refit | None = None  # the first member's

    def __post_init__(self) -> None:
        self.track = Track.empty(len(self.chain.class_counts))

    @property
    def chain(self) -> AnyChain:
        return self.state.main.chain if isinstance(self.state, Learner) else self.state

    def summarised_chain(self) -> AnyChain:
        """The trees with current statistics on their inner nodes, and no trace of learning."""
        if not isinstance(self.state, Learner):
            return self.state
        chain = chain_of([summarised(tree) for tree in trees_of(self.state.main.chain)], like=self.chain)
        chain.nodes["slot"] = NO_SLOT
        return chain

    def size_bytes(self, budget: Budget) -> int:
        earlier = 0 if self.earlier is None else chain_bytes(self.earlier)
        return self._own_bytes(budget) + self.track.last.nbytes + earlier + (self.refit.size_bytes if self.refit else 0)

    def _own_bytes(self, budget: Budget) -> int:
        outputs = len(self.chain.class_counts)
        if isinstance(self.state, Learner):
            return budget.fixed_bytes(outputs) + sum(grower.size_bytes for grower in self.state.growers)
        if isinstance(self.state, SparseChain):
            return budget.fixed_bytes(0) + self.state.class_counts.nbytes + self.state.tree.size_bytes
        return budget.fixed_bytes(outputs) + chain_bytes(self.state)

    def start(self, target: float, link: int) -> None:
        """Learn the very first record, which there is nothing to score with."""
        self.records = 1
        self.start_over(target, link)

    def start_over(self, target: float, link: int) -> None:
        """Forget everything but the counts, and answer this target."""
        trees, outputs = len(self.chain.sizes), len(self.chain.class_counts)
        self.state, self.earlier = seedling(trees, outputs, target, link), None
        self.track, self.refit = Track.empty(outputs, self.track.count), self.refit and Refit.beginning(self.records)

    def own_copy(self) -> "Member":
        """Only learning changes arrays in place, so whatever does not learn can be shared."""
        return self.with_state(deepcopy(self.state) if isinstance(self.state, Learner) else self.state)

    def with_state(self, state: AnyChain | Learner) -> "Member":
        twin = copy(self)
        twin.state = state
        twin.errors, twin.timeline, twin.track = copy(self.errors), copy(self.timeline), copy(self.track)
        twin.refit = self.refit and self.refit.own_copy()
        return twin

    def learner(self, config: MemberConfig) -> Learner:
        if isinstance(self.state, SparseChain):
            self.state = _dense_within(self.state, config.room)
        if not isinstance(self.state, Learner):
            self.state = Learner.taking_up(self.state, config.rules)
        return self.state

    def learn(self, examples: Examples, config: MemberConfig) -> tuple[Votes, list[int]]:
        """Returns its votes, and the rows at which drift was found. The caller trims its track afterwards."""
        learner, rows, width = self.learner(config), len(examples.targets), len(self.chain.class_counts) + 1
        votes = Votes(np.empty((rows, width)), np.empty((len(examples.asked), width)))
        drift_rows: list[int] = []
        judged, late_votes, start = [], [], 0
        while start < rows:
            stop = min(rows, start + HALF_LIFE - self.records % HALF_LIFE)
            if config.delay:
                period = period_at(self.records, config.delay)
                stop = min(stop, start + period.stop - self.records)
                if self.earlier is None:
                    learner.fit_in(config)
                    self.earlier = copied(learner.main.chain)
                judged.append(start + period.judged(self.records, self.records + stop - start))
                late_votes.append(mean_votes([self.earlier], config.rules.link, examples.matrix[judged[-1]]))
                if self.records + stop - start == period.stop:
                    self.earlier = None
            part = Votes(votes.own[start:stop], votes.asked)
            found = learner.learn(examples.between(start, stop), self.records, self.timeline, config, part)
            drift_rows += [start + row for row in found]
            self.records += stop - start
            start = stop
            if self.records % HALF_LIFE == 0:
                for grower in learner.growers:
                    grower.fade()
        learner.fit_in(config)
        if config.track_length:
            own = np.concatenate(judged) if config.delay else slice(None)
            given = np.concatenate(late_votes) if config.delay else votes.own
            self.track.add(given, examples.targets[own], examples.weights[own], config.rules.link == LOGITS)
        return votes, drift_rows

    def trim_tracks(self, length: int) -> None:
        for track in (self.track, *(self.refit.tracks if self.refit else ())):
            track.trim(length)

    def judge_anew(self, count: int, config: MemberConfig, keep: bool) -> None:
        """Under another delay. Shards that change it at different records still count their judged ones alike."""
        self.earlier = None
        if self.refit is not None:
            self.refit.earlier, self.refit.rounded_from = None, 0
        for track in (self.track, *(self.refit.tracks if self.refit else ())):
            track.count = count
        self.trim_tracks(min(count, config.track_length) if keep else 0)

    def set_classes(self, sources: NDArray[np.intp], link: int) -> None:
        """`sources` gives each new class's old index, or -1."""
        if self.refit is not None:
            self.refit.set_classes(sources, len(self.chain.class_counts), link)
        self.track, self.earlier = self.track.with_classes(sources), None
        if isinstance(self.state, Learner):
            self.state.set_classes(sources, link)
        elif isinstance(self.state, SparseChain):
            self.state = sparse_with_classes(self.state, sources)
        else:
            self.state = with_classes(self.state, sources, link)

    def set_columns(self, columns: NDArray[np.intp]) -> None:
        """`columns` gives each old column's new one, or -1 if the member is learning and it is to be forgotten."""
        if self.refit is not None:
            self.refit.set_columns(columns)
        self.earlier = None
        if isinstance(self.state, Learner):
            for grower in self.state.growers:
                grower.set_columns(columns)
        elif isinstance(self.state, SparseChain):
            self.state = sparse_with_columns(self.state, columns)
        else:
            self.state = with_columns(self.state, columns)


def _dense_within(chain: SparseChain, room: Room) -> Chain:
    """Learning needs every class at every node, so the tree is first pruned as learning would prune it."""
    nodes = len(chain.tree.nodes)
    kept = room.nodes_kept(nodes)
    return chain_of([strongest_part(chain.tree, kept) if kept < nodes else dense(chain.tree)], like=chain)
