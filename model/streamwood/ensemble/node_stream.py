"""A tree's nodes described one at a time. Each names every class, so a list of them all can dwarf the model."""

from collections.abc import Iterator

from streamwood.ensemble.describe import Node, describe_node
from streamwood.ensemble.ensemble import Ensemble
from streamwood.trees.sparse import AnyTree, values_at

_NODES_AT_ONCE = 256


def stream_nodes(ensemble: Ensemble, tree: AnyTree, depth: int | None = None) -> Iterator[Node]:
    """Root first. Nodes deeper than `depth` come without their classes' values."""
    classifies = ensemble.settings.task == "classification"
    for start in range(0, len(tree.nodes), _NODES_AT_ONCE):
        part = slice(start, start + _NODES_AT_ONCE)
        for record, values in zip(tree.nodes[part], values_at(tree, part), strict=True):
            hidden = classifies and depth is not None and int(record["depth"]) > depth
            yield describe_node(ensemble, record, [] if hidden else values.tolist())
