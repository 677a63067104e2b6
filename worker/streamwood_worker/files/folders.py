"""A folder of parts, as Spark, Hive, Arrow and DuckDB write one: its files in order, and what their paths say."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar
from urllib.parse import unquote

from streamwood_worker.files.dialect import BATCH_BYTES, BATCH_ROWS, FileError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# Their folders keep the files of replaced and deleted rows too. Only their logs tell which count.
_TABLE_FORMATS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


class PartFile(NamedTuple):
    path: Path
    size: int  # bytes; 0 for a pipe
    partition: dict[str, str]  # from folders such as day=2026-01-31, as the cells of a CSV file would hold them


class _Sized(Protocol):
    @property
    def rows(self) -> int: ...

    @property
    def size(self) -> int: ...


Piece = TypeVar("Piece", bound=_Sized)


def in_full_batches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Small parts go together, since the first batch has to show the task and how the fields are written."""
    held: list[Piece] = []
    rows = size = 0
    for piece in pieces:
        held.append(piece)
        rows, size = rows + piece.rows, size + piece.size
        if rows >= BATCH_ROWS or size > BATCH_BYTES:
            yield held
            held, rows, size = [], 0, 0
    if held:
        yield held


def parts_of(path: Path) -> list[PartFile]:
    """A file is its own only part."""
    if not path.is_dir():
        return [PartFile(path, path.stat().st_size if path.is_file() else 0, {})]
    for mark, name in _TABLE_FORMATS.items():
        if any(path.glob(mark)):
            raise FileError(f"this is {name} table, whose files hold old rows too. Export it as plain Parquet.")
    if (path / "_temporary").is_dir() and any(each.is_file() for each in (path / "_temporary").rglob("*")):
        raise FileError(
            "_temporary holds files, so the job that writes this folder has not finished. Run it to its end."
        )
    parts = list(_parts_below(path, {}))
    if not parts:
        raise FileError("there is no file of data. Name a file, or a folder of parts.")
    ((usual, _),) = Counter(_ending(part.path) for part in parts).most_common(1)
    if odd := next((part for part in parts if _ending(part.path) != usual), None):
        like = next(part for part in parts if _ending(part.path) == usual)
        raise FileError(
            f"{odd.path.relative_to(path)} is not the same kind of file as {like.path.relative_to(path)}. A folder is "
            "read as the parts of one table. Name one file, or move the others away, or start their names with _."
        )
    return parts


def _parts_below(folder: Path, partition: dict[str, str]) -> Iterator[PartFile]:
    for path in sorted(folder.iterdir(), key=_in_natural_order):
        name, is_partition, value = path.name.partition("=")
        if is_partition and path.is_dir():
            yield from _parts_below(path, partition | {unquote(name): "" if value == _NO_VALUE else unquote(value)})
        elif path.name.startswith(("_", ".")) or path.suffix == ".crc":  # Hadoop's rule for what is no data
            continue
        elif path.is_dir():
            yield from _parts_below(path, partition)
        elif size := path.stat().st_size:
            yield PartFile(path, size, partition)


def _in_natural_order(path: Path) -> tuple[list[str | int], str]:
    """part-2 comes before part-10."""
    pieces = re.split(r"([0-9]+)", unquote(path.name))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], path.name


def _ending(path: Path) -> str:
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    return ending if ending[1:].isalpha() else ""
