"""A data file, or a folder of parts, as batches of records, in constant memory. First bytes tell the format."""

import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from io import BufferedIOBase, TextIOWrapper
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from streamwood.envelopes.opening import Opener, Passed
from streamwood.errors import RecordError
from streamwood.records.flatten import not_an_object
from streamwood.records.notation import Notation
from streamwood.records.rules import newest_rules
from streamwood.records.values_3 import INDEX_NAMES
from streamwood_worker.extras import require_extra
from streamwood_worker.files.capitals import nested_respellings, note_of, respelt
from streamwood_worker.files.delimited import Cells, as_records, read_cells
from streamwood_worker.files.dialect import MAX_LINE_LENGTH, Dialect, FileError, Record
from streamwood_worker.files.folders import PartFile, Piece, in_full_batches, parts_of
from streamwood_worker.files.jsonlines import Objects, read_json_lines
from streamwood_worker.files.nested import Texts
from streamwood_worker.files.others import refuse_other_bytes
from streamwood_worker.files.progress import progress_bar
from streamwood_worker.terminal import tell

if TYPE_CHECKING:
    from streamwood.ensemble import Ensemble

GZIP, PARQUET, AVRO = b"\x1f\x8b", b"PAR1\x15", b"Obj\x01"
STARTS_AS_JSON = re.compile(r"""\s*(\{\s*(["'}]|$)|\[\s*(\{|$)|null\s*$)""")


