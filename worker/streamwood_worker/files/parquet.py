"""Parquet, through DuckDB. It writes each row as JSON, so structs, maps, decimals and times arrive as they would."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from pathlib import Path

import duckdb

from streamwood_worker.files.dialect import FileError, Record
from streamwood_worker.files.jsonlines import read_json_lines

FETCH_ROWS = 2048
SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "threads": 1,  # more would read ahead without bound
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


def read_parquet(content: Path | BufferedIOBase, report: Callable[[float], None]) -> Iterator[list[Record]]:
    """`content` is a stream where the file is gzipped or a pipe. `report` is told the share that has been read."""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=SETTINGS) as database:
        # DuckDB has to seek, and would take a name such as data[1].parquet for a pattern.
        plain = Path(folder, "table.parquet")
        if isinstance(content, Path):
            plain.symlink_to(content.resolve())
        else:
            with plain.open("wb") as copy:
                shutil.copyfileobj(content, copy)
        try:
            yield from read_json_lines(_rows_as_json(database, str(plain), report))
        except duckdb.Error as error:
            reason = str(error).splitlines()[0].replace(str(plain), "...")
            raise FileError(f"this Parquet file is damaged or cut short ({reason}). Export it again.") from None


def _rows_as_json(database: duckdb.DuckDBPyConnection, path: str, report: Callable[[float], None]) -> Iterator[str]:
    # Parquet keeps instants without their offset; this machine's zone must not decide their hour.
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET enable_external_file_cache = false")
    ((total,),) = database.execute("SELECT count(*) FROM read_parquet(?)", [path]).fetchall()
    database.execute("SELECT to_json(struct_pack(*COLUMNS(*))) FROM read_parquet(?, hive_partitioning = false)", [path])
    done = 0
    while rows := database.fetchmany(FETCH_ROWS):
        done += len(rows)
        report(done / total)
        yield from (text for (text,) in rows)
