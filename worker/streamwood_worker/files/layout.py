"""Finds the table in a delimited file, from its first lines: the separator, the header and the columns' names."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamwood_worker.files.dialect import Dialect, FileError
from streamwood_worker.terminal import listing, tell

if TYPE_CHECKING:
    from _csv import Reader

DELIMITERS = "\t;|,"  # of two that fit equally well the earlier wins: a comma may be a decimal mark
MAX_TITLE_ROWS = 30
NUMBER_OR_DATE = re.compile(r"[-+]?[.,]?\d[\d.,:/ T-]*([eE][-+]?\d+)?")
BLANK_SPELLINGS = ("", "NA", "N/A", "?", "NaN", "nan", "null", "NULL")

Row = list[str]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]  # one for each column
    unnamed: frozenset[int]  # columns with an empty header cell; left out while they hold no value
    rows_above: int  # rows before the first of data: titles, blank rows and the header
    titles: int


def split_rows(lines: Iterable[str], delimiter: str) -> "Reader":
    # Strict, or a quote that never closes would swallow the rest of the file.
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def is_blank(row: Sequence[str]) -> bool:
    return not any(map(str.strip, row))


def find_layout(lines: Sequence[str], dialect: Dialect) -> Layout | None:
    """None if the lines hold nothing."""
    delimiter = dialect.delimiter or _find_delimiter(lines)
    rows = _sample_rows(lines, delimiter)
    filled = [row for row in rows if not is_blank(row)]
    if not filled:
        return None
    width = _usual_width(filled)
    if dialect.header is False:
        return Layout(delimiter, [f"column{index}" for index in range(width)], frozenset(), 0, 0)

    header = _find_header(filled, width)
    at = rows.index(header)
    if dialect.header is None and _looks_like_data(header, rows[at + 1 :]):
        raise FileError(
            f"the first row starts with {delimiter.join(header[:4])!r}, which looks like data, not names. If there "
            "is no header, give --no-header: the columns are then column0, column1, ... If that is it, give --header."
        )
    cells = [cell.strip() for cell in header]
    names = [cell or f"column{index}" for index, cell in enumerate(cells)]
    names = _as_expected(names, dialect.expected_names)
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise FileError(f"{count} columns are called {name!r}. Give each its own name in the header.")
    unnamed = frozenset(index for index, cell in enumerate(cells) if not cell)
    return Layout(delimiter, names, unnamed, at + 1, filled.index(header))


def _as_expected(names: list[str], expected: frozenset[str]) -> list[str]:
    """Databases and spreadsheets often give a header in capitals."""
    lacking = {name.casefold(): name for name in expected.difference(names)}
    folded = Counter(map(str.casefold, names))
    taken = [
        name if name in expected or folded[name.casefold()] > 1 else lacking.get(name.casefold(), name)
        for name in names
    ]
    if changed := [f"{old!r} as {new!r}" for old, new in zip(names, taken, strict=True) if old != new]:
        tell(f"Reading the column {listing(changed, 5)}.")
    return taken


def _sample_rows(lines: Sequence[str], delimiter: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(csv.Error):  # the sample may end inside quotes; a real fault is reported when it is read
        rows.extend(split_rows(lines, delimiter))
    return rows or [lines[0].split(delimiter)]


def _usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))


def _find_delimiter(lines: Sequence[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""
    best = max(DELIMITERS, key=lambda delimiter: _fitting_lines(lines, delimiter))
    # Spaces are common inside values, so they count only if they fit every line, and nothing else does.
    filled = sum(1 for line in lines if line.strip())
    return " " if _fitting_lines(lines, best) < filled <= _fitting_lines(lines, " ") else best


def _fitting_lines(lines: Sequence[str], delimiter: str) -> int:
    by_width: Counter[int] = Counter()
    for row in _sample_rows(lines, delimiter):
        if len(row) > 1:
            by_width[len(row)] += 1 + "".join(row).count("\n")  # a quoted cell may span lines
    return max(by_width.values(), default=0)


def _find_header(rows: Sequence[Row], width: int) -> Row:
    """The first row that spans the table. Spreadsheets pad a title with separators, so empty cells do not count."""
    used = {index for row in rows if len(row) == width for index, cell in enumerate(row) if cell.strip()}
    for row in rows[:MAX_TITLE_ROWS]:
        cells = sum(1 for cell in row if cell.strip())
        cells += not row[0].strip() and cells == len(row) - 1  # pandas leaves its index unnamed
        if cells > len(used) / 2 and (len(row) >= width or cells >= len(used) - 1 > 1):
            return row
    return rows[0]


def _looks_like_data(header: Row, rows: Sequence[Row]) -> bool:
    """Whether the columns of numbers have numbers on top of them too."""
    tops = []
    for top, *below in zip(header, *(row for row in rows if len(row) == len(header)), strict=True):
        values = [cell.strip() for cell in below if cell.strip() not in BLANK_SPELLINGS]
        if top.strip() not in BLANK_SPELLINGS and values and all(map(NUMBER_OR_DATE.fullmatch, values)):
            tops.append(top.strip())
    return bool(tops) and all(map(NUMBER_OR_DATE.fullmatch, tops))
