"""Records that arrive as columns: a data frame, or a stretch of a CSV file. They never have to become dicts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np

from streamwood.errors import RecordError, StreamwoodError
from streamwood.records.columns import Columns, Values
from streamwood.records.flatten import flatten
from streamwood.records.limits import MAX_FIELDS


class ColumnarRecords(Sequence[dict[str, Any]]):
    def __init__(self, columns: Mapping[str, Values]) -> None:
        sizes = set(map(len, columns.values()))
        if len(sizes) > 1:
            raise StreamwoodError(f"The columns differ in length ({min(sizes)} to {max(sizes)}). Give equal ones.")
        self._columns, self._size = columns, max(sizes, default=0)

    def as_columns(self) -> Columns:
        """The names obey the limits of a record's. Objects inside the cells of a frame are opened."""
        values: dict[str, Values] = {}
        for name, column in flatten(self._columns).items():
            for inner, own in (_opened(name, column) if _holds_objects(column) else {name: column}).items():
                if values.setdefault(inner, own) is not own:
                    raise RecordError("duplicate_field", f"Two columns flatten to the name {inner!r}. Rename one.")
        return Columns(self._size, values)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[dict[str, Any]]:
        names = list(self._columns)
        return (dict(zip(names, row, strict=False)) for row in zip(*self._columns.values(), strict=True))

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...

    @overload
    def __getitem__(self, index: slice) -> "ColumnarRecords": ...

    def __getitem__(self, index: int | slice) -> "dict[str, Any] | ColumnarRecords":
        picked = {name: column[index] for name, column in self._columns.items()}
        return ColumnarRecords(picked) if isinstance(index, slice) else picked


def _holds_objects(column: Values) -> bool:
    return isinstance(column, np.ndarray) and column.dtype == object and dict in set(map(type, column))


def _opened(name: str, column: Values) -> dict[str, Values]:
    flats = [{} if cell is None else flatten({name: cell}) for cell in column]
    names = dict.fromkeys(inner for flat in flats for inner in flat)
    if len(names) > MAX_FIELDS:
        raise RecordError("too_many_fields", f"The objects in {name!r} have over {MAX_FIELDS} fields. Leave it out.")
    return {inner: [flat.get(inner) for flat in flats] for inner in names}
