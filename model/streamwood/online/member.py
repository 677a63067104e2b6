"""A member: its trees, and whatever it needs to go on learning."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamwood.members.chain import (
    AnyChain,
    Chain,
    SparseChain,
    chain_of,
    sparse_with_classes,
    sparse_with_columns,
    trees_of,
    with_classes,
    with_columns,
)
from streamwood.members.intervals import RecentErrors
from streamwood.online.budget import Budget, Room
from streamwood.online.learner import Learner, Terms, Timeline, seedling
from streamwood.online.workspace import Examples
from streamwood.trees.collapse import strongest_part
from streamwood.trees.layout import NO_SLOT, NODE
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
        outputs = len(self.chain.class_counts)
        if isinstance(self.state, Learner):
            return budget.fixed_bytes(outputs) + sum(sapling.size_bytes for sapling in self.state.saplings)
        if isinstance(self.state, SparseChain):
            return budget.fixed_bytes(0) + self.state.class_counts.nbytes + self.state.tree.size_bytes
        return budget.fixed_bytes(outputs) + int(self.chain.sizes.sum()) * (NODE.itemsize + 8 * outputs)

    def start(self, target: float, link: int) -> None:
        """Learn the very first record, which there is nothing to score with."""
        trees, outputs = len(self.chain.sizes), len(self.chain.class_counts)
        self.state, self.records = seedling(trees, outputs, target, link), 1

    def learner(self, terms: Terms) -> Learner:
        if isinstance(self.state, SparseChain):
            self.state = _dense_within(self.state, terms.room)
        if not isinstance(self.state, Learner):
            self.state = Learner.taking_up(self.state, terms.rules)
        return self.state

    def learn(self, examples: Examples, terms: Terms) -> tuple[NDArray[np.float64], list[int]]:
        """Returns the vote cast on each row before it was learned, and the rows at which drift was found."""
        learner = self.learner(terms)
        votes = np.empty((len(examples.targets), len(self.chain.class_counts) + 1))
        drift_rows: list[int] = []
        start = 0
        while start < len(votes):
            stop = min(len(votes), start + HALF_LIFE - self.records % HALF_LIFE)
            part = examples.between(start, stop)
            found = learner.learn(part, self.records, self.timeline, terms, votes[start:stop])
            drift_rows += [start + row for row in found]
            self.records += stop - start
            start = stop
            if self.records % HALF_LIFE == 0:
                for sapling in learner.saplings:
                    sapling.fade()
        learner.fit_in(terms)
        return votes, drift_rows

    def set_classes(self, sources: NDArray[np.intp], link: int) -> None:
        """`sources` gives each new class's old index, or -1."""
        if isinstance(self.state, Learner):
            self.state.set_classes(sources, link)
        elif isinstance(self.state, SparseChain):
            self.state = sparse_with_classes(self.state, sources)
        else:
            self.state = with_classes(self.state, sources, link)

    def set_columns(self, columns: NDArray[np.intp]) -> None:
        """`columns` gives each old column's new one, or -1 if the member is learning and it is to be forgotten."""
        if isinstance(self.state, Learner):
            for sapling in self.state.saplings:
                sapling.set_columns(columns)
        elif isinstance(self.state, SparseChain):
            self.state = sparse_with_columns(self.state, columns)
        else:
            self.state = with_columns(self.state, columns)


def _dense_within(chain: SparseChain, room: Room) -> Chain:
    """Learning needs every class at every node, so the tree is first pruned as learning would prune it."""
    nodes = len(chain.tree.nodes)
    kept = room.nodes_kept(nodes)
    return chain_of([strongest_part(chain.tree, kept) if kept < nodes else dense(chain.tree)], like=chain)
