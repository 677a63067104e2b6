"""The stored form of the features and classes that a model has met."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamwood.records.classes import Classes, ClassUsage
from streamwood.records.features import Feature
from streamwood.records.limits import MAX_TARGET
from streamwood.records.relevance import CELLS, Relevance
from streamwood.records.running_targets import LONGEST_MEMORY, SHORTEST_MEMORY, TUNING
from streamwood.records.target_encoding import TargetEncoding, entry_dtype
from streamwood.records.turnover import SCARCE, Newcomers
from streamwood.records.usage import Usage
from streamwood.records.values import CODE_RANGE
from streamwood.records.vocabulary import Unused, Vocabulary
from streamwood.storage.arrays import Count, array_of, view_of
from streamwood.storage.checks import require
from streamwood.storage.withholding import Form, usage_without_records

_WAITING = np.dtype([("hash", "<u4"), ("values", "<u4"), ("first_seen", "<i8")])
_FARTHEST = 100 * MAX_TARGET  # beyond any distance between targets, yet within float32


class StoredTable(Struct):
    keys: bytes
    entries: bytes
    overall: bytes
    tuning: bytes
    room: Count


class StoredNewcomers(Struct, frozen=True):
    waiting: bytes = b""
    wary_until: Count = 0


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
    first_seen: Count = 0
    followed: tuple[bytes, Count, Count] | None = None  # the rest of `relevance`: its marks, repeats and misses
    table: StoredTable | None = None
    names_withheld: bool = False


class StoredNames(Struct, kw_only=True):
    """These keys stand in the model's body itself."""

    records: Count
    reviewed_features: Count
    features: list[StoredFeature]
    unused: dict[str, Unused]
    classes: list[tuple[str, bool | int | float | str, Count]]
    class_history: list[tuple[Count, Count]] | None = None  # for each class: its records, and when the first came
    labels_seen: Count | None = None
    new_features: StoredNewcomers = StoredNewcomers()
    new_classes: StoredNewcomers = StoredNewcomers()


def write_names(vocabulary: Vocabulary, classes: Classes, form: Form) -> dict[str, Any]:
    def written(feature: Feature, usage: Usage) -> dict[str, Any]:
        return _written_feature(feature, usage if form == "whole" else usage_without_records(feature, vocabulary, form))

    return {
        "records": vocabulary.records,
        "reviewed_features": vocabulary.reviewed_features,
        "features": [written(feature, usage) for feature, usage in vocabulary.usage.items()],
        "unused": vocabulary.unused,
        "classes": [(name, usage.spelling, usage.last_seen) for name, usage in classes.usage.items()],
        "class_history": [(usage.values, usage.first_seen) for usage in classes.usage.values()],
        "labels_seen": classes.labels_seen,
        "new_features": _written_newcomers(vocabulary.newcomers, form),
        "new_classes": _written_newcomers(classes.newcomers, form),
    }


def read_names(stored: StoredNames, vocabulary: Vocabulary, classes: Classes) -> None:
    """Fill in an empty vocabulary and list of classes."""
    vocabulary.replace_features(dict(_read_feature(feature, vocabulary.of_classes) for feature in stored.features))
    require(all(len(feature.recent) % 4 == 0 for feature in stored.features), "a feature's sample is cut short")
    require(vocabulary.sources.keys() <= vocabulary.usage.keys(), "a table's columns are not there")
    require(
        all(vocabulary.usage[given].table is None for given in vocabulary.sources), "a table's column has a table too"
    )
    room = (usage.table_bytes(when_full=True) for usage in vocabulary.usage.values())
    require(max(room, default=0) <= vocabulary.limit_bytes, "a table is larger than the memory limit allows")
    vocabulary.records, vocabulary.reviewed_features = stored.records, stored.reviewed_features
    vocabulary.unused = stored.unused
    _read_newcomers(stored.new_features, vocabulary.newcomers)

    # A class whose records were not counted has the benefit of the doubt.
    history = [(SCARCE + 1, 0)] * len(stored.classes) if stored.class_history is None else stored.class_history
    require(len(history) == len(stored.classes), "its classes and their counts disagree")
    classes.usage = {
        name: ClassUsage(spelling, values=values, first_seen=first_seen, last_seen=last_seen)
        for (name, spelling, last_seen), (values, first_seen) in zip(stored.classes, history, strict=True)
    }
    classes.labels_seen = stored.records if stored.labels_seen is None else stored.labels_seen
    _read_newcomers(stored.new_classes, classes.newcomers)


