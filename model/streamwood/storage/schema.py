"""The body of a stored model in the current format. Arrays are little-endian bytes, one string per tree."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from streamwood.records.notation import Notation
from streamwood.settings import MAX_DELAY
from streamwood.storage.arrays import Count
from streamwood.storage.names import StoredNames


class StoredEntries(Struct):
    spans: bytes
    classes: bytes
    weights: bytes


class StoredChain(Struct):
    nodes: list[bytes]
    values: list[bytes]
    class_counts: bytes
    calibration: bytes
    entries: StoredEntries | None = None  # of a sparse tree, which has no `values`


class StoredGrowth(Struct):
    features_per_leaf: Annotated[int, Meta(ge=1, le=1 << 20)]
    steps: list[bytes]
    unrouted: list[bytes]
    slots: list[bytes]
    candidates: list[bytes]
    bins: list[bytes]
    pace: bytes


class StoredLearner(Struct):
    growth: StoredGrowth
    spare: tuple[StoredChain, StoredGrowth] | None
    watch: tuple[bytes, bytes, bytes]


StoredTrack = tuple[Count, bytes]


class StoredRefit(Struct):
    schedule: dict[str, Count]
    sample: tuple[Count, Count, bytes]  # rows, width, values. It has rows only in a whole model
    chain: StoredChain | None
    earlier: StoredChain | None
    tracks: tuple[StoredTrack, StoredTrack] | None
    rounded_from: Count
    care: Annotated[float, Meta(ge=0, le=1)] = 0.0
    looseness: Annotated[float, Meta(ge=0, le=1e120)] = 0.0
    # Of the sample's rows: how many each has, and their tags
    owners: tuple[Annotated[int, Meta(ge=0, le=16)], bytes] = (0, b"")


class StoredMember(Struct):
    index: Count
    records: Count  # with the seed and the index, this is the whole random state
    chain: StoredChain
    learner: StoredLearner | None
    timeline: dict[str, Annotated[int, Meta(ge=-(2**62), le=2**62)]]
    errors: tuple[Count, Annotated[int, Meta(ge=0)], bytes]
    track: StoredTrack
    earlier: StoredChain | None
    refit: StoredRefit | None


class StoredModel(StoredNames, kw_only=True):
    record_rules: Annotated[int, Meta(ge=1)]
    notations: dict[str, Notation] = field(default_factory=dict)
    settings: dict[str, Any]
    members: Annotated[list[StoredMember], Meta(min_length=1)]
    fence: dict[str, float]  # the outlier filter
    extra: dict[str, Any]
    shard_extras: list[tuple[tuple[Count, ...], dict[str, Any]]]
    origin: dict[str, Any] | None
    delay: Annotated[int, Meta(ge=0, le=2 * MAX_DELAY)]
