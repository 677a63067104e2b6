"""How much of the variation in a forest's answers each feature accounts for."""

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble.stacked_forest import StackedForest
from streamwood.members.chain import AnyChain, trees_held
from streamwood.online.model_state import ModelState
from streamwood.trees.layout import LEAF
from streamwood.trees.sparse import AnyTree
from streamwood.trees.statistics import split_gains


def feature_gains(state: ModelState) -> NDArray[np.float64]:
    """[features], in no particular unit."""
    width, voters = len(state.vocabulary.features), [member for member in state.members if member.records]
    chains, total = [member.summarised_chain() for member in voters], np.zeros(width)
    stacked = StackedForest(state) if voters else None
    if (
        stacked is None
        or (refit := voters[0].refit) is None
        or refit.chain is None
        or (blend := stacked.present()) is None
    ):
        return sum((_gains(tree, width) for chain in chains for tree in trees_held(chain)), total)
    weighted: list[tuple[AnyChain, float]] = [*zip(chains, blend.members.tolist(), strict=True)]
    for chain, weight in [*weighted, (refit.summarised_chain(), blend.refitted)]:
        for tree in trees_held(chain):
            # Few large trees and many small ones are put on one scale: how far each moves the answer.
            gains = _gains(tree, width)
            total += weight * gains / (np.sqrt(gains.sum() * tree.nodes["weight"][0]) or 1.0)
    return total


def _gains(tree: AnyTree, width: int) -> NDArray[np.float64]:
    splits = tree.nodes["feature"] != LEAF
    return np.bincount(tree.nodes["feature"][splits], split_gains(tree)[splits], width).astype(np.float64)
