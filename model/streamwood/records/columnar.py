"""Records that arrive as columns: a data frame, or a stretch of a CSV file. They never have to become dicts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

from streamwood.errors import StreamwoodError
from streamwood.records.columns import Columns, Values
from streamwood.records.flatten import flatten


class ColumnarRecords(Sequence[dict[str, Any]]):
    def __init__(self, columns: Mapping[str, Values]) -> None:
        sizes = set(map(len, columns.values()))
        if len(sizes) > 1:
            raise StreamwoodError(f"The columns differ in length ({min(sizes)} to {max(sizes)}). Give equal ones.")
        self._columns, self._size = columns, max(sizes, default=0)

    def as_columns(self) -> Columns:
        """The names obey the limits of a record's. An object inside a cell is not opened."""
        return Columns(self._size, flatten(self._columns))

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
