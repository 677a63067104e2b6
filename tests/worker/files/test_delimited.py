import csv
import gzip
import io
import json
import os
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamwood_worker.files.dialect import BATCH_ROWS, MAX_LINE_LENGTH, Dialect, FileError
from streamwood_worker.files.source import DataSource
from tests.datasets import data_file

CLEAN = (
    "day,town,zip,amount,paid\n2026-01-31,Köln,02134,1234.5,yes\n2026-02-01,Bonn,53111,-7,no\n2026-02-02,,,0.25,no\n"
)
RECORDS = [
    {"day": "2026-01-31", "town": "Köln", "zip": "02134", "amount": 1234.5, "paid": "yes"},
    {"day": "2026-02-01", "town": "Bonn", "zip": 53111, "amount": -7, "paid": "no"},
    {"day": "2026-02-02", "town": None, "zip": None, "amount": 0.25, "paid": "no"},
]
SEMICOLONS = CLEAN.replace(",", ";")
ROWS = "".join(f"{number},x,{number % 2}\n" for number in range(300))


def read_all(path, **flags):
    return [record for records in DataSource(path, Dialect(**flags)).batches() for record in records]


@pytest.fixture
def read(tmp_path):
    def read(content, **flags):
        path = tmp_path / "it's [1] *.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_all(path, **flags)

    return read


SAME = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark": "\ufeff" + CLEAN.replace("day", '"day"'),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "title": "Payments, all towns\n\n" + CLEAN,
    "padded title": "Payments;;;;\n;;;;\n" + SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "blank rows": "\n" + CLEAN.replace("yes\n", "yes\n\n  \n,,,,\n") + ",,,,\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators in the data only": CLEAN.replace("no\n", "no,\n").replace("yes\n", "yes,\n"),
    "trailing separator in the header only": CLEAN.replace("paid\n", "paid,\n"),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas and thousands": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "names of months": CLEAN.replace("2026-01-31", '"Jan 31, 2026"')
    .replace("2026-02-01", "1 February 2026")
    .replace("2026-02-02", "02-Feb-2026"),
    "local dates": CLEAN.replace("2026-01-31", "1/31/2026")
    .replace("2026-02-01", "2/1/2026")
    .replace("2026-02-02", "2/2/2026"),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_file_as_people_save_it_gives_the_clean_files_records(read, variant):
    assert json.dumps(read(SAME[variant])) == json.dumps(RECORDS)


@pytest.mark.parametrize(
    ("content", "flag", "value"),
    [
        (SEMICOLONS.replace("1234.5", "1234,5"), "decimal", ","),
        (CLEAN.encode("cp1252"), "encoding", "cp1252"),
        (CLEAN.encode("utf-16"), "encoding", "utf-16"),
        (CLEAN.replace("ö", "o").encode("utf-16-le"), "encoding", "utf-16-le"),
    ],
)
def test_what_cannot_be_known_needs_its_flag_and_the_message_names_it(read, content, flag, value):
    with pytest.raises(FileError, match=f"--{flag}"):
        read(content)
    assert [record["amount"] for record in read(content, **{flag: value})] == [1234.5, -7, 0.25]


def test_a_comma_that_reads_both_ways_needs_the_flag_unless_another_column_shows_the_mark(read):
    with pytest.raises(FileError, match="--decimal"):
        read("a;b\n1,234;2\n")
    assert [read("a;b\n1,234;2\n", decimal=mark)[0]["a"] for mark in ".,"] == [1234, 1.234]
    assert [read(f"a;b\n1,234;2{mark}5\n")[0]["a"] for mark in ".,"] == [1234, 1.234]


def test_a_point_that_may_group_thousands_is_pointed_out(read, capsys):
    assert read("a;b\n1.234;2\n950;3\n")[0]["a"] == 1.234
    assert "If it groups thousands, give --decimal ','" in capsys.readouterr().err


def test_a_decimal_comma_is_noticed_after_the_first_batch(read):
    with pytest.raises(FileError, match="'2,5'"):
        read("a;b\n" + "1;2\n" * BATCH_ROWS + "1;2,5\n")


def test_numbers_in_the_first_row_need_a_flag_either_way(read):
    with pytest.raises(FileError, match="--no-header"):
        read(ROWS)
    assert read(ROWS, header=False)[0] == {"column0": 0, "column1": "x", "column2": 0}
    assert read("2025,2026\n1,2\n", header=True) == [{"2025": 1, "2026": 2}]


