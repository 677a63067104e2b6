import json
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal
from io import BytesIO
from uuid import UUID

import fastavro
import pytest

from streamwood.envelopes.opening import opener_of
from streamwood.errors import RecordError
from streamwood_worker.files.dialect import Dialect, FileError
from streamwood_worker.files.source import DataSource
from streamwood_worker.registry.answers import ANSWER_SCHEMA, LET_THROUGH_SCHEMA
from tests.model.streams import settings_for
from tests.worker.mutations import mutated


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": own, "type": kind} for own, kind in fields.items()]}


def written(schema, value, *referred):
    named, stream = {}, BytesIO()
    parsed = [fastavro.parse_schema(each, named) for each in (*referred, schema)]
    fastavro.schemaless_writer(stream, parsed[-1], value)
    return stream.getvalue()


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


MOMENT = datetime(2026, 1, 31, 14, 5, 6, 7000, UTC)
ORDER = record(
    "shop.Order",
    price=logical("bytes", "decimal", precision=9, scale=2),
    fee=["null", logical("fixed", "decimal", name="Fee", size=4, precision=9, scale=3)],
    at=logical("long", "timestamp-millis"),
    seen=["null", logical("long", "timestamp-micros")],
    day=logical("int", "date"),
    opens=logical("int", "time-millis"),
    key=logical("string", "uuid"),
    colour={"type": "enum", "name": "Colour", "symbols": ["RED", "BLUE"]},
    paid=["null", record("Card", age="int"), record("Cash", coins="int")],
    code=["long", "string"],
    counts={"type": "map", "values": "long"},
    tags={"type": "array", "items": "string"},
    raw="bytes",
)
SENT = {
    **{"price": Decimal("-12.50"), "fee": Decimal("0.125"), "at": MOMENT, "seen": MOMENT, "day": date(2026, 1, 31)},
    **{"opens": time(6, 15), "key": UUID(int=5), "colour": "BLUE", "paid": {"coins": 3}, "code": "x"},
    **{"counts": {"a": 1}, "tags": ["t"], "raw": b"\1\2"},
}
AS_JSON = SENT | {
    **{"price": -12.5, "fee": 0.125, "at": "2026-01-31T14:05:06.007000Z", "seen": "2026-01-31T14:05:06.007000Z"},
    **{"day": "2026-01-31", "opens": "06:15:00", "key": str(UUID(int=5)), "raw": "AQI="},
}


def test_every_type_gives_what_json_would_hold(server, read):
    assert read(server.add(ORDER) + written(ORDER, SENT)) == [AS_JSON]


def test_references_are_followed_and_one_that_is_shared_is_read_once(server, read):
    money = record("shop.Money", amount=logical("bytes", "decimal", precision=9, scale=2))
    line, order = record("shop.Line", price="Money"), record("shop.Order", line="shop.Line", total=["null", "Money"])
    server.add(money, subject="a/money")
    server.add(line, subject="line", references={"shop.Money": "a/money"})
    frame = server.add(order, references={"shop.Line": "line", "shop.Money": "a/money"})
    value = written(
        order, {"line": {"price": {"amount": Decimal("1.5")}}, "total": {"amount": Decimal(3)}}, money, line
    )
    assert read(frame + value) == [{"line": {"price": {"amount": 1.5}}, "total": {"amount": 3}}]


def test_a_topic_of_several_event_types_is_a_union_of_references(server, read):
    money = record("shop.Money", amount=logical("bytes", "decimal", precision=9, scale=2))
    sale, refund = record("shop.Sale", price="Money", y="boolean"), record("shop.Refund", price="Money", why="string")
    server.add(money, subject="money")
    for kind in (sale, refund):
        server.add(kind, subject=kind["name"], references={"shop.Money": "money"})
    references, union = {name: name for name in ("shop.Sale", "shop.Refund")}, ["shop.Sale", "shop.Refund"]
    several, alone = server.add(union, references=references), server.add('"shop.Refund"', references=references)
    events = [{"price": {"amount": Decimal("1.5")}, **more} for more in ({"y": True}, {"why": "torn"})]
    sold, refunded = written(sale, events[0], money), written(refund, events[1], money)
    assert read(several + b"\0" + sold, several + b"\2" + refunded, alone + refunded) == [*events, events[1]]


