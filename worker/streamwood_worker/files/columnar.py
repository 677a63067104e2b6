"""Records that are kept as columns. The model reads columns, so most rows of a CSV never have to become dicts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

from streamwood_worker.files.dialect import Record


class ColumnarRecords(Sequence[Record]):
    def __init__(self, columns: Mapping[str, Sequence[Any]]) -> None:
        self.columns = columns  # at least one; all of one length

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __iter__(self) -> Iterator[Record]:
        names = list(self.columns)
        return (dict(zip(names, row, strict=False)) for row in zip(*self.columns.values(), strict=True))

    @overload
    def __getitem__(self, index: int) -> Record: ...

    @overload
    def __getitem__(self, index: slice) -> "ColumnarRecords": ...

    def __getitem__(self, index: int | slice) -> "Record | ColumnarRecords":
        picked = {name: column[index] for name, column in self.columns.items()}
        return ColumnarRecords(picked) if isinstance(index, slice) else picked