def test_dates_that_read_both_ways_stay_text_until_the_format_is_given(read, capsys):
    assert read("day,y\n01/02/2026,1\n")[0]["day"] == "01/02/2026"
    assert "--date-format '%d/%m/%Y' or --date-format '%m/%d/%Y'" in capsys.readouterr().err
    assert read("day,y\n01/02/2026,1\n", date_format="%d/%m/%Y")[0]["day"] == "2026-02-01"


def test_cells_that_only_look_special_are_kept(read):
    records = read("id,note,y\n12e3,'tis,True\n7,dogs',false\n#3,5\" nail,1e999\n" + ROWS)
    assert records[:3] == [
        {"id": "12e3", "note": "'tis", "y": True},
        {"id": 7, "note": "dogs'", "y": False},
        {"id": "#3", "note": '5" nail', "y": "1e999"},
    ]
    assert len(records) == 303


def test_a_header_may_start_with_an_empty_name_or_a_brace(read):
    assert read(",y\n0.5,a\n") == [{"column0": 0.5, "y": "a"}]
    assert read("{x},y\n0,a\n") == [{"{x}": 0, "y": "a"}]


def test_a_row_of_totals_is_pointed_out(read, capsys):
    read(CLEAN + "Total,,,1227.75,\n")
    assert "If it holds totals" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,y\n" + ROWS + "1,x,0,9\n", "line 302 has 4 cell"),
        ("a,b,y\n1,x\n" + ROWS, "line 2 has 2 cell"),
        ('a,b,y\n1,"x,0\n' + ROWS, "line 2 has a quote"),
        ("a,b,a\n" + ROWS, "2 columns are called 'a'"),
        ("a,b\n1," + "x" * MAX_LINE_LENGTH, "line 2 is longer"),
        ("a,b,y\n", "no rows"),
        ("", "no rows"),
        (gzip.compress(("a,b,y\n" + ROWS).encode(), mtime=0)[:-30], "cut short"),
        (b"PK\x03\x04...", "spreadsheet"),
    ],
    ids=lambda value: value[:12],  # they must not vary with the clock: parallel runs compare them
)
def test_no_row_is_dropped_silently(read, content, message):
    with pytest.raises(FileError, match=message):
        read(content)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.text("ab ,;|\t\"'#\n{", min_size=1).map(lambda text: f"x{text}x"), min_size=1), st.sampled_from(",;\t|")
)
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path_factory, notes, delimiter):
    records = [{"n": number / 4, "note": note} for number, note in enumerate(notes)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("n", "note"), *(record.values() for record in records)])
    path = tmp_path_factory.mktemp("written") / "notes.csv"
    path.write_bytes(text.getvalue().encode())
    assert read_all(path) == records


def test_a_pipe_is_streamed_not_loaded(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    may_end = threading.Event()

    def write():
        with pipe.open("w") as end:
            end.write("a,b,y\n" + ROWS * 15)
            end.flush()
            may_end.wait(60)

    writer = threading.Thread(target=write)
    writer.start()
    source = DataSource(pipe, Dialect())
    assert writer.is_alive()
    may_end.set()
    assert [len(records) for records in source.batches()] == [BATCH_ROWS, 4500 - BATCH_ROWS]


@pytest.mark.parametrize(
    ("name", "flags", "rows", "some"),
    [
        ("AirQualityUCI.csv", {}, 9357, {"Date": "2004-03-10", "CO(GT)": 2.6, "AH": 0.7578}),
        ("bank-additional-full.csv.gz", {}, 41188, {"age": 56, "default": "no", "euribor3m": 4.857}),
        ("adult-test.csv", {"header": False}, 16281, {"column0": 25, "column14": "<=50K."}),
        ("horse-colic.data", {"header": False}, 300, {"column3": 38.5, "column8": "?", "column25": "00000"}),
    ],
)
def test_files_as_found(name, flags, rows, some):
    path = data_file(f"awkward/{name}")
    records = read_all(path, **flags)
    assert len(records) == rows
    assert some.items() <= records[0].items()
    if flags:
        with pytest.raises(FileError, match="--no-header"):
            read_all(path)
