"""Records as a matrix. Reading has no state, so a record means the same whichever batch it comes in."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import RecordError, StreamwoodError
from streamwood.records.columns import Columns, Feature, Kind, Values
from streamwood.records.flatten import Flat, flatten, flatten_all
from streamwood.records.labels import Labels, read_labels
from streamwood.records.uniform import uniform_columns
from streamwood.settings import Globs, ModelSettings

__all__ = ["MAX_CELLS", "Batch", "Feature", "Records", "batch_of_arrays", "batches_of", "read_batch"]

MAX_CELLS = 1 << 20  # of a matrix made on the way, so that wide or scattered records cannot exhaust memory


@dataclass(frozen=True)
class Batch:
    size: int
    rejected: dict[int, RecordError]
    features: list[Feature]  # sorted
    matrix: NDArray[np.float64]  # [size, features]; NaN where missing; categories are hashes
    category_names: dict[Feature, dict[float, str]]
    arrays: dict[str, NDArray[np.bool_]]  # by field: the rows where it holds an array
    mentions: Callable[[str], NDArray[np.bool_]]  # the rows that name a field, even as null
    fields: list[str]  # those that the settings let in
    ids: Values | None
    labels: Labels | None  # read for labelled records only

    def labelled_rows(self) -> NDArray[np.intp]:
        """The records that there is something to learn from."""
        assert self.labels is not None, "the batch was read as requests"
        usable = ~np.isnan(self.labels.targets) & (self.labels.weights > 0)
        usable[list(self.rejected)] = False
        return usable.nonzero()[0]


Records = Sequence[object] | Batch


def read_batch(records: Sequence[object], settings: ModelSettings, labelled: bool = True) -> Batch:
    """All the records in one matrix. For records from strangers use `batches_of`, which bounds its size."""
    if (batch := _uniform_batch(records, settings, labelled)) is not None:
        return batch
    flats, rejected = flatten_all(records)
    return _batch_of_flats(flats, set().union(*flats), rejected, settings, labelled)


def batches_of(records: Records, settings: ModelSettings, labelled: bool = True) -> Iterator[Batch]:
    """The records in order, in one batch or as many as it takes to keep each small."""
    if isinstance(records, Batch):
        yield records
        return
    if (batch := _uniform_batch(records, settings, labelled)) is not None:
        yield batch
        return
    flats, rejected = flatten_all(records)
    spans = [(0, len(flats))]
    while spans:
        start, stop = spans.pop()
        part = flats[start:stop]
        names: set[str] = set().union(*part)
        cells = len(names) * len(part)
        if len(part) > 1 and (cells > MAX_CELLS or (len(names) > 256 and cells > 16 * sum(map(len, part)))):
            middle = (start + stop) // 2
            spans += [(middle, stop), (start, middle)]
        else:
            refused = {row - start: rejected[row] for row in range(start, stop) if row in rejected} if rejected else {}
            yield _batch_of_flats(part, names, refused, settings, labelled)


def batch_of_arrays(columns: Mapping[str, Values], settings: ModelSettings) -> Batch:
    """A batch from a table's columns, with no dict made per row."""
    flat = flatten(columns)
    sizes = set(map(len, flat.values()))
    if len(sizes) > 1:
        raise StreamwoodError(f"The columns differ in length ({min(sizes)} to {max(sizes)}). Give equal ones.")
    return _batch_of_columns(flat, max(sizes, default=0), settings, labelled=True)


def _uniform_batch(records: Sequence[object], settings: ModelSettings, labelled: bool) -> Batch | None:
    def wants_floats(name: str) -> bool:
        return (
            name not in (settings.target, settings.id_field) and _treatment(name, *_globs(settings))[1] != "categorical"
        )

    columns = uniform_columns(records, wants_floats)
    return None if columns is None else _batch_of_columns(columns, len(records), settings, labelled)


def _batch_of_columns(columns: Mapping[str, Values], size: int, settings: ModelSettings, labelled: bool) -> Batch:
    return _assemble(size, columns, columns.get, lambda _: np.ones(size, np.bool_), {}, settings, labelled)


def _batch_of_flats(
    flats: Sequence[Flat], names: set[str], rejected: dict[int, RecordError], settings: ModelSettings, labelled: bool
) -> Batch:
    def column(name: str) -> Values | None:
        return list(map(dict.get, flats, repeat(name))) if name in names else None

    def mentions(name: str) -> NDArray[np.bool_]:
        return np.fromiter(map(dict.__contains__, flats, repeat(name)), np.bool_, len(flats))

    return _assemble(len(flats), names, column, mentions, rejected, settings, labelled)


def _assemble(
    size: int,
    names: Iterable[str],
    column: Callable[[str], Values | None],
    mentions: Callable[[str], NDArray[np.bool_]],
    rejected: dict[int, RecordError],
    settings: ModelSettings,
    labelled: bool,
) -> Batch:
    reserved = (settings.target, settings.id_field, settings.weight_field)
    columns, fields = Columns(), []
    for name in sorted(names):
        wanted, kind = _treatment(name, *_globs(settings))
        if wanted and name not in reserved and (values := column(name)) is not None:
            fields.append(name)
            columns.read(name, values, kind, settings.missing)
    features = sorted(columns.numbers)
    matrix = np.array([columns.numbers[feature] for feature in features]).reshape(len(features), size).T.copy()
    labels = None
    if labelled:
        targets = column(settings.target)
        weights = None if settings.weight_field is None else column(settings.weight_field)
        labels = read_labels([None] * size if targets is None else targets, weights, settings, rejected)
    ids = column(settings.id_field)
    return Batch(
        size, rejected, features, matrix, columns.category_names, columns.arrays, mentions, fields, ids, labels
    )


def _globs(settings: ModelSettings) -> tuple[Globs, Globs, Globs, Globs]:
    return settings.features, settings.ignore, settings.numeric, settings.categorical


@lru_cache(maxsize=8192)
def _treatment(name: str, features: Globs, ignore: Globs, numeric: Globs, categorical: Globs) -> tuple[bool, Kind]:
    """Whether a field is learned from, and as what."""

    def matches(globs: Globs) -> bool:
        # A name such as "size[cm]" matches itself, and an object's name matches the fields inside it.
        return any(name == glob or fnmatchcase(name, glob) or fnmatchcase(name, glob + ".*") for glob in globs)

    kind: Kind = "categorical" if matches(categorical) else "numeric" if matches(numeric) else None
    return (not features or matches(features)) and not matches(ignore), kind
