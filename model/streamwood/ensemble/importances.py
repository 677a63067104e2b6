"""How much of the variation in a forest's answers each feature accounts for."""

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble.blending import Blender
from streamwood.members.chain import AnyChain, trees_held
from streamwood.online.contents import Contents
from streamwood.trees.layout import LEAF
from streamwood.trees.sparse import AnyTree
from streamwood.trees.statistics import split_gains


def feature_gains(contents: Contents) -> NDArray[np.float64]:
    """[features], in no particular unit."""
    width, voters = len(contents.vocabulary.features), [member for member in contents.members if member.records]
    chains, total = [member.summarised_chain() for member in voters], np.zeros(width)
    blender = Blender(contents) if voters else None
    if (
        blender is None
        or (refit := voters[0].refit) is None
        or refit.chain is None
        or (blend := blender.present()) is None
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
