"""Records as a matrix. Reading has no state, so a record means the same whichever batch it comes in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import RecordError, StreamwoodError
from streamwood.records.columns import Columns, Feature, Values
from streamwood.records.flatten import Flat, flatten, flatten_all
from streamwood.records.labels import Labels, read_labels
from streamwood.records.selection import Selection, treatment
from streamwood.records.uniform import uniform_columns
from streamwood.settings import ModelSettings

__all__ = ["MAX_CELLS", "Batch", "Feature", "Records", "batch_of_arrays", "batches_of", "read_batch"]

MAX_CELLS = 1 << 20  # of a matrix made on the way, so that wide or scattered records cannot exhaust memory

Mentions = Callable[[str], NDArray[np.bool_]]  # the rows that name a field, even as null


@dataclass(frozen=True)
class Batch:
    size: int
    rejected: dict[int, RecordError]
    features: list[Feature]  # sorted
    matrix: NDArray[np.float64]  # [size, features]; NaN where missing; categories are hashes
    category_names: dict[Feature, dict[float, str]]
    arrays: dict[str, NDArray[np.bool_]]  # by field: the rows where it holds an array
    mentions: Mentions
    fields: list[str]  # those that the settings let in
    ids: Values | None
    labels: Labels | None  # read for labelled records only

    def take(self, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """Ascending rows of the matrix; a view, if there is no gap between them."""
        gapless = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        return self.matrix[rows[0] : rows[-1] + 1] if gapless else self.matrix[rows]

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
    size = max(sizes, default=0)
    return _assemble(size, {}, flat, _all_rows(size), {}, settings, labelled=True)


def _uniform_batch(records: Sequence[object], settings: ModelSettings, labelled: bool) -> Batch | None:
    if (columns := uniform_columns(records, Selection.of(settings), settings.missing)) is None:
        return None
    return _assemble(len(records), *columns, _all_rows(len(records)), {}, settings, labelled)


def _all_rows(size: int) -> Mentions:
    return lambda _: np.ones(size, np.bool_)


def _batch_of_flats(
    flats: Sequence[Flat], names: set[str], rejected: dict[int, RecordError], settings: ModelSettings, labelled: bool
) -> Batch:
    def mentions(name: str) -> NDArray[np.bool_]:
        return np.fromiter(map(dict.__contains__, flats, repeat(name)), np.bool_, len(flats))

    selection = Selection.of(settings)
    needed = (name for name in names if name in selection.reserved or treatment(name, selection))
    unread = {name: list(map(dict.get, flats, repeat(name))) for name in needed}
    return _assemble(len(flats), {}, unread, mentions, rejected, settings, labelled)


def _assemble(
    size: int,
    numbers: Mapping[str, NDArray[np.float64]],
    unread: Mapping[str, Values],
    mentions: Mentions,
    rejected: dict[int, RecordError],
    settings: ModelSettings,
    labelled: bool,
) -> Batch:
    """From the fields that are numeric features already, and the rest."""
    columns = Columns({Feature(name, False, name): column for name, column in numbers.items()})
    fields, selection = list(numbers), Selection.of(settings)
    for name, values in unread.items():
        if kind := treatment(name, selection):
            fields.append(name)
            columns.read(name, values, kind, settings.missing)
    features = sorted(columns.numbers)
    matrix = np.array([columns.numbers[feature] for feature in features]).reshape(len(features), size).T.copy()
    labels = None
    if labelled:
        weights = None if settings.weight_field is None else unread.get(settings.weight_field)
        labels = read_labels(unread.get(settings.target, [None] * size), weights, settings, rejected)
    ids = unread.get(settings.id_field)
    return Batch(
        size, rejected, features, matrix, columns.category_names, columns.arrays, mentions, fields, ids, labels
    )
