"""Formats that are not read, told by how they start, so that each is named and none is taken for a CSV file."""

import re

from streamwood_worker.files.dialect import FileError

_AS_CSV = "Save it as CSV or Parquet"
_BY_BYTES = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save it as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\x04\x22\x4d\x18": "compressed with LZ4. Unpack it, or use gzip",
    b"ARROW1": f"an Arrow or Feather file. {_AS_CSV}",
    b"\xff\xff\xff\xff": f"an Arrow stream. {_AS_CSV}",
    b"ORC\n": f"an ORC file. {_AS_CSV}",
    b"ORC\x11": f"an ORC file. {_AS_CSV}",
    b"SQLite format 3": "an SQLite database. Export a table as CSV",
    b"\x89HDF": f"an HDF5 file. {_AS_CSV}",
    b"\x93NUMPY": f"a NumPy array. {_AS_CSV}",
    b"\x80\x04\x95": f"a Python pickle. {_AS_CSV}",
    b"\x80\x05\x95": f"a Python pickle. {_AS_CSV}",
    b"%PDF-": "a PDF. Give the data as CSV",
    b"\x89STRWOOD": "a Streamwood model. Give a file of data here",
}
_BY_TEXT = {
    r"(%.*\n\s*)*@relation\s": "an ARFF file. Keep the lines below @data, under a header of the attributes' names",
    r'(```|//|#).*\n\s*\{\s*"': "JSON Lines below a line that is no JSON. Remove every line that is not an object",
    r"<(\?xml|!doctype|html|table)\b": "XML or HTML. Save it as CSV or JSON Lines",
    r"[-+]?[\d.]+( qid:\d+)?( \d+:[-+.\de]+)+ *\r?\n": "a LIBSVM (svmlight) file. Save it as CSV, with a header",
    r"(--.*\n\s*)*(create table|insert into|drop table) ": "an SQL dump. Export the table as CSV",
}


def refuse_other_bytes(start: bytes) -> None:
    for magic, remedy in _BY_BYTES.items():
        if start.startswith(magic):
            raise FileError(f"this is {remedy}.")


def refuse_other_text(start: str) -> None:
    for pattern, remedy in _BY_TEXT.items():
        if re.match(pattern, start.lstrip(), re.IGNORECASE):
            raise FileError(f"this is {remedy}.")
