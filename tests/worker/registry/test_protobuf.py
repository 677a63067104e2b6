"""The messages are written by classes that protoc generates, and read with none."""

import random
from base64 import b64encode

import pytest

from streamwood.errors import RecordError
from tests.worker.mutations import mutated
from tests.worker.registry.orders import CARD, ORDER, message_classes


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    return message_classes(tmp_path_factory.mktemp("protos"))


@pytest.fixture(params=["text", "compiled"])
def frame(request, server, classes):
    """Registries give a schema as text. One that a Python producer registered may come back as it was sent."""
    compiled = [b64encode(classes[name].DESCRIPTOR.file.serialized_pb).decode() for name in ("Card", "Order")]
    card, order = (CARD, ORDER) if request.param == "text" else compiled
    server.add(card, "PROTOBUF", "card")
    return server.add(order, "PROTOBUF", references={"shop/card.proto": "card"})


def test_every_type_gives_what_json_would_hold(frame, read, classes):
    order = classes["Order"](id=2**62, amount=1.5, size="LARGE", card={"age": 3}, counts={"a": 1}, tags=["t"], coins=0)
    order.at.FromSeconds(1_769_868_300)
    order.tip.value, order.fee.value, order.fee.scale = 0.0, b"\xfb\x1e", 2
    assert read(frame + b"\2\2" + order.SerializeToString()) == [
        {
            **{"id": 2**62, "amount": 1.5, "late": False, "size": "LARGE", "card": {"age": 3}, "tip": 0.0},
            **{"at": "2026-01-31T14:05:00Z", "fee": -12.5, "counts": {"a": 1}, "tags": ["t"], "note": None},
            **{"coins": 0, "voucher": None},
        }
    ]


def test_a_record_says_which_message_of_the_file_it_is(frame, read):
    first, nested, none = read(frame + b"\0\x08\1", frame + b"\4\2\0\x08\5", frame + b"\2\x10")
    assert (first, nested, none.code) == ({"seen": True}, {"count": 5}, "undecodable")


def test_damage_gives_a_record_or_an_error(frame, read, classes):
    value, draw = b"\2\2" + classes["Order"](id=1, card={"age": 3}, note="abc").SerializeToString(), random.Random(1)
    assert set(map(type, read(*(frame + mutated(value, draw) for _ in range(1000))))) == {dict, RecordError}


def test_a_schema_that_does_not_compile_is_named(server, read):
    (error,) = read(server.add("message {", "PROTOBUF") + b"\0")
    assert (error.code, "schema 1 cannot be read" in error.message) == ("unknown_schema", True)
