"""The stored form of the features and classes that a model has met."""

from itertools import starmap
from typing import Any

from msgspec import Struct

from streamwood.records.classes import Classes, ClassUsage
from streamwood.records.features import Feature
from streamwood.records.relevance import CELLS, Relevance
from streamwood.records.vocabulary import Unused, Usage, Vocabulary
from streamwood.storage.arrays import Count, array_of
from streamwood.storage.checks import require


class StoredFeature(Struct):
    name: str
    categorical: bool
    field: str
    values: Count
    last_seen: Count
    id_like: bool
    many_valued: bool
    relevant: bool
    recent: bytes
    names: list[tuple[float, str]]
    relevance: tuple[bytes, Count, Count] | None


class StoredNames(Struct, kw_only=True):
    """These keys stand in the model's body itself."""

    records: Count
    reviewed_features: Count
    features: list[StoredFeature]
    unused: dict[str, Unused]
    classes: list[tuple[str, bool | int | float | str, Count]]


def write_names(vocabulary: Vocabulary, classes: Classes, published: bool) -> dict[str, Any]:
    return {
        "records": vocabulary.records,
        "reviewed_features": vocabulary.reviewed_features,
        "features": list(starmap(_written_feature, vocabulary.usage.items())),
        "unused": vocabulary.unused,
        "classes": [(name, usage.spelling, usage.last_seen) for name, usage in classes.usage.items()],
    }


def read_names(stored: StoredNames, vocabulary: Vocabulary, classes: Classes) -> None:
    """Fill in an empty vocabulary and list of classes."""
    vocabulary.replace_features(dict(map(_read_feature, stored.features)))
    require(all(len(feature.recent) % 4 == 0 for feature in stored.features), "a feature's sample is cut short")
    vocabulary.records, vocabulary.reviewed_features = stored.records, stored.reviewed_features
    vocabulary.unused = stored.unused
    classes.usage = {name: ClassUsage(spelling, last_seen) for name, spelling, last_seen in stored.classes}


def _written_feature(feature: Feature, usage: Usage) -> dict[str, Any]:
    test = usage.relevance
    relevance = None if test is None else (test.targets.tobytes(), test.closer, test.further)
    return feature._asdict() | vars(usage) | {"names": list(usage.names.items()), "relevance": relevance}


def _read_feature(stored: StoredFeature) -> tuple[Feature, Usage]:
    usage = Usage(stored.values, stored.last_seen, stored.id_like, stored.many_valued, stored.relevant, stored.recent)
    usage.names = dict(stored.names)
    if stored.relevance is not None:
        targets, closer, further = stored.relevance
        usage.relevance = Relevance(array_of(targets, "<f4", CELLS + 1), closer, further)
    return Feature(stored.name, stored.categorical, stored.field), usage
