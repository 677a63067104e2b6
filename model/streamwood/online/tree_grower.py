"""A chain that is learning, and the upkeep that keeps it within its room. Kernels never allocate; this does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamwood.members.chain import (
    LOGITS,
    SUM,
    Chain,
    chain_of,
    in_use,
    stacked,
    take_outputs,
    trees_of,
    with_classes,
    with_columns,
)
from streamwood.online.budget import Room, node_bytes, slot_bytes
from streamwood.online.growth import CURVATURE, NODE_ARRAYS, PACE, SLOT_ARRAYS, Growth, empty_slots, lanes_for
from streamwood.online.leaves import FIRST_FORGETTING
from streamwood.online.lookups import lookup_tree, lookups_to_plant
from streamwood.threads import apart
from streamwood.trees.collapse import collapse_and_trace, weakest_links
from streamwood.trees.layout import NO_SLOT, Tree
from streamwood.trees.statistics import summarised


@dataclass
class TreeGrower:
    chain: Chain
    growth: Growth
    fitted: Room | None = None  # the room that it is known to have space in

    @classmethod
    def grown_from(cls, chain: Chain, typical_curvature: float) -> "TreeGrower":
        """Take up any trees, such as exact ones. A leaf is as hard to move as the weight that it has seen."""
        chain = chain_of(trees_of(chain), like=chain)
        trees, capacity, outputs = chain.values.shape
        chain.nodes["slot"] = NO_SLOT
        steps = np.zeros((trees, capacity, 2, outputs), np.float32)
        steps[:, :, CURVATURE] = typical_curvature * chain.nodes["weight"][..., None]
        pace = np.zeros(1, PACE)
        pace["forgetting"] = FIRST_FORGETTING
        unrouted = np.zeros((trees, capacity), np.float32)
        return cls(chain, Growth(steps, unrouted, pace=pace, **empty_slots(trees, 1, outputs)))

    @property
    def size_bytes(self) -> int:
        outputs, features_per_leaf = self.chain.values.shape[2], self.growth.candidates.shape[2]
        nodes, slots = sum(self.chain.sizes.tolist()), sum(self.growth.slots_used.tolist())
        return nodes * node_bytes(outputs) + slots * slot_bytes(features_per_leaf, outputs)

    def make_room(self, room: Room) -> None:
        """Leave every tree space for one more split: by growing the arrays or, at the limit, by pruning."""
        if self.fitted == room:
            return
        if self.growth.candidates.shape[2] != room.features_per_leaf or self.growth.slots_used.max() > room.slots:
            self._release_slots(room.features_per_leaf)
        for index, tree in enumerate(trees_of(self.chain)):
            if (kept := room.nodes_kept(len(tree.nodes))) < len(tree.nodes):
                self._collapse(index, weakest_links(summarised(tree), kept))
        for index, column in lookups_to_plant(trees_of(self.chain), room.lookups) if room.lookups else ():
            replaced = summarised(trees_of(self.chain)[index])
            self._replace_tree(index, lookup_tree(column, replaced, room.nodes - 2, room.max_depth))
        largest = max(self.chain.sizes.tolist())
        if not largest + 2 <= self.chain.nodes.shape[1] <= room.nodes:
            self._resize_nodes(min(max(3 * largest, 64), room.nodes))
        used, capacity = max(self.growth.slots_used.tolist()), self.growth.slots.shape[1]
        if used == capacity < room.slots or capacity > room.slots:
            capacity = min(max(3 * used, 32), room.slots)
            self.growth = self.growth._replace(**_resized(self.growth, SLOT_ARRAYS, self.growth.slots_used, capacity))
        chain = self.chain
        self.chain = chain._replace(class_counts=apart(chain.class_counts), calibration=apart(chain.calibration))
        self.growth, self.fitted = self.growth._replace(pace=apart(self.growth.pace)), room

    def fade(self) -> None:
        """Halve all weights, so that the parts of a tree that records no longer reach come to count for nothing."""
        for nodes in in_use(self.chain.nodes, self.chain.sizes):
            nodes["weight"] = np.maximum(nodes["weight"] / 2, 1e-9)
        self.growth.unrouted[:] /= 2
        self.chain.class_counts[:] /= 2

    def forget_values(self, link: int) -> None:
        """Keep the splits, and let each leaf's next record decide its value."""
        self.growth.steps[:] = 0
        self.growth.pace["forgetting"] = FIRST_FORGETTING
        self._release_slots(self.growth.candidates.shape[2])
        if link == LOGITS:
            self.chain.values[:] = 0
            self.chain.calibration["sharpness"] = 1
        elif link == SUM:  # what one tree kept, the others would only cancel, and importances would count both
            for tree in trees_of(self.chain):
                tree.values[:] = summarised(tree).values[0]

    def set_classes(self, sources: NDArray[np.intp], link: int) -> None:
        """Change to another list of classes; see `take_outputs`."""
        before = len(self.chain.class_counts)
        self.chain = with_classes(self.chain, sources, link)
        self.growth = self.growth._replace(steps=take_outputs(self.growth.steps, sources))
        if not np.array_equal(sources[:before], np.arange(before)) or lanes_for(before) != lanes_for(len(sources)):
            self._release_slots(self.growth.candidates.shape[2])

    def set_columns(self, columns: NDArray[np.intp]) -> None:
        """Change to another vocabulary. Splits on features that it lacks (-1) are collapsed."""
        for index, tree in enumerate(trees_of(self.chain)):
            lost = np.isin(tree.nodes["feature"], (columns < 0).nonzero())
            if lost.any():
                self._collapse(index, lost)
        self.chain = with_columns(self.chain, columns)
        self._release_slots(self.growth.candidates.shape[2])

    def _resize_nodes(self, capacity: int) -> None:
        self.growth = self.growth._replace(**_resized(self.growth, NODE_ARRAYS, self.chain.sizes, capacity))
        self.chain = self.chain._replace(**_resized(self.chain, ("nodes", "values"), self.chain.sizes, capacity))

    def _replace_tree(self, index: int, tree: Tree) -> None:
        self._resize_nodes(len(tree.nodes))
        size = self.chain.sizes[index] = len(tree.nodes)
        self.chain.nodes[index, :size], self.chain.values[index, :size] = tree
        self.growth.steps[index] = self.growth.unrouted[index] = self.growth.slots_used[index] = 0

    def _release_slots(self, features_per_leaf: int) -> None:
        trees, _, outputs = self.chain.values.shape
        self.chain.nodes["slot"] = NO_SLOT
        self.growth = self.growth._replace(**empty_slots(trees, features_per_leaf, outputs))
        self.fitted = None

    def _collapse(self, index: int, make_leaf: NDArray[np.bool_]) -> None:
        chain, growth = self.chain, self.growth
        tree, kept = collapse_and_trace(summarised(trees_of(chain)[index]), make_leaf)
        size = chain.sizes[index] = len(tree.nodes)
        owners = (tree.nodes["slot"] != NO_SLOT).nonzero()[0]
        for name in NODE_ARRAYS:
            array = getattr(growth, name)[index]
            array[:size] = array[: len(kept)][kept]
        for name in SLOT_ARRAYS:
            array = getattr(growth, name)[index]
            array[: len(owners)] = array[tree.nodes["slot"][owners]]
        growth.slots["owner"][index, : len(owners)], growth.slots_used[index] = owners, len(owners)
        tree.nodes["slot"][owners] = np.arange(len(owners))
        chain.nodes[index, :size], chain.values[index, :size] = tree


def _resized(arrays: Chain | Growth, names: tuple[str, ...], sizes: NDArray[np.int64], capacity: int) -> dict[str, Any]:
    return {name: stacked(in_use(getattr(arrays, name), sizes), capacity) for name in names}
