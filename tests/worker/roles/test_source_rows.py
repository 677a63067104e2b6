"""From messages to a source's rows: where the key comes from, and what removes a row."""

import json
import threading
from io import BytesIO

import fastavro
import msgpack
import numpy as np
import pytest

from ops.registry.stand_in import StandInRegistry
from streamwood.events.changes.sources import deleted_in
from streamwood.events.times import NO_TIME
from streamwood.settings import ModelSettings
from streamwood_worker.kafka.plan import FROM_THE_START, FROM_THE_START_HEADER
from streamwood_worker.operations.sending import kafka_key
from streamwood_worker.registry import open_registry
from streamwood_worker.roles.intake import Intake
from streamwood_worker.roles.joiner.source_rows import RowDecoder, least_delay
from tests.worker.messages import message

GIVEN = {
    "target": "y",
    "task": "regression",
    "label_wait": "1d",
    "tables": {"shops": {"key": "shop"}},
    "streams": {"visits": {"key": "shop"}},
}


def rows_of(name, messages, registry=None, **given):
    return RowDecoder(ModelSettings.parse(GIVEN | given), name, Intake(registry, lambda: False)).rows(messages)


def change(op, before=None, after=None):
    return json.dumps({"op": op, "before": before, "after": after, "source": {"ts_ms": 5}}).encode()


@pytest.mark.parametrize(
    ("key", "shop"),
    [
        (b"s1", "s1"),
        (b"007", "007"),
        (b'"s1"', "s1"),
        (b'{"shop": 17, "region": "north"}', 17),
        (b'{"schema": {"type": "struct", "fields": []}, "payload": {"shop": 17}}', 17),
        (b"Struct{shop=17}", "17"),
        (msgpack.packb({"shop": "s1"}), "s1"),
        *((kafka_key(odd), odd) for odd in ('{"shop": 1}', '"quoted"', " s1", "\0", "zürich")),
    ],
)
def test_a_tombstone_and_a_row_without_the_field_take_the_kafka_key(key, shop):
    records = rows_of("shops", [message(value=None, key=key), message(value=b'{"size": 1}', key=key)]).records
    assert records == [{"shop": shop}, {"size": 1, "shop": shop}]
    assert deleted_in(records).tolist() == [True, False]


def test_a_kafka_key_that_does_not_hold_the_field_is_no_guess():
    keys = [None, b"", b'{"id": 17}', b"\xff\xfe", b"\0\0\0\0\1\2"]
    records = rows_of("shops", [message(value=None, key=key) for key in keys]).records
    assert [error.code for error in records] == ["no_key"] * 3 + ["undecodable"] * 2


def test_keys_and_rows_in_a_registrys_format():
    def avro(schema, value):
        fastavro.schemaless_writer(stream := BytesIO(), schema, value)
        return server.add(json.dumps(schema)), stream.getvalue()

    row = {"type": "record", "name": "Shop", "fields": [{"name": "size", "type": "int"}]}
    with StandInRegistry() as server:
        (frame, key), value = avro("string", "s1"), b"".join(avro(row, {"size": 3}))
        messages = [message(value=value, key=frame + key), message(0, None, key, [("__key_schema_id", frame)])]
        records = rows_of("shops", messages, open_registry({"url": server.url}, threading.Event())).records
    assert records == [{"size": 3, "shop": "s1"}, {"shop": "s1"}]


def test_debeziums_deletes_remove_a_tables_row_once_and_are_nothing_to_a_stream():
    row, key = {"shop": "s1", "size": 1}, b'{"id": 1}'
    values = [change("r", after=row), change("c", after=row), change("u", row, row), change("d", row), None]
    messages = [message(value=value, key=key) for value in values]
    messages.append(message(value=json.dumps(row).encode(), headers=[("__op", b"d")]))
    table, stream = (rows_of(name, messages, envelope="debezium") for name in ("shops", "visits"))
    assert (deleted_in(table.records).tolist(), table.passed) == ([False] * 3 + [True] * 2, ["tombstone"])
    assert (stream.records, stream.passed) == ([row] * 2, ["updated", "deleted", "tombstone", "deleted"])


def test_only_a_tables_first_load_is_known_from_the_start():
    stamped = [(FROM_THE_START, None), (9, [(FROM_THE_START_HEADER, b"true")]), (9, None)]
    messages = [message(key=b"s1", timestamp=stamp, headers=headers) for stamp, headers in stamped]
    assert rows_of("shops", messages).stamps.tolist() == [NO_TIME, NO_TIME, 9]
    assert rows_of("visits", messages).stamps.tolist() == [FROM_THE_START, 9, 9]


def test_the_least_delay_goes_on_from_batch_to_batch_and_is_never_negative():
    stamps, times = np.array([100, 100, 100, 100, 100]), np.array([NO_TIME, 40, 70, 10, 500])
    assert least_delay(stamps, times, None) == [None, 60, 30, 30, 0]
    assert least_delay(stamps[3:], times[3:], 30) == [30, 0]