def _written_feature(feature: Feature, usage: Usage) -> dict[str, Any]:
    written = feature._asdict() | vars(usage) | {"names": list(usage.names.items())}
    if (test := usage.relevance) is not None:
        written["relevance"] = test.targets.tobytes(), test.closer, test.further
        written["followed"] = test.marks.tobytes(), test.repeats, test.misses
    if (table := usage.table) is None:
        del written["table"]
    else:
        arrays = {name: getattr(table, name).tobytes() for name in ("keys", "entries", "overall", "tuning")}
        written["table"] = arrays | {"room": table.room}
    return written


def _read_feature(stored: StoredFeature, of_classes: bool) -> tuple[Feature, Usage]:
    usage = Usage(stored.id_like, stored.many_valued, stored.relevant, stored.recent, dict(stored.names))
    usage.values, usage.first_seen, usage.last_seen = stored.values, stored.first_seen, stored.last_seen
    usage.names_withheld = stored.names_withheld
    require(stored.categorical or not (stored.relevance or stored.table), "a numeric feature has categories")
    if stored.relevance is not None:
        targets, closer, further = stored.relevance
        usage.relevance = test = Relevance(array_of(targets, "<f4", CELLS + 1), closer, further)
        require(not (np.abs(test.targets) > _FARTHEST).any(), "a remembered target is out of range")
        if stored.followed is not None:
            marks, test.repeats, test.misses = stored.followed
            test.marks = array_of(marks, "<u2", CELLS)
    if stored.table is not None:
        usage.table = _read_table(stored.table, of_classes)
    return Feature(stored.name, stored.categorical, stored.field), usage


def _read_table(stored: StoredTable, of_classes: bool) -> TargetEncoding:
    size, dtype = len(stored.keys) // 4, entry_dtype(of_classes)
    keys, tuning = array_of(stored.keys, "<u4", size), array_of(stored.tuning, TUNING, 1)
    entries, overall = array_of(stored.entries, dtype, size), array_of(stored.overall, dtype, 1)
    require(size <= stored.room and (keys[1:] > keys[:-1]).all(), "a table's categories are out of order")
    ranges = {"classes": (0, CODE_RANGE), "shares": (0, 1)} if of_classes else {"mean": (-_FARTHEST, _FARTHEST)}
    for name, (low, high) in (ranges | {"surprise": (-_FARTHEST, _FARTHEST)}).items():
        require(_within(entries[name], low, high) and _within(overall[name], low, high), "a table is out of range")
    require(
        _within(tuning["memory"], SHORTEST_MEMORY, LONGEST_MEMORY)
        and _within(tuning["reach"], 0, _FARTHEST)
        and _within(tuning["squared_surprise"], 0, _FARTHEST**2),
        "a table's tuning is out of range",
    )
    return TargetEncoding(keys, entries, overall, tuning, stored.room)


def _written_newcomers(newcomers: Newcomers, form: Form) -> dict[str, Any]:
    waiting = [(key, min(values, 2**32 - 1), first) for key, (values, first) in newcomers.waiting.items()]
    kept = np.array(waiting if form == "whole" else [], _WAITING)
    return {"waiting": kept.tobytes(), "wary_until": newcomers.wary_until}


def _read_newcomers(stored: StoredNewcomers, newcomers: Newcomers) -> None:
    waiting = view_of(stored.waiting, _WAITING, len(stored.waiting) // _WAITING.itemsize)
    in_range = len(waiting) <= newcomers.limit and _within(waiting["first_seen"], 0, 2**62)
    require(in_range, "its list of new names is out of range")
    newcomers.waiting = {key: (values, first_seen) for key, values, first_seen in waiting.tolist()}
    newcomers.wary_until = stored.wary_until


def _within(array: NDArray[Any], low: float, high: float) -> bool:
    """False for NaN too."""
    return bool(((low <= array) & (array <= high)).all())
