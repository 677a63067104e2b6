"""The file of `--features-out`. Its columns are known only at the end, so its rows are put by until then."""

import csv
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble import Ensemble
from streamwood.events.served import as_texts
from streamwood.events.sorting import ExternalSort
from streamwood.settings import ModelSettings
from streamwood_worker.evaluation.ledger import Predicted
from streamwood_worker.evaluation.predictions_csv import csv_writer, inert, iso_times
from streamwood_worker.files.dialect import MAX_LINE_LENGTH, FileError
from streamwood_worker.files.outputs import writing

_ROW_GROUP = 16_384  # rows that DuckDB holds before it writes them
_ROWS_AT_ONCE = 1024  # as text
_ID, _OUTCOME = 0, 1  # among a row's objects


class _Row(NamedTuple):
    time: str
    numbers: bytes  # floats, in the order of `_numeric`. Those that were first served later are left off
    objects: tuple[Any, ...]  # the id, the outcome, and the same for `_textual`


class FeaturesFile:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".parquet", ".csv"):
            raise FileError(f"Cannot tell the format of {path}. End the name of --features-out in .parquet or .csv.")
        self._path, self._rows = path, ExternalSort[_Row]()
        self._numeric: dict[str, int] = {}
        self._textual: dict[str, int] = {}  # a field may be in both
        self._names: dict[str, None] = {}
        self._types: dict[int, set[str]] = defaultdict(set)  # of the id and the outcome

    def keeping(self, steps: Iterable[Predicted], forest: Ensemble) -> Iterator[Predicted]:
        for step in steps:
            self._add(step, forest)
            yield step

    def _add(self, step: Predicted, forest: Ensemble) -> None:
        size, features = len(step.file_rows), step.features
        self._names |= dict.fromkeys(features)
        for name, values in features.items():
            places = self._textual if values.dtype == object else self._numeric
            places.setdefault(name, len(places))
        numbers = np.full((size, len(self._numeric)), np.nan)
        objects = np.full((size, 2 + len(self._textual)), None)
        for name, values in features.items():
            if values.dtype == object:
                objects[:, 2 + self._textual[name]] = values
            else:
                numbers[:, self._numeric[name]] = values
        if step.ids is not None:
            objects[:, _ID] = [str(each) if isinstance(each, list | dict) else each for each in step.ids]
        labels, truths = list(map(forest.label, step.outcomes.predictions.classes)), step.outcomes.truth.tolist()
        objects[step.outcomes.rows, _OUTCOME] = np.array([labels[int(t)] if labels else t for t in truths], object)
        for place in (_ID, _OUTCOME):
            self._types[place].update(_sql_type(value) for value in objects[:, place] if value is not None)
        assert step.times is not None
        rows = map(_Row, iso_times(step.times), map(np.ndarray.tobytes, numbers), map(tuple, objects.tolist()))
        self._rows.add(step.file_rows, list(rows))

    def write(self, settings: ModelSettings) -> None:
        """In the order of the events' file."""
        header = [settings.id_field, str(settings.time_field), *self._names, settings.target]
        if self._path.suffix.lower() == ".csv":
            with csv_writer(self._path) as writer:
                writer.writerow(map(inert, header))
                writer.writerows(self._lines(for_spreadsheets=True))
            return
        of_id, of_outcome = (_common_type(self._types[place]) for place in (_ID, _OUTCOME))
        types = [of_id, "TIMESTAMPTZ", *("VARCHAR" if name in self._textual else "DOUBLE" for name in self._names)]
        with writing(self._path), tempfile.TemporaryDirectory() as folder:
            with (text := Path(folder, "rows.csv")).open("w", encoding="utf-8", errors="replace", newline="") as file:
                csv.writer(file).writerows(self._lines(for_spreadsheets=False))
            _as_parquet(text, header, [*types, of_outcome], self._path)

    def _lines(self, for_spreadsheets: bool) -> Iterator[Sequence[str]]:
        def cell(value: object) -> str:
            text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
            return str(inert(text)) if for_spreadsheets else text

        for batch in self._rows:
            for start in range(0, len(batch.rows), _ROWS_AT_ONCE):
                rows = batch.rows[start : start + _ROWS_AT_ONCE]
                numbers = np.full((len(rows), len(self._numeric)), np.nan)
                objects = np.full((len(rows), 2 + len(self._textual)), "", object)
                for place, row in enumerate(rows):
                    numbers[place, : len(row.numbers) // 8] = np.frombuffer(row.numbers)
                    objects[place, : len(row.objects)] = list(map(cell, row.objects))
                columns = (self._cells(name, numbers, objects) for name in self._names)
                times = [row.time for row in rows]
                yield from zip(objects[:, _ID], times, *columns, objects[:, _OUTCOME], strict=True)

    def _cells(self, name: str, numbers: NDArray[np.float64], objects: NDArray[np.object_]) -> list[str]:
        if name not in self._textual:
            # JSON's encoder spells a float exactly, and many times faster than `repr` does.
            figures = msgspec.json.encode(numbers[:, self._numeric[name]].tolist())[1:-1].decode()
            return figures.replace("null", "").split(",")
        texts: list[str] = objects[:, 2 + self._textual[name]].tolist()
        if name not in self._numeric:
            return texts
        others = as_texts(numbers[:, self._numeric[name]])
        return [text or other or "" for text, other in zip(texts, others, strict=True)]


def _sql_type(value: object) -> str:
    if isinstance(value, int):
        return "BOOLEAN" if isinstance(value, bool) else "BIGINT" if value.bit_length() < 64 else "VARCHAR"
    return "DOUBLE" if isinstance(value, float) else "VARCHAR"


def _common_type(types: set[str]) -> str:
    return min(types) if len(types) == 1 else "VARCHAR"


def _as_parquet(text: Path, names: Sequence[str], types: Sequence[str], path: Path) -> None:
    import duckdb  # slow to load

    from streamwood_worker.files.parquet import SETTINGS

    columns = {f"c{place}": kind for place, kind in enumerate(types)}
    quoted = (name.replace('"', '""').replace("\0", "") or "column" for name in names)
    renamed = ", ".join(f'{column} AS "{name}"' for column, name in zip(columns, quoted, strict=True))
    dialect = r"""auto_detect = false, header = false, delim = ',', quote = '"', escape = '"', new_line = '\r\n'"""
    rows = f"read_csv($text, columns = $columns, {dialect}, max_line_size = {4 * MAX_LINE_LENGTH})"
    try:
        with duckdb.connect(config=SETTINGS) as database:
            database.execute("SET enable_progress_bar = false")
            database.execute(
                f"COPY (SELECT {renamed} FROM {rows}) TO $path (FORMAT parquet, ROW_GROUP_SIZE {_ROW_GROUP})",
                {"text": str(text), "columns": columns, "path": str(path.absolute())},
            )
    except duckdb.Error as error:
        raise FileError(f"Cannot write {path}: {str(error).splitlines()[0]}") from None
