import gzip
import json

import duckdb
import pytest

from streamwood.records.wire import encode_json
from streamwood_worker.files.dialect import Dialect, FileError
from streamwood_worker.files.source import DataSource

RECORD = {"zip": "02134", "price": 12.5, "gap": None, "day": "2026-01-02", "card": {"age": 3}, "tags": [1], 'a"b': True}


def read(path):
    """As `produce` would send them: NaN becomes null."""
    return [json.loads(encode_json(record)) for records in DataSource(path, Dialect()).batches() for record in records]


def write_parquet(path, query):
    duckdb.connect().sql(query).write_parquet(str(path))
    return path


def test_json_lines_keep_each_records_own_shape(tmp_path):
    path = tmp_path / "events.txt"
    path.write_bytes(f'\ufeff\r\n{json.dumps(RECORD)}\r\n\r\n{{"zip": 7, "new": NaN}}'.encode())
    assert read(path) == [RECORD, {"zip": 7, "new": None}]


@pytest.mark.parametrize(
    ("text", "line"),
    [('{"a": 1}\n{"a": \n', 2), ('{"a": 1}\n\n7\n', 3), ('[\n{"a": 1}]', 1), ('{"a": "\\ud800"}', 1)],
    ids=["cut", "number", "array", "half a surrogate pair"],
)
def test_a_line_that_is_no_object_is_named(tmp_path, text, line):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(FileError, match=f"line {line} is not a JSON object"):
        read(tmp_path / "a.json")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_parquet_row_is_the_record_that_its_json_would_be(tmp_path, pack):
    query = """SELECT '02134' zip, 12.50::DECIMAL(9, 2) price, 'nan'::DOUBLE gap, DATE '2026-01-02' AS day,
        {'age': 3} card, [1] tags, true "a""b" FROM range(5000)"""
    content = write_parquet(tmp_path / "made.parquet", query).read_bytes()
    write_parquet(tmp_path / "it's 1 other.parquet", "SELECT 1 decoy")
    path = tmp_path / "it's [1] *.parquet"
    path.write_bytes(pack(content))
    assert read(path) == [RECORD] * 5000


def test_a_parquet_file_that_is_cut_short_is_refused(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", "SELECT * FROM range(100)")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(FileError, match="damaged or cut short"):
        read(path)