def test_event_types_may_each_spell_out_a_type_that_they_share(server, read):
    for name in ("Sale", "Refund"):
        server.add(record(f"shop.{name}", card=record("Card", age="int")), subject=name)
    frame = server.add(["shop.Sale", "shop.Refund"], references={"shop.Sale": "Sale", "shop.Refund": "Refund"})
    assert read(frame + b"\0\2", frame + b"\2\4") == [{"card": {"age": 1}}, {"card": {"age": 2}}]


def test_avros_json_encoding_is_told_from_the_binary_one(server, read):
    fee = ["null", logical("bytes", "decimal", precision=9, scale=2)]
    frame = server.add(record("Order", a="int", b="int", fee=fee))
    as_json = json.dumps({"a": 1, "b": 2, "fee": {"bytes": "\x04\xe2"}}).encode()
    assert read(frame + as_json, frame + b'{"\0') == [{"a": 1, "b": 2, "fee": 12.5}, {"a": -62, "b": 17, "fee": None}]


def test_debeziums_changes_are_read_by_the_names_that_connect_gives_their_types(server, read):
    exact = record("Exact", scale="int", value="bytes") | {"connect.name": "io.debezium.data.VariableScaleDecimal"}
    row = record("Value", due={"type": "int", "connect.name": "io.debezium.time.Date"}, rate=exact, y="boolean")
    change = record("Envelope", before=["null", row], after=["null", "Value"], op="string")
    after = {"due": 20484, "rate": {"scale": 1, "value": b"\x0f"}, "y": True}
    value = server.add(change) + written(change, {"before": None, "after": after, "op": "c"})
    opener = opener_of(settings_for(envelope="debezium"), "train")
    assert read(value, None, opener=opener) == [{"due": "2026-01-31", "rate": 1.5, "y": True}]


def test_a_frame_may_stand_in_a_header(server, read):
    frame, value = server.add(ORDER), written(ORDER, SENT)
    for own in (frame, b"\1" + UUID(int=1).bytes):
        assert read(value, headers=[("__value_schema_id", own)]) == [AS_JSON]


def test_damage_spoils_only_its_own_record(server, read):
    chain, nothing = record("Link", next=["null", "Link"]), record("Empty", items={"type": "array", "items": "null"})
    good = server.add(ORDER) + written(ORDER, SENT)
    endless = [server.add(chain) + b"\2" * 900_000 + b"\0", server.add(nothing) + b"\xfe" * 8 + b"\1"]
    found = read(good[:-1], good + b"\0", b"\0\0", *endless, good + bytes(1 << 20), good, b'{"a": 1}')
    assert [error.code for error in found[:-2]] == ["undecodable"] * 5 + ["too_large"]
    assert found[-2:] == [AS_JSON, {"a": 1}]
    draw = random.Random(1)
    assert set(map(type, read(*(good[:5] + mutated(good[5:], draw) for _ in range(2000))))) == {dict, RecordError}


@pytest.mark.parametrize(("sent", "back"), [(7, 7), ("a", "a"), (None, None), (2**70, str(2**70)), ([1], "[1]")])
def test_an_answer_is_written_under_a_schema_that_is_registered_once(server, connect, sent, back):
    model = {"name": "m", "version": None, "age_seconds": None, "shards": 1, "shards_total": 1}
    answer = {"id": sent, "status": "ok", "prediction": True, "probabilities": {"true": 1.0}, "model": model}
    first, second = (connect(server.url).writer("m.predictions-value", 60)(answer) for _ in range(2))
    assert (first, [schema["subject"] for schema in server.schemas]) == (second, ["m.predictions-value"])
    found = fastavro.schemaless_reader(BytesIO(first.removeprefix(b"\0\0\0\0\1")), json.loads(ANSWER_SCHEMA))
    assert found == answer | {"id": back, "interval": None, "explanation": None, "error": None, "warnings": []}
    passed = connect(server.url).writer("m.predictions-value", 60, lets_through=True)(answer | {"let_through": True})
    assert fastavro.schemaless_reader(BytesIO(passed[5:]), json.loads(LET_THROUGH_SCHEMA)) == found | {
        "let_through": True
    }


@pytest.mark.parametrize("codec", ["null", "deflate"])
def test_an_avro_file_is_read(tmp_path, codec):
    with (path := tmp_path / "orders").open("wb") as file:
        fastavro.writer(file, ORDER, [SENT] * 500, codec)
    assert DataSource(path, Dialect()).head == [AS_JSON] * 500
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(FileError, match="Avro file cannot be read"):
        DataSource(path, Dialect())
