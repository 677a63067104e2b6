"""Parsing by shape, against decoding and flattening each record alone."""

import json
import random

import msgpack
import pytest
from hypothesis import given

from streamwood.errors import RecordError
from streamwood.records import decoder
from streamwood.records.by_shape import LEAST_RECORDS
from streamwood.records.decoder import Payloads, to_columns
from streamwood.records.flatten import flatten
from streamwood.records.limits import MAX_NAME_LENGTH, MAX_NESTING
from streamwood.records.wire import MAX_RECORD_BYTES, decode, decode_all
from tests.model.records.test_by_column import objects, rows_of
from tests.model.records.test_fuzz import fuzz
from tests.model.records.test_rules import nested
from tests.model.streams import forest, untidy_stream
from tests.worker.mutations import mutated

USUAL = b'{"y": 1, "card": {"age": 2.5, "issuer": {"name": "x", "tags": [1, {"a": null}]}}, "none": {}}'
ODD = [
    None,
    b"",
    b"[1]",
    b"{}",
    msgpack.packb(json.loads(USUAL)),
    b"\xef\xbb\xbf" + USUAL,
    USUAL + USUAL,
    USUAL.replace(b"2.5", b"2"),
    USUAL.replace(b"2.5", b"-0"),
    USUAL.replace(b"2.5", b"2e0"),
    USUAL.replace(b"2.5", b"true"),
    USUAL.replace(b"2.5", b"NaN"),
    USUAL.replace(b"2.5", b"1e999"),
    USUAL.replace(b"2.5", b"9" * 30),
    USUAL.replace(b"2.5", b"9" * 5000),
    USUAL.replace(b"2.5", b'{"years": 2}'),
    USUAL.replace(b"2.5", b"[" * 5000 + b"]" * 5000),
    USUAL.replace(b'"x"', b'"\\ud800"'),
    USUAL.replace(b'"x"', b'"\xff"'),
    USUAL.replace(b'"x"', b'"%s"' % (b"x" * MAX_RECORD_BYTES)),
    USUAL.replace(b'"y": 1', b'"y": 1, "y": 2'),
    USUAL.replace(b'"y": 1', b'"\\u0079": 3'),
    USUAL.replace(b'"y": 1', b'"y": 1, "card.age": 3'),
    USUAL.replace(b'"none": {}', b'"none": null'),
    USUAL.replace(b'"none": {}', b'"none": {}, "card": null'),
]


def assert_as_one_by_one(values):
    def alone(value):
        try:
            return flatten(decode(value))
        except RecordError as error:
            return error.code

    def exactly(row):  # 1, 1.0 and True are equal, and NaN is not
        return row if isinstance(row, str) else {name: repr(value) for name, value in row.items()}

    found = rows_of(to_columns(Payloads(values)))
    assert list(map(exactly, found)) == [exactly(alone(value)) for value in values]


@pytest.mark.parametrize("odd", ODD, ids=lambda value: repr(value)[:60])
def test_an_odd_record_among_usual_ones(odd):
    assert_as_one_by_one([odd, *[USUAL] * LEAST_RECORDS, odd, USUAL])


def test_damaged_records_among_usual_ones():
    draw = random.Random(1)
    assert_as_one_by_one([mutated(USUAL, draw) if row % 7 == 1 else USUAL for row in range(12_000)])


@fuzz
@given(usual=objects, other=objects)
def test_any_shape_with_any_other(usual, other):
    values = [json.dumps({"y": 1, "inner": record}).encode() for record in (usual, other)]
    assert_as_one_by_one([values[0]] * LEAST_RECORDS + values[::-1])


@pytest.mark.parametrize(
    "inner",
    [
        {'a"b': 1, "c\\": 2, "\n": 3},
        {"größe": 1, "class": 2, "__init__": 3, "f0": 4},
        {"n" * MAX_NAME_LENGTH: 1},
        nested(MAX_NESTING - 1),
        nested(MAX_NESTING),
    ],
    ids=lambda inner: repr(inner)[:30],
)
def test_a_usual_shape_that_has_awkward_names_or_is_past_a_limit(inner):
    assert_as_one_by_one([json.dumps({"y": 1, "inner": inner}).encode()] * LEAST_RECORDS)


def test_scattered_misfits_still_make_small_batches():
    scattered = [json.dumps({f"{row}.{n}": 1 for n in range(50)}).encode() for row in range(300)]
    values = [USUAL] * 3000 + scattered
    assert sum(part.size * len(part.values) for part in to_columns(Payloads(values))) < 20 * 300 * 50
    assert_as_one_by_one(values)


def test_only_the_misfits_become_dicts(monkeypatch):
    decoded = []
    monkeypatch.setattr(decoder, "decode_all", lambda values: decoded.extend(values) or decode_all(values))
    assert_as_one_by_one([b"{", *[USUAL] * LEAST_RECORDS, b'{"y": 1}'])
    assert decoded == [b"{", b'{"y": 1}']


def test_a_model_learns_the_same_from_bytes_as_from_dicts():
    records = [
        {"y": each["y"], "in": {"ner": each}} for each in untidy_stream(600, "regression") if each and "y" in each
    ]
    values = [json.dumps(record, default=str).encode() for record in records]
    from_bytes, from_dicts = forest("regression"), forest("regression")
    from_bytes.learn(Payloads(values))
    from_dicts.learn(list(map(json.loads, values)))
    assert from_bytes.records_learned > 500
    assert from_bytes.to_bytes() == from_dicts.to_bytes()
