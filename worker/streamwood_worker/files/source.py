"""A data file as batches of records, in constant memory. Its first bytes tell its format; its name is not asked."""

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
from streamwood_worker.extras import require_extra
from streamwood_worker.files.delimited import read_delimited
from streamwood_worker.files.dialect import MAX_LINE_LENGTH, Dialect, FileError, Record
from streamwood_worker.files.jsonlines import read_json_lines
from streamwood_worker.files.nested import Texts
from streamwood_worker.files.others import refuse_other_bytes
from streamwood_worker.files.progress import progress_bar
from streamwood_worker.terminal import tell

if TYPE_CHECKING:
    from streamwood.ensemble import Ensemble

GZIP, PARQUET, AVRO = b"\x1f\x8b", b"PAR1\x15", b"Obj\x01"
STARTS_AS_JSON = re.compile(r"""\s*(\{\s*(["'}]|$)|\[\s*(\{|$)|null\s*$)""")


class Source:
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
        self.record_rules = 1 if dialect.first_rules else newest_rules()
        self._dialect, self._id_fields = dialect, (id_field, *entities)
        self._opener, self._tombstones = opener, tombstones or opener is not None
        self._share_read: float | None = None  # unknown for a pipe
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
            forest.contents.notations.take_in(self.notations, overriding=True)

    def _passed_over(self) -> str:
        counts = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in sorted(self.passed.items()))
        return f" Changes in {self.path} that were passed over: {counts}." if counts else ""

    def _read(self) -> Iterator[Sequence[Record]]:
        try:
            with ExitStack() as stack:
                raw = stack.enter_context(self.path.open("rb"))
                content = stack.enter_context(gzip.GzipFile(fileobj=raw)) if raw.peek(2).startswith(GZIP) else raw
                start = content.peek(16)
                if start.startswith(PARQUET):
                    from streamwood_worker.files.parquet import read_parquet  # DuckDB is slow to load

                    in_place = content is raw and self.path.is_file()
                    yield from self._nested(read_parquet(self.path if in_place else content, self._report))
                    return
                if start.startswith(AVRO):
                    yield from self._nested(read_json_lines(_avro_as_json(content)))
                    return
                refuse_other_bytes(start)
                size = self.path.stat().st_size if raw.seekable() else 0
                text = stack.enter_context(TextIOWrapper(content, self._dialect.encoding or "utf-8", newline=""))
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
            return self._nested(read_json_lines(chain(opening, lines), self._tombstones))
        self.is_delimited = True
        return read_delimited(chain(opening, lines), self._dialect, self._id_fields, self.notations)

    def _nested(self, batches: Iterator[list[Any]]) -> Iterator[Sequence[Record]]:
        texts = None
        for records in filter(None, self._opened(batches, self._opener) if self._opener else batches):
            if not self._dialect.first_rules:
                objects = [record for record in records if record] if self._tombstones else records
                texts = texts or Texts(objects, self._dialect, self._id_fields)
                self.notations |= texts.notations
                texts.convert(objects)
            yield records

    def _opened(self, batches: Iterator[list[Any]], opener: Opener) -> Iterator[list[Any]]:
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
        self._share_read = share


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
