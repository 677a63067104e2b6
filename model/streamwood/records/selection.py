"""Which fields the settings let in as features, and as what."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal, NamedTuple

from streamwood.settings import Globs, ModelSettings

Kind = Literal["numeric", "categorical", "any"]


class Selection(NamedTuple):
    reserved: tuple[str | None, ...]  # never features
    features: Globs
    ignore: Globs
    numeric: Globs
    categorical: Globs

    @classmethod
    def of(cls, settings: ModelSettings) -> "Selection":
        reserved = (settings.target, settings.id_field, settings.weight_field)
        return cls(reserved, settings.features, settings.ignore, settings.numeric, settings.categorical)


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

    if (
        name in selection.reserved
        or matches(selection.ignore)
        or (selection.features and not matches(selection.features))
    ):
        return None
    return "categorical" if matches(selection.categorical) else "numeric" if matches(selection.numeric) else "any"
