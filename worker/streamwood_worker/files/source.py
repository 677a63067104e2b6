"""A data file as batches of records, in constant memory. Its first bytes tell its format; its name is not asked."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from streamwood_worker.files.delimited import read_delimited
from streamwood_worker.files.dialect import MAX_LINE_LENGTH, Dialect, FileError, Record
from streamwood_worker.files.jsonlines import read_json_lines

GZIP, PARQUET = b"\x1f\x8b", b"PAR1\x15"
UNREADABLE = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save it as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
}
STARTS_AS_JSON = re.compile(r"""\s*(\{\s*(["'}]|$)|\[\s*(\{|$))""")


class Source:
    """Reads the first batch at once, so that a file can be looked at, or refused, before any work starts."""

    def __init__(self, path: Path, dialect: Dialect, id_field: str = "id", entities: Sequence[str] = ()) -> None:
        self.path = path
        self._dialect, self._id_fields = dialect, (id_field, *entities)
        self._share_read: float | None = None  # unknown for a pipe
        self._rest = self._read()
        self.head = next(self._rest, [])
        if not self.head:
            raise FileError(f"{path} has no rows of data.")

    def batches(self, *, progress: bool = True) -> Iterator[Sequence[Record]]:
        """Every record, in order, the head included. A source is read once, as a pipe has to be."""
        console = Console(stderr=True)
        columns = (TextColumn("{task.fields[rows]:,} rows"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
        shown = progress and console.is_terminal
        with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not shown) as bar:
            task, rows = bar.add_task("", total=None if self._share_read is None else 1, rows=0), 0
            for records in chain([self.head], self._rest):
                yield records
                rows += len(records)
                bar.update(task, completed=self._share_read, rows=rows)

    def _read(self) -> Iterator[Sequence[Record]]:
        try:
            with ExitStack() as stack:
                raw = stack.enter_context(self.path.open("rb"))
                content = stack.enter_context(gzip.GzipFile(fileobj=raw)) if raw.peek(2).startswith(GZIP) else raw
                start = content.peek(8)
                if start.startswith(PARQUET):
                    from streamwood_worker.files.parquet import read_parquet  # DuckDB is slow to load

                    in_place = content is raw and self.path.is_file()
                    yield from read_parquet(self.path if in_place else content, self._report)
                    return
                for magic, remedy in UNREADABLE.items():
                    if start.startswith(magic):
                        raise FileError(f"this is {remedy}.")
                size = self.path.stat().st_size if raw.seekable() else 0
                text = stack.enter_context(io.TextIOWrapper(content, self._dialect.encoding or "utf-8", newline=""))
                for records in self._read_text(_bounded_lines(text)):
                    self._report(raw.tell() / size if size else None)
                    yield records
        except FileError as error:
            raise FileError(f"In {self.path}, {error}") from None
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise FileError(f"{self.path} is a gzip file that is damaged or cut short. Copy it again.") from None
        except OSError as error:
            raise FileError(f"Cannot read {self.path}: {error.strerror}.") from None
        except UnicodeError:
            raise FileError(
                f"{self.path} is not {self._dialect.encoding or 'UTF-8'} text. Name its encoding with --encoding: "
                "files from Windows are often cp1252 or utf-16."
            ) from None

    def _read_text(self, lines: Iterator[str]) -> Iterator[Sequence[Record]]:
        opening = [next(lines, "").removeprefix("\ufeff") or "\n"]
        while opening[-1].isspace() and (line := next(lines, None)):
            opening.append(line)
        if "\0" in opening[0]:  # UTF-16 without a byte-order mark passes for UTF-8
            raise UnicodeError
        if STARTS_AS_JSON.match(opening[-1]):
            return read_json_lines(chain(opening, lines))
        return read_delimited(chain(opening, lines), self._dialect, self._id_fields)

    def _report(self, share: float | None) -> None:
        self._share_read = share


def _bounded_lines(text: IO[str]) -> Iterator[str]:
    number = 0
    while line := text.readline(MAX_LINE_LENGTH):
        number += 1
        if len(line) == MAX_LINE_LENGTH:
            raise FileError(
                f"line {number} is longer than {MAX_LINE_LENGTH:,} characters. Put each record on a line of its own; "
                "for a JSON array, jq -c '.[]' does that."
            )
        yield line
