"""What Python callers pass as data: dicts, arrays or data frames. No data frame library is imported to read them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from streamwood.errors import StreamwoodError
from streamwood.records.columnar import ColumnarRecords
from streamwood.settings import ModelSettings


class Frame(Protocol):
    """A data frame, such as pandas' or Polars'."""

    @property
    def columns(self) -> Iterable[Any]: ...

    def __getitem__(self, name: Any, /) -> Any: ...


Data = Iterable[Mapping[str, Any]] | NDArray[Any] | Frame
Targets = Iterable[Any]


def labelled(data: Data, y: Targets | None, settings: ModelSettings) -> Sequence[object]:
    """The rows with their targets: `y` if given, else each row's own target field."""
    rows, target = _rows_or_columns(data), settings.target
    if isinstance(rows, list):
        if y is not None:
            pairs = zip(rows, _targets(y, len(rows)).tolist(), strict=True)
            rows = [{**row, target: label} if isinstance(row, Mapping) else row for row, label in pairs]
        return rows
    if y is not None:
        rows[target] = _targets(y, len(next(iter(rows.values()))))
    if target not in rows:
        raise StreamwoodError(f"The data has no column {target!r}. Add it, or pass the targets as y.")
    return ColumnarRecords(rows)


def requests(data: Data) -> Sequence[object]:
    rows = _rows_or_columns(data)
    return rows if isinstance(rows, list) else ColumnarRecords(rows)


def columns_of(data: Frame | NDArray[Any]) -> dict[str, NDArray[Any]]:
    """An array's columns are named as those of a file with no header are."""
    if not isinstance(data, np.ndarray):
        names = list(data.columns)
        if len(set(map(str, names))) < len(names):
            raise StreamwoodError("Two of the data frame's columns have the same name. Rename or drop one.")
        columns = {str(name): _array(data[name]) for name in names}
    elif data.dtype.names and data.ndim == 1:
        columns = {name: data[name] for name in data.dtype.names}
    elif data.ndim == 2:
        columns = {f"column{number}": column for number, column in enumerate(np.asarray(data).T)}
    else:
        raise StreamwoodError(f"The array has the shape {data.shape}. Give two dimensions: rows, then fields.")
    if not columns:
        raise StreamwoodError("The data has no columns. Give at least one.")
    return columns


def _rows_or_columns(data: Any) -> list[Any] | dict[str, NDArray[Any]]:
    if isinstance(data, np.ndarray) or hasattr(data, "columns"):
        return columns_of(data)
    if isinstance(data, Mapping | str | bytes) or not isinstance(data, Iterable) or hasattr(data, "shape"):
        raise StreamwoodError(
            f"The data is a {type(data).__name__}. Give a list of dicts, a dense array or a data frame; "
            "for one record, give [record]."
        )
    rows = list(data)
    return columns_of(np.array(rows, object)) if rows and isinstance(rows[0], list | tuple | np.ndarray) else rows


def _targets(y: Targets, rows: int) -> NDArray[Any]:
    targets = _array(list(y) if isinstance(y, Iterator) else y)
    if targets.shape != (rows,):
        raise StreamwoodError(f"y has the shape {targets.shape}, and the data has {rows} rows. Give one target a row.")
    return targets


def _array(column: Any) -> NDArray[Any]:
    if hasattr(column, "to_list") and getattr(column.dtype, "is_nested", bool)():  # Polars would give a matrix
        return np.fromiter(column.to_list(), object, len(column))
    array = np.asarray(column) if hasattr(column, "__array__") else np.array(column, object)
    if array.dtype == object and hasattr(column, "isna"):  # pandas has missing values of its own
        return np.where(np.asarray(column.isna()), None, array)  # type: ignore[call-overload, no-any-return]
    return array
