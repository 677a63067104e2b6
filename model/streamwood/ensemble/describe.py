"""A tree in the user's own field and class names: as plain data, and as an outline for people to read."""

from itertools import compress
from typing import Literal, NamedTuple, NotRequired, TypedDict

import numpy as np

from streamwood.ensemble.ensemble import Ensemble
from streamwood.trees.layout import LEAF, MISSING_BOTH, MISSING_LEFT, MISSING_RIGHT, ONLY_MISSING
from streamwood.trees.sparse import dense

Side = Literal["left", "right", "both"]
_SIDES: dict[int, Side] = {MISSING_LEFT: "left", MISSING_RIGHT: "right", MISSING_BOTH: "both"}
_CLASSES_SHOWN = 2
_CATEGORIES_SHOWN = 3


class Node(TypedDict):
    feature: str | None  # None at a leaf, as are the split's other entries
    threshold: NotRequired[float | None]  # values up to it go left. None: only rows with no value go left
    categories: NotRequired[list[str]]  # in place of a threshold: these go left
    missing: Side | None
    value: float | dict[str, float]
    weight: float
    impurity: float
    left: int | None
    right: int | None


class Line(NamedTuple):
    """A node as a reader meets it, under the condition that leads there."""

    parent: int | None  # an earlier line
    depth: int
    condition: str
    node: Node
    hidden_leaves: int  # below it, where the outline stops short of the tree


def describe_nodes(ensemble: Ensemble, index: int) -> list[Node]:
    tree = dense(ensemble.held_tree(index))
    return [
        describe_node(ensemble, record, values) for record, values in zip(tree.nodes, tree.values.tolist(), strict=True)
    ]


def describe_node(ensemble: Ensemble, record: np.void, values: list[float]) -> Node:
    classifies = ensemble.settings.task == "classification"
    node = Node(
        feature=None,
        threshold=None,
        missing=None,
        value=dict(zip(ensemble.classes, values, strict=False)) if classifies else values[0],
        weight=float(record["weight"]),
        impurity=float(record["impurity"]),
        left=None,
        right=None,
    )
    column, threshold, left = int(record["feature"]), float(record["threshold"]), int(record["left"])
    if column != LEAF:
        vocabulary = ensemble.vocabulary
        name = vocabulary.features[column].name
        node.update({"feature": name, "missing": _SIDES[record["missing"]], "left": left, "right": left + 1})
        if threshold != ONLY_MISSING and vocabulary.features[column].categorical:
            del node["threshold"]
            if vocabulary.features[column] in vocabulary.sources:  # its categories are classes
                codes = ensemble.state.classes.codes
                goes_left = codes == threshold if record["categorical"] else codes <= threshold
                node["categories"] = sorted(compress(ensemble.classes, goes_left))
            elif record["categorical"]:
                node["categories"] = [vocabulary.category_name(column, threshold)]
            else:
                node["categories"] = vocabulary.categories_up_to(column, threshold)
        elif threshold != ONLY_MISSING:
            node["threshold"] = threshold
    return node


def outline(nodes: list[Node], depth: int) -> list[Line]:
    """The tree down to `depth`, each node before its children."""
    leaves = [1] * len(nodes)
    for index in reversed(range(len(nodes))):
        if (left := nodes[index]["left"]) is not None:
            leaves[index] = leaves[left] + leaves[left + 1]

    lines: list[Line] = []
    pending: list[tuple[int, int | None, int, str]] = [(0, None, 0, "all rows")]
    while pending:
        index, parent, level, condition = pending.pop()
        left = nodes[index]["left"]
        cut_short = left is not None and level == depth
        lines.append(Line(parent, level, condition, nodes[index], leaves[index] if cut_short else 0))
        if left is not None and not cut_short:
            to_left, to_right = _conditions(nodes[index])
            pending += [(left + 1, len(lines) - 1, level + 1, to_right), (left, len(lines) - 1, level + 1, to_left)]
    return lines


def as_text(lines: list[Line], boosted: bool) -> list[str]:
    return [
        f"{'|  ' * line.depth}{line.condition}: {value_text(line.node, boosted)}  ({size_text(line)})" for line in lines
    ]


def value_text(node: Node, boosted: bool) -> str:
    """A boosted tree's values are only parts of an answer, so they get a sign and are no percentages."""
    value = node["value"]
    if not isinstance(value, dict):
        return ("mean " if not boosted else "+" if value >= 0 else "") + number_text(value)
    if not value:
        return "no class yet"
    largest = sorted(value, key=lambda name: -value[name])[:_CLASSES_SHOWN]
    if boosted:
        return ", ".join(f"{name} {value[name]:+.3f}" for name in largest)
    return ", ".join(f"{name} {value[name]:.0%}" for name in largest if value[name] > 0)


def size_text(line: Line) -> str:
    below = f", {line.hidden_leaves:,} leaves below" if line.hidden_leaves else ""
    return f"weight {number_text(line.node['weight'])}{below}"


def number_text(number: float) -> str:
    return f"{number:,.0f}" if 10_000 <= abs(number) < 1e15 else f"{number:,.5g}"


def _conditions(split: Node) -> tuple[str, str]:
    name = split["feature"]
    if "categories" in split:
        listed = split["categories"]
        which = " or ".join(listed) if 0 < len(listed) <= _CATEGORIES_SHOWN else f"among {len(listed)} categories"
        left, right = f"{name} is {which}", f"{name} is not {which}"
    elif split["threshold"] is None:
        return f"{name} is missing", f"{name} is present"
    else:
        left, right = (f"{name} {relation} {split['threshold']:.10g}" for relation in ("<=", ">"))
    return left + " or missing" * (split["missing"] == "left"), right + " or missing" * (split["missing"] == "right")
