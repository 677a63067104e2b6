"""Which fields the settings let in as features, and as what."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal, NamedTuple

from streamwood.settings import Globs, ModelSettings

Kind = Literal["numeric", "categorical", "any"]
OVERALL_FIELD = "overall"  # the entity that every event has

WEIGHT_FIELD = "__weight"  # with let_through, the join adds it: how many blocked events one stands for
DELAY_FIELD = "__delay"  # the join adds it now and then: how many records are learned between an answer and its label

# How the names end of the numbers that the join makes from other fields.
_FOUND = re.compile(r"\.(length|words|days_before|sum|mean|max|min|share|seconds_since_row|[a-z]+_\d+[smhd])$|_words$")


class Selection(NamedTuple):
    reserved: tuple[str | None, ...]  # never features
    features: Globs
    ignore: Globs
    numeric: Globs
    categorical: Globs
    entities: tuple[str, ...] = ()
    derived: tuple[str, ...] = ()  # how the names of the features that the join adds begin
    sources: tuple[str, ...] = ()  # and those of the tables' and streams' fields
    joins: bool = False

    @classmethod
    def of(cls, settings: ModelSettings) -> "Selection":
        weights = (settings.weight_field, WEIGHT_FIELD if settings.label_wait else None)
        reserved = (settings.target, settings.id_field, *weights, settings.time_field, DELAY_FIELD)
        sources = (*settings.entities, settings.time_field, OVERALL_FIELD if settings.entities else None)
        derived = tuple(f"{name}." for name in sources if name is not None)
        derived += tuple(f"{name}+" for name in settings.entities)
        globs = (settings.features, settings.ignore, settings.numeric, settings.categorical)
        return cls(
            reserved,
            *globs,
            settings.entities,
            derived,
            tuple(f"{name}." for name in settings.sources),
            bool(settings.label_wait),
        )


AS_SENT = Selection((), (), (), (), ("*",))  # no field is taken for a number, so every value is kept as it came


@lru_cache(maxsize=8)
def treatments(names: tuple[str, ...], selection: Selection) -> Mapping[str, Kind]:
    """Of the fields that are let in. One batch usually has the same names as the last."""
    return {name: kind for name in names if (kind := treatment(name, selection))}


@lru_cache(maxsize=8192)
def treatment(name: str, selection: Selection) -> Kind | None:
    """None for a field that is left out."""

    def matches(globs: Globs) -> bool:
        # A name such as "size[cm]" matches itself, and an object's name matches the fields inside it.
        return any(name == glob or fnmatchcase(name, glob) or fnmatchcase(name, glob + ".*") for glob in globs)

    if name in selection.reserved:
        return None
    if "+" in name and (as_field := name.replace("+", ".", 1)).startswith(selection.sources):
        return treatment(as_field, selection)  # a stream's rows by a pair
    if name.startswith(selection.derived) and name not in selection.entities:
        # Leaving out all but a few fields does not leave out the entities' history.
        return None if any(name == glob or fnmatchcase(name, glob) for glob in selection.ignore) else "any"
    if matches(selection.ignore):
        return None
    if selection.features and not matches(selection.features) and not name.startswith(selection.sources):
        return None
    if (
        selection.joins
        and _FOUND.search(name)
        and name not in (*selection.categorical, *selection.numeric, *selection.entities)
    ):
        return "any"  # a count is a number, though what it counts may be a category
    if matches(selection.categorical):
        return "categorical"
    if matches(selection.numeric):
        return "numeric"
    # An entity's history stands in for its name, by which trees would remember what has long stopped being true.
    return None if name in selection.entities else "any"
