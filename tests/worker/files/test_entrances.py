"""Where one value reads differently by the way that it came in. docs/records.md lists the same cases.

These are faults of version 1 of the record rules. Models made with it must keep them, so a later version mends them.
"""

import json
from datetime import datetime

import duckdb
import pandas as pd
import pytest

from streamwood.records import inputs
from streamwood.records.decoder import Payloads
from streamwood.records.wire import encode_messagepack
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.files.source import Source
from tests.model.records.test_rules import features_of, read_batch
from tests.model.streams import settings_for


def batch_of(records):
    return read_batch(records, settings_for())


def from_dict(**record):
    return batch_of([record])


def from_json(**record):
    return batch_of(Payloads([json.dumps(record).encode()]))


def from_frame(**record):
    return batch_of(inputs.requests(pd.DataFrame([record])))


@pytest.fixture
def from_csv(tmp_path):
    def read(**record):
        (tmp_path / "data.csv").write_text(f"n,{','.join(record)}\n1,{','.join(record.values())}\n")
        return batch_of(Source(tmp_path / "data.csv", Dialect()).head)

    return read


def test_a_time_with_an_offset(tmp_path):
    text, path = "2026-01-30T23:30:00-08:00", tmp_path / "data.parquet"
    moment = datetime.fromisoformat(text)
    duckdb.sql(f"SELECT TIMESTAMPTZ '{text}' AS t").write_parquet(str(path))
    local = [from_json(t=text), from_frame(t=moment)]
    in_utc = [batch_of(Source(path, Dialect()).head), batch_of(Payloads([encode_messagepack({"t": moment})]))]
    found = [(features_of(batch)["t.day"], features_of(batch)["t.hour"]) for batch in local + in_utc]
    assert found == [(30, 23.5), (30, 23.5), (31, 7.5), (31, 7.5)]


def test_a_boolean_written_as_text(from_csv):
    csv, text = from_csv(flag="true", y="True"), from_json(flag="true", y="True")
    assert (features_of(csv)["flag"], csv.labels.spellings) == (1.0, [("true", True)])
    assert (features_of(text)["flag"], text.labels.spellings) == ("true", [("True", "True")])


def test_a_date_that_is_not_iso(from_csv):
    assert features_of(from_csv(due="31/01/2026"))["due.day"] == 31
    assert features_of(from_json(due="31/01/2026")) == {"due": "31/01/2026"}


def test_a_nested_object():
    assert features_of(from_dict(card={"age": 3})) == {"card.age": 3}
    frame = from_frame(card={"age": 3})
    assert (features_of(frame), list(frame.arrays)) == ({}, ["card"])


def test_pandas_own_missing_value():
    frame, record = from_frame(x=pd.NA), from_dict(x=pd.NA)
    assert features_of(frame) == features_of(record) == {}
    assert (list(frame.arrays), list(record.arrays)) == ([], ["x"])