class DataSource:
    """Reads the first batch at once, so that a file can be looked at, or refused, before any work starts."""

    def __init__(
        self,
        path: Path,
        dialect: Dialect,
        id_field: str = "id",
        entities: Sequence[str] = (),
        opener: Opener | None = None,
        tombstones: bool = False,
    ) -> None:
        """`opener` takes off the rows' envelopes. With `tombstones` and none, a line that is null gives None."""
        self.path = path
        self.notations: dict[str, Notation] = {}  # how its fields are written, for a model to remember
        self.passed: Counter[str] = Counter()  # the envelopes that held no record, by the reason
        self.is_delimited = False
        self.partition_fields: list[str] = []  # a folder's rows come sorted by these
        self.record_rules = dialect.record_rules or newest_rules()
        self._dialect, self._id_fields = dialect, (id_field, *entities)
        self._opener, self._tombstones = opener, tombstones or opener is not None
        self._share_read: float | None = None  # unknown for a pipe
        self._share_of_part: float | None = None
        self._at = path  # the file that an error is about
        self._told: set[str] = set()
        self._rest = self._read()
        self.head = next(self._rest, [])
        if not self.head:
            raise FileError(f"{path} has no rows of data.{self._passed_over()}")

    def batches(self, *, progress: bool = True) -> Iterator[Sequence[Record]]:
        """Every record, in order, the head included. A source is read once, as a pipe has to be."""
        with progress_bar(self._share_read is not None, progress) as show:
            rows = 0
            for records in chain([self.head], self._rest):
                yield records
                show(rows := rows + len(records), self._share_read)
        if self.passed:
            tell(self._passed_over().strip())

    def tell_model(self, forest: "Ensemble") -> None:
        """How the fields are written. It reads them so from now on, wherever they come from."""
        if not self._dialect.first_rules:
            forest.state.notations.take_in(self.notations, overriding=True)

    def _passed_over(self) -> str:
        counts = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in sorted(self.passed.items()))
        return f" Changes in {self.path} that were passed over: {counts}." if counts else ""

    def _read(self) -> Iterator[Sequence[Record]]:
        try:
            pieces = self._pieces()
            if (first := next(pieces, None)) is None:
                return
            if isinstance(first, Cells):
                self.is_delimited = True
                cells = _all_of_kind(Cells, chain([first], pieces))
                rows = as_records(cells, self._dialect, self._id_fields, self.notations)
                yield from filter(None, self._opened(rows, self._opener)) if self._opener else rows  # if flattened
            else:
                batches = in_full_batches(_all_of_kind(Objects, chain([first], pieces)))
                yield from self._nested([record for each in batch for record in each.records] for batch in batches)
        except FileError as error:
            raise FileError(f"In {self._at}, {error}") from None
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise FileError(f"{self._at} is a gzip file that is damaged or cut short. Copy it again.") from None
        except OSError as error:
            raise FileError(f"Cannot read {self._at}: {error.strerror}.") from None
        except UnicodeError:
            raise FileError(
                f"{self._at} is not {self._dialect.encoding or 'UTF-8'} text. Name its encoding with --encoding: "
                "files from Windows are often cp1252 or utf-16."
            ) from None

    def _pieces(self) -> Iterator[Cells | Objects]:
        parts = parts_of(self.path)
        if self.path.is_dir():
            self.partition_fields = list(dict.fromkeys(name for part in parts for name in part.partition))
            tell(f"Reading {len(parts):,} part(s) of {self.path}, from {parts[0].path.relative_to(self.path)} on.")
        done, total = 0, sum(part.size for part in parts)
        for part in parts:
            self._at = part.path
            for piece in self._read_part(part):
                share = self._share_of_part
                self._share_read = None if share is None else (done + share * part.size) / total if total else share
                self._at = self.path  # a batch may hold the rows of several parts
                yield piece
                self._at = part.path
            done += part.size
        self._at = self.path

    def _read_part(self, part: PartFile) -> Iterator[Cells | Objects]:
        with ExitStack() as stack:
            raw = stack.enter_context(part.path.open("rb"))
            content = stack.enter_context(gzip.GzipFile(fileobj=raw)) if raw.peek(2).startswith(GZIP) else raw
            start = content.peek(16)
            if start.startswith(PARQUET):
                from streamwood_worker.files.parquet import read_parquet  # DuckDB is slow to load

                in_place = content is raw and part.path.is_file()
                rows = read_parquet(part.path if in_place else content, self._report, self._found_index)
                yield from read_json_lines(rows, part.partition)
                return
            if start.startswith(AVRO):
                yield from read_json_lines(_avro_as_json(content), part.partition)
                return
            refuse_other_bytes(start)
            text = stack.enter_context(TextIOWrapper(content, self._dialect.encoding or "utf-8", newline=""))
            for piece in self._read_text(_bounded_lines(text), part):
                self._report(raw.tell() / part.size if part.size else None)
                yield piece

    def _read_text(self, lines: Iterator[str], part: PartFile) -> Iterator[Cells | Objects]:
        opening = [next(lines, "").removeprefix("\ufeff") or "\n"]
        while opening[-1].isspace() and (line := next(lines, None)):
            opening.append(line)
        if "\0" in opening[0]:  # UTF-16 without a byte-order mark passes for UTF-8
            raise UnicodeError
        if STARTS_AS_JSON.match(opening[-1]):
            return read_json_lines(chain(opening, lines), part.partition, self._tombstones)
        return read_cells(chain(opening, lines), self._dialect, part.partition, self._tell_once)

    def _nested(self, batches: Iterator[list[Any]]) -> Iterator[Sequence[Record]]:
        texts = names = None
        for records in filter(None, self._opened(batches, self._opener) if self._opener else batches):
            if names is None and (names := nested_respellings(self._objects(records), self._dialect.expected_names)):
                tell(note_of(names))
            if names:
                records[:] = [record and respelt(record, names) for record in records]
            if not self._dialect.first_rules:
                objects = self._objects(records)
                texts = texts or Texts(objects, self._dialect, self._id_fields)
                self.notations |= texts.notations
                texts.convert(objects)
            yield records

    def _objects(self, records: list[Any]) -> list[Record]:
        return [record for record in records if record] if self._tombstones else records

    def _found_index(self, name: str) -> None:
        if name not in self._dialect.expected_names and name not in INDEX_NAMES:
            self._tell_once(
                f"Warning: {name!r} was the index of the pandas frame that was saved, and is read as a field. "
                "If it only numbers the rows, list it in ignore."
            )

    def _tell_once(self, note: str) -> None:
        """The parts of a folder would each say the same."""
        if note not in self._told:
            self._told.add(note)
            tell(note)

    def _opened(self, batches: Iterator[Sequence[Any]], opener: Opener) -> Iterator[list[Any]]:
        number = 0
        for records in batches:
            rows = []
            for row in map(opener.open, records):
                number += 1
                if isinstance(row, Passed):
                    self.passed[row.value] += 1
                elif isinstance(row, dict):
                    rows.append(row)
                else:
                    raise FileError(f"row {number:,} cannot be read. {not_an_object(row)}")
            yield rows

    def _report(self, share: float | None) -> None:
        self._share_of_part = share


def _all_of_kind(kind: type[Piece], pieces: Iterator[Cells | Objects]) -> Iterator[Piece]:
    for piece in pieces:
        if not isinstance(piece, kind):
            raise FileError("some parts are CSV and some are not. Give a folder whose parts have one format.")
        yield piece


def _avro_as_json(content: BufferedIOBase) -> Iterator[str]:
    require_extra("registry", "this is an Avro file, and reading it")
    from streamwood_worker.registry.avro import file_as_json

    try:
        yield from file_as_json(content)
    except RecordError as error:
        raise FileError(f"this Avro file cannot be read. {error}") from None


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
