import json
import random

import pytest

from streamwood import Forest
from streamwood.ensemble import Ensemble
from streamwood.envelopes import learned_rows
from streamwood.envelopes.opening import UNDATED_CHANGE, Passed, opener_of
from streamwood.errors import RecordError
from tests.model.streams import settings_for
from tests.worker.mutations import mutated

CONNECT, DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium."
ROW = {"id": 1, "a": 2, "y": True}


def opened(*records, envelope="debezium", use="train", extra=None, **given):
    opener = opener_of(settings_for(envelope=envelope, **given), use, {} if extra is None else extra)
    return list(map(opener.open, records))


def change(op, before=None, after=None, **more):
    return {"op": op, "before": before, "after": after, "source": {"table": "orders"}, **more}


def wrapped(value, **field):
    return {"schema": {"type": "struct", "fields": [{"field": "x", **field}]}, "payload": {"x": value}}


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        (CONNECT + "Decimal", "+x4=", -12.5),
        (CONNECT + "Decimal", 12.5, 12.5),
        (CONNECT + "Decimal", None, None),
        (CONNECT + "Date", 20484, "2026-01-31"),
        (CONNECT + "Time", 22_500_000, "06:15:00"),
        (CONNECT + "Timestamp", -1000, "1969-12-31T23:59:59Z"),
        (DEBEZIUM + "time.MicroTimestamp", 1_769_868_300_000_001, "2026-01-31T14:05:00.000001Z"),
        (DEBEZIUM + "time.NanoTimestamp", 1_769_868_300_000_001_000, "2026-01-31T14:05:00.000001Z"),
        (DEBEZIUM + "time.MicroTimestamp", 9_223_372_036_825_200_000, None),
        (DEBEZIUM + "data.VariableScaleDecimal", {"scale": 1, "value": "Dw=="}, 1.5),
        ("someone.Else", "as it is", "as it is"),
    ],
)
def test_a_payload_is_read_by_its_schema(name, value, expected):
    record = wrapped(value, type="any", name=name, parameters={"scale": "2"})
    assert opened(record, envelope="connect") == [{"x": expected}]


def test_a_change_is_the_same_with_its_schema_without_it_and_from_mongodb():
    row = {"id": 1, "price": 1.5, "day": "2026-01-31T00:00:00Z", "y": True}
    fields = [{"field": "price", "type": "bytes", "name": CONNECT + "Decimal", "parameters": {"scale": "1"}}]
    schema = {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": fields}]}
    document = {"id": {"$numberLong": "1"}, "price": {"$numberDecimal": "1.5"}, "day": {"$date": 1_769_817_600_000}}
    forms = [
        {"schema": schema, "payload": change("c", after=row | {"price": "Dw=="})},
        {"schema": None, "payload": change("c", after=row)},
        change("c", after=row | {"price": {"scale": 1, "value": "Dw=="}}),
        change("c", after=json.dumps(document | {"y": True})),
        row | {"__deleted": "false"},
    ]
    assert opened(*forms) == [row] * 5


def test_records_that_hold_no_row():
    found = opened(
        None, {"schema": None, "payload": None}, change("d", ROW), {"__deleted": "true"}, change("t"), {"ts_ms": 1}
    )
    assert found == [Passed.TOMBSTONE] * 2 + [Passed.DELETED] * 2 + [Passed.NO_ROW] * 2


@pytest.mark.parametrize("before", [lambda row: row, lambda row: None, lambda row: {"id": row["id"]}])
def test_a_row_is_learned_when_its_label_first_appears_or_changes(before):
    """Against a table that is kept beside. The updates hold the whole earlier row, none of it, or only its key."""
    draw, table, changes, expected = random.Random(1), {}, [], []
    for step in range(2_000):
        old = table.pop(key := draw.randrange(30), None)
        if old and draw.random() < 0.1:
            changes.append(change("d", old))
            continue
        new = table[key] = {"id": key, "step": step, "y": draw.choice([None, True, True, False])}
        changes.append(change("u", before(old), new) if old else change("c", after=new))
        if new["y"] is not None and new["y"] is not (old or {}).get("y"):
            expected.append(new)
    assert [row for row in opened(*changes) if isinstance(row, dict) and row["y"] is not None] == expected


def test_mongodb_says_which_fields_an_update_touched():
    def update(key, **touched):
        document = json.dumps({"_id": key, "outcome": {"late": True}})
        return change("u", after=document, updateDescription={"updatedFields": json.dumps(touched)})

    found = opened(update(1, note=1), update(2, outcome={}), update(3, **{"outcome.late": True}), target="outcome.late")
    assert [row is Passed.UNCHANGED for row in found] == [True, False, False]


def test_requests_are_opened_at_every_change_and_labels_only_when_there_is_one():
    changes = [change("c", after=ROW | {"y": None}), change("u", ROW | {"y": None}, ROW), change("u", ROW, ROW)]
    assert opened(*changes, use="requests") == [each["after"] for each in changes]
    assert opened(*changes, use="labels") == [Passed.UNLABELLED, ROW | {UNDATED_CHANGE: True}, Passed.UNCHANGED]


def test_the_learned_rows_are_bounded_and_stored_with_the_model(monkeypatch):
    monkeypatch.setattr(learned_rows, "GENERATION", 100)
    model = Ensemble(settings_for(envelope="debezium"))
    updates = [change("u", after=ROW | {"id": key}) for key in range(1_050)]
    opened(*updates, extra=model.state.extra)
    extra = Ensemble.from_bytes(model.to_bytes()).state.extra
    assert sum(map(len, extra[learned_rows.EXTRA_KEY])) == 150
    assert opened(updates[-100], updates[0], extra=extra) == [Passed.UNCHANGED, updates[0]["after"]]


def test_a_damaged_envelope_gives_an_error_and_raises_nothing():
    (error,) = opened(wrapped("no base64", type="bytes", name=CONNECT + "Decimal"))
    assert error.code == "bad_envelope"
    seeds = [wrapped("Dw==", type="bytes", name=CONNECT + "Decimal"), change("u", ROW, json.dumps({"y": {"$date": 1}}))]
    draw, kinds = random.Random(1), set()
    for _ in range(5_000):
        try:
            record = json.loads(mutated(json.dumps(draw.choice(seeds)).encode(), draw))
        except (ValueError, RecursionError):
            continue
        kinds.add(type(*opened(record)))
    assert kinds >= {dict, RecordError}


def test_a_forest_opens_envelopes_too():
    rows = [{"id": a, "a": a % 100, "y": a % 100 > 50} for a in range(500)]
    plain, wrapping = (
        Forest("y", "classification", trees=5),
        Forest("y", "classification", trees=5, envelope="debezium"),
    )
    plain.learn(rows)
    assert wrapping.learn([own for row in rows for own in (change("c", after=row), change("u", row, row), None)]) == 500
    assert wrapping.explain([change("c", after=rows[3]), rows[70]]) == plain.explain([rows[3], rows[70]])
