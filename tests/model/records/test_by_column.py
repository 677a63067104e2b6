"""Flattening by column, against `flatten` on each record alone. FUZZ_EXAMPLES=100000 makes it a long run."""

from collections import OrderedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamwood.errors import RecordError
from streamwood.records import by_column
from streamwood.records.decoder import Decoder, Payloads, to_columns
from streamwood.records.flatten import flatten
from streamwood.records.limits import MAX_FIELDS, MAX_NAME_LENGTH, MAX_NESTING
from tests.model.records.test_fuzz import fuzz
from tests.model.records.test_rules import nested
from tests.model.streams import settings_for

keys = st.sampled_from(["a", "b", "c", "a.b", ""])
leaves = st.sampled_from([None, True, 0, 1, 2.5, "x", "1", [1]])
objects = st.recursive(st.dictionaries(keys, leaves), lambda inner: st.dictionaries(keys, leaves | inner), max_leaves=5)
oddities = st.sampled_from(
    [
        None,
        [{"a": 1}],
        OrderedDict(a=1),
        {"a": OrderedDict(b=1)},
        {"a": {7: 1, "\ud800": 2}},
        {"a": {"b" * (MAX_NAME_LENGTH - 2): 1}},
        {"a": {"b" * (MAX_NAME_LENGTH - 1): 1}},
        nested(MAX_NESTING),
        nested(MAX_NESTING + 1),
    ]
)


@st.composite
def much_alike(draw):
    """Records of one shape, as most batches are, with other values; and perhaps a few others among them."""

    def refilled(shape):
        return {key: refilled(value) for key, value in shape.items()} if isinstance(shape, dict) else draw(values)

    shape, values = draw(objects), draw(st.sampled_from([leaves, st.integers(0, 3)]))
    records = [refilled(shape) for _ in range(draw(st.integers(0, 4)))]
    return draw(st.permutations(records + draw(st.lists(objects | oddities, max_size=2))))


def one_by_one(records):
    for record in records:
        try:
            yield flatten(record)
        except RecordError as error:
            yield error.code


def rows_of(parts):
    for part in parts:
        mentions = {name: mentions() for name, mentions in part.sparse.items()}
        for row in range(part.size):
            cells = {name: values[row] for name, values in part.values.items()}
            lacking = {name for name in mentions if not mentions[name][row]}
            assert all(cells[name] is None for name in lacking)
            held = {name: value for name, value in cells.items() if name not in lacking}
            assert not (held and row in part.rejected)
            yield part.rejected[row].code if row in part.rejected else held


@fuzz
@given(batches=st.lists(much_alike(), min_size=3, max_size=3))
def test_columns_hold_what_each_record_flattens_to(batches):
    for records in batches:
        assert list(rows_of(to_columns(records))) == list(one_by_one(records))
        assert list(rows_of(Decoder(settings_for(), 1).columns(records))) == list(one_by_one(records))


@pytest.mark.parametrize("fields", [MAX_FIELDS - 1, MAX_FIELDS])
def test_the_limit_on_fields_counts_each_record_alone_and_its_objects_too(fields):
    records = [{"a": 1}, {"inner": {f"f{number}": 1 for number in range(fields)}}, {"b": 2}]
    assert list(rows_of(to_columns(records))) == list(one_by_one(records))


@pytest.mark.parametrize(
    "other", [{"card": None}, {"card": {"age": None, "new": {"x": 1}}}, {}, "no object"], ids=lambda each: repr(each)
)
def test_an_unusual_record_does_not_send_its_batch_the_slow_way(other, monkeypatch):
    monkeypatch.setattr(by_column, "flatten_all", None)
    records = [{"amount": 1, "card": {"age": 2, "issuer": {"name": "x"}}}] * 3 + [other]
    assert list(rows_of(to_columns(records))) == list(one_by_one(records))


def test_an_id_keeps_every_digit_beside_fields_that_are_packed_as_floats():
    value = b'{"order": {"id": 9007199254740993, "a": 1, "b": 2}}'
    (columns,) = Decoder(settings_for(id_field="order.id"), 1).columns(Payloads([value, value]))
    assert columns.values["order.id"] == [2**53 + 1] * 2
    assert columns.values["order.a"].tolist() == [1.0, 1.0]
