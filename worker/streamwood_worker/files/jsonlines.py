"""JSON Lines: one object a line."""

from collections.abc import Iterable, Iterator
from typing import Any

from streamwood.errors import RecordError
from streamwood.records.wire import decode
from streamwood_worker.files.dialect import BATCH_BYTES, BATCH_ROWS, FileError, Record


def read_json_lines(lines: Iterable[str], tombstones: bool = False) -> Iterator[list[Any]]:
    """With `tombstones`, a line may also be null."""
    records: list[Record | None] = []
    size = 0
    for number, line in enumerate(lines, start=1):
        if not line.isspace():
            records.append(None if tombstones and line.strip() == "null" else _record(line, number))
            size += len(line)
            if len(records) == BATCH_ROWS or size > BATCH_BYTES:
                yield records
                records, size = [], 0
    if records:
        yield records


def _record(line: str, number: int) -> Record:
    try:
        record = decode(line.encode())  # as a worker would
    except RecordError as error:
        if error.code != "undecodable":
            raise FileError(f"line {number} cannot be read. {error}") from None
        record = None
    if line.strip() == "null":
        raise FileError(f"line {number} is null. If that is a tombstone of Debezium's, give --envelope debezium.")
    if not isinstance(record, dict):
        raise FileError(
            f"line {number} is not a JSON object: {line.strip()[:60]!r}. JSON Lines has one whole object on each "
            "line. Mend that line, or convert the file: jq -c '.[]' for an array, jq -c . for indented objects."
        )
    return record
