"""A member's trees, stacked in arrays with room to grow. Their values add up to the member's vote."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamwood.settings import ModelSettings
from streamwood.trees.layout import LEAF, NODE, Tree
from streamwood.trees.sparse import AnyTree, SparseTree, compacted, dense

# What the sum of a chain's values means.
MEAN = 0  # bagged regression: the prediction
SUM = 1  # boosted regression: the prediction
SHARES = 2  # bagged classification: class probabilities
LOGITS = 3  # boosted classification: their logarithms, up to a constant

CALIBRATION = np.dtype(
    [
        ("sharpness", "<f8"),  # multiplies logits, so that stated confidence matches accuracy
        ("low", "<f8"),  # the range of the targets seen, which no prediction leaves
        ("high", "<f8"),
    ]
)

Element = TypeVar("Element", bound=np.generic)


class Chain(NamedTuple):
    nodes: NDArray[np.void]  # [trees, capacity] of NODE
    values: NDArray[np.float64]  # [trees, capacity, outputs]
    sizes: NDArray[np.int64]  # [trees]; nodes in use
    class_counts: NDArray[np.float64]  # [outputs]; decayed, and unused in regression
    calibration: NDArray[np.void]  # [1] of CALIBRATION


class SparseChain(NamedTuple):
    """An exact classification tree, as a member holds it until it learns. Its link is SHARES."""

    tree: SparseTree
    class_counts: NDArray[np.float64]
    calibration: NDArray[np.void]

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.array([len(self.tree.nodes)], np.int64)


AnyChain = Chain | SparseChain


def link_of(settings: ModelSettings) -> int:
    if settings.task == "regression":
        return SUM if settings.ensemble == "boosting" else MEAN
    return LOGITS if settings.ensemble == "boosting" else SHARES


def neutral_calibration() -> NDArray[np.void]:
    return np.array([(1, -np.inf, np.inf)], CALIBRATION)


def chain_of(trees: list[Tree], like: AnyChain | None = None) -> Chain:
    """Stack trees, with the class counts and calibration of `like`, or neutral ones."""
    if like is None:
        class_counts, calibration = np.zeros(trees[0].values.shape[1]), neutral_calibration()
    else:
        class_counts, calibration = like.class_counts.copy(), like.calibration.copy()
    nodes = stacked([tree.nodes.astype(NODE, copy=False) for tree in trees])
    sizes = np.array([len(tree.nodes) for tree in trees], np.int64)
    return Chain(nodes, stacked([tree.values for tree in trees]), sizes, class_counts, calibration)


def chain_holding(trees: Sequence[AnyTree], like: AnyChain | None = None) -> AnyChain:
    """`chain_of`, except that a lone sparse tree stays sparse."""
    if len(trees) > 1 or not isinstance(tree := trees[0], SparseTree):
        return chain_of(list(map(dense, trees)), like)
    if like is None:
        return SparseChain(tree, np.zeros(tree.outputs), neutral_calibration())
    return SparseChain(tree, like.class_counts.copy(), like.calibration.copy())


def trees_held(chain: AnyChain) -> Sequence[AnyTree]:
    return [chain.tree] if isinstance(chain, SparseChain) else trees_of(chain)


def trees_of(chain: Chain) -> list[Tree]:
    """Views, not copies."""
    return list(map(Tree, in_use(chain.nodes, chain.sizes), in_use(chain.values, chain.sizes)))


def copied(chain: Chain) -> Chain:
    """Without the room to grow."""
    used = slice(int(chain.sizes.max()))
    nodes = chain.nodes.view(f"V{NODE.itemsize}")[:, used].copy().view(NODE)  # numpy copies named fields one by one
    values, sizes = chain.values[:, used].copy(), chain.sizes.copy()
    return Chain(nodes, values, sizes, chain.class_counts.copy(), chain.calibration.copy())


def chain_bytes(chain: Chain) -> int:
    return int(chain.sizes.sum()) * (NODE.itemsize + 8 * len(chain.class_counts))


def stacked(parts: list[NDArray[Element]], capacity: int = 0) -> NDArray[Element]:
    """One array per tree becomes [trees, capacity, ...], padded with zeros."""
    whole = np.zeros((len(parts), max(capacity, *map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    for tree, part in enumerate(parts):
        whole[tree, : len(part)] = part
    return whole


def in_use(whole: NDArray[Element], sizes: NDArray[np.int64]) -> list[NDArray[Element]]:
    """The inverse of `stacked`."""
    return [whole[tree, :size] for tree, size in enumerate(sizes.tolist())]


def take_outputs(array: NDArray[Element], sources: NDArray[np.intp]) -> NDArray[Element]:
    """Reorder the last axis. `sources` gives each new output's old one, or -1 for zeros."""
    taken = np.zeros((*array.shape[:-1], len(sources)), array.dtype)
    taken[..., sources >= 0] = array[..., sources[sources >= 0]]
    return taken


def with_classes(chain: Chain, sources: NDArray[np.intp], link: int) -> Chain:
    """The chain for another list of classes. One that it has never met starts out unlikely."""
    values = take_outputs(chain.values, sources)
    if link == LOGITS and chain.values.shape[2]:
        handicap = math.log2(2 + min(int(chain.class_counts.sum()), 254)) / 2 / len(chain.sizes)
        values[..., sources < 0] = chain.values.mean(axis=2, keepdims=True) - round(handicap, 6)
    return chain._replace(values=values, class_counts=take_outputs(chain.class_counts, sources))


def sparse_with_classes(chain: SparseChain, sources: NDArray[np.intp]) -> SparseChain:
    renumbered = np.full(chain.tree.outputs, -1, np.int16)
    renumbered[sources[sources >= 0]] = np.flatnonzero(sources >= 0)
    tree = compacted(chain.tree._replace(classes=renumbered[chain.tree.classes], outputs=len(sources)))
    return chain._replace(tree=tree, class_counts=take_outputs(chain.class_counts, sources))


def with_columns(chain: Chain, columns: NDArray[np.intp]) -> Chain:
    """The chain for another vocabulary. `columns` gives each old column's new one."""
    nodes = chain.nodes.copy()
    for tree in in_use(nodes, chain.sizes):
        _renumber_features(tree, columns)
    return chain._replace(nodes=nodes)


def sparse_with_columns(chain: SparseChain, columns: NDArray[np.intp]) -> SparseChain:
    nodes = chain.tree.nodes.copy()
    _renumber_features(nodes, columns)
    return chain._replace(tree=chain.tree._replace(nodes=nodes))


def _renumber_features(nodes: NDArray[np.void], columns: NDArray[np.intp]) -> None:
    splits = nodes["feature"] != LEAF
    nodes["feature"][splits] = columns[nodes["feature"][splits]]
