"""The same values give the same record, whichever way they come in."""

import json
from datetime import datetime

import duckdb
import pandas as pd
import polars as pl
import pytest

from streamwood.records import inputs
from streamwood.records.decoder import Decoder, Payloads
from streamwood.records.notations import Notations
from streamwood.records.wire import encode_messagepack
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.files.source import DataSource
from tests.model.records.test_rules import features_of
from tests.model.streams import settings_for

TEXTS = {
    "flag": "True",
    "due": "31/01/2026",
    "sent": "Jan 30, 2026 2:05 PM",
    "at": "2026-01-30T23:30:00-08:00",
    "epoch": "1769844600000",
    "price": "$1,234.50",
    "share": "12,5 %",
    "zip": "02134",
    "y": "TRUE",
}


def calendar(name, day, weekday, *hour):
    parts = zip(("year", "month", "day", "weekday", "hour"), (2026, 1, day, weekday, *hour), strict=False)
    return {f"{name}.{part}": number for part, number in parts}


IN_UTC = calendar("at", 31, 5, 7.5)
READ = {"flag": 1, "price": 1234.5, "share": 12.5, "zip": "02134"} | IN_UTC | calendar("due", 31, 5)
READ |= calendar("sent", 30, 4, 14 + 5 / 60) | calendar("epoch", 31, 5, 7.5)


def read(records, rules=2, notations=None):
    (batch,) = Decoder(settings_for(), rules, Notations(dict(notations or {}))).batches(records, noting=True)
    return features_of(batch), [name for name, _ in batch.labels.spellings]


def from_file(path, rules=2):
    source = DataSource(path, Dialect(record_rules=rules))
    return read(source.head, rules, source.notations)


def test_text(tmp_path):
    frame = pd.DataFrame([TEXTS])
    frame.to_csv(tmp_path / "csv", index=False)
    (tmp_path / "jsonl").write_text(json.dumps(TEXTS))
    duckdb.read_csv(str(tmp_path / "csv"), all_varchar=True).write_parquet(str(tmp_path / "parquet"))
    sent = [[TEXTS], Payloads([json.dumps(TEXTS).encode()]), *map(inputs.requests, (frame, pl.DataFrame([TEXTS])))]
    found = [*map(read, sent), *(from_file(tmp_path / name) for name in ("csv", "jsonl", "parquet"))]
    assert found == [(READ, ["true"])] * 7


def test_each_sources_own_kind_of_time(tmp_path):
    record = {"at": datetime.fromisoformat(TEXTS["at"])}
    duckdb.sql(f"SELECT TIMESTAMPTZ '{TEXTS['at']}' AS \"at\"").write_parquet(str(tmp_path / "parquet"))
    frames = map(inputs.requests, (pd.DataFrame([record]), pl.DataFrame([record])))
    found = [*map(read, ([record], Payloads([encode_messagepack(record)]), *frames)), from_file(tmp_path / "parquet")]
    assert found == [(IN_UTC, [])] * 5


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_an_object_in_a_frames_cell(frame):
    records = [{"card": {"age": 3, "bank": {"town": "Bonn"}}}, {"card": None}]
    assert read(inputs.requests(frame(records))) == read(records) == ({"card.age": 3, "card.bank.town": "Bonn"}, [])


def test_a_model_with_version_1_reads_as_it_did(tmp_path):
    (tmp_path / "jsonl").write_text(json.dumps(TEXTS))
    kept = {name: TEXTS[name] for name in ("flag", "due", "sent", "price", "share", "zip")}
    as_it_did = kept | {"epoch": 1769844600000} | calendar("at", 30, 4, 23.5), ["TRUE"]
    assert read([TEXTS], rules=1) == from_file(tmp_path / "jsonl", rules=1) == as_it_did
