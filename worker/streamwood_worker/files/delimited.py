"""CSV and its relatives. Every row below the header becomes a record, is blank, or stops the reading."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from streamwood.records.columnar import ColumnarRecords
from streamwood.records.notation import PLAIN, Notation
from streamwood_worker.files.cells import Column, settle_decimal_mark
from streamwood_worker.files.dialect import BATCH_BYTES, BATCH_ROWS, MAX_LINE_LENGTH, Dialect, FileError
from streamwood_worker.files.layout import Layout, Row, find_layout, is_blank, split_rows
from streamwood_worker.files.others import refuse_other_text
from streamwood_worker.terminal import tell, warn

SAMPLE_LINES = 200
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def read_delimited(
    lines: Iterator[str], dialect: Dialect, id_fields: Sequence[str], notations: dict[str, Notation]
) -> Iterator[ColumnarRecords]:
    """How the fields are written is added to `notations`."""
    csv.field_size_limit(MAX_LINE_LENGTH)
    sample = list(islice(lines, SAMPLE_LINES))
    refuse_other_text("".join(sample))
    if not sample or not (layout := find_layout(sample, dialect)):
        return
    if layout.titles:
        tell(f"Skipping {layout.titles} line(s) above the header, which starts with {layout.names[0]!r}.")
    columns: list[Column] = []
    last_row = [""]
    for rows in _row_batches(chain(sample, lines), layout):
        cells = list(zip(*rows, strict=True))
        if not columns:
            firsts = zip(layout.names, cells, strict=True)
            columns = [Column(name, dialect, first, name in id_fields) for name, first in firsts]
            settle_decimal_mark(columns, dialect, layout.delimiter)
            notations |= {column.name: column.notation for column in columns if column.notation != PLAIN}
        values = {
            column.name: column.convert(own)
            for index, (column, own) in enumerate(zip(columns, cells, strict=True))
            if index not in layout.unnamed or not is_blank(own)
        }
        last_row = rows[-1]
        yield ColumnarRecords(values)
    if TOTAL.fullmatch(last_row[0].strip()):
        warn(f"the last row starts with {last_row[0]!r}, and was read like any other. If it holds totals, remove it.")


def _row_batches(lines: Iterator[str], layout: Layout) -> Iterator[list[Row]]:
    """Rows of exactly the header's width."""
    reader, width = split_rows(lines, layout.delimiter), len(layout.names)
    rows: list[Row] = []
    size, line = 0, 0  # `line` is where the previous row ended: a quoted cell may span many
    try:
        for _ in islice(reader, layout.rows_above):
            line = reader.line_num
        for row in reader:
            if text := "".join(row).strip():
                rows.append(row if len(row) == width else _fit_to_header(row, layout, line + 1))
                size += len(text) + 8 * width
                if len(rows) == BATCH_ROWS or size > BATCH_BYTES:
                    yield rows
                    rows, size = [], 0
            line = reader.line_num
    except csv.Error as error:
        raise FileError(
            f"the row that starts on line {line + 1} has a quote that is not closed where its cell ends ({error}). "
            'Put such a cell in quotes, and write each " inside it twice.'
        ) from None
    if rows:
        yield rows


def _fit_to_header(row: Row, layout: Layout, line: int) -> Row:
    """Forgives separators too many or too few at the end of a row, where no value can be lost or misplaced."""
    width = len(layout.names)
    if is_blank(row[width:]) and layout.unnamed.issuperset(range(len(row), width)):
        return (row + [""] * width)[:width]
    raise FileError(
        f"line {line} has {len(row)} cell(s), but the table has {width} columns. Mend or remove that line, "
        f"or give --delimiter if {layout.delimiter!r} is not what separates the columns."
    )
