import json
import math
import os
import random
from types import SimpleNamespace

import msgpack
import pytest

from streamwood.ensemble import Ensemble
from streamwood.records.decoder import Payloads
from streamwood.records.wire import MAX_RECORD_BYTES, decode, decode_all, is_messagepack
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.roles.dead_letters import dead_letter
from streamwood_worker.roles.replies import EXPLAIN_HEADER, Replies
from streamwood_worker.roles.served import Served
from tests.worker.messages import message
from tests.worker.mutations import mutated

RECORD = {"id": "tx-1", "amount": 12.5, "card": {"age_days": 3, "tags": [1, None]}, "at": "2026-01-02", "y": True}


def test_both_encodings_give_the_same_record_in_one_batch():
    values = [json.dumps(RECORD).encode(), msgpack.packb(RECORD), b"\xef\xbb\xbf " + json.dumps(RECORD).encode()]
    assert decode_all(values) == ([RECORD] * 3, {})


def test_numbers_that_are_not_finite_arrive_as_floats():
    record = decode(b'{"a": NaN, "b": 1e999, "c": -Infinity}')
    assert (math.isnan(record["a"]), record["b"], record["c"]) == (True, math.inf, -math.inf)


@pytest.mark.parametrize(
    ("value", "code"),
    [
        (None, "empty"),
        (b"", "empty"),
        (b"{", "undecodable"),
        (b"\xff", "undecodable"),
        (b'{"a": "\xff"}', "undecodable"),
        (b'{"a": "\\ud800"}', "undecodable"),
        (b'{"a": ' + b"9" * 5000 + b"}", "undecodable"),
        (b"\x00\x00\x00\x00\x01{}", "undecodable"),
        (b"\x81\x01\x02", "undecodable"),
        (b"\xdf\xff\xff\xff\xff", "undecodable"),
        (b"\x81\xa1a\xdd\xff\xff\xff\xff", "undecodable"),
        (b"[" * 500_000, "too_deep"),
        (b"\x81\xa1a" * 300_000, "too_deep"),
        (b'{"a": "' + b"x" * MAX_RECORD_BYTES + b'"}', "too_large"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_bad_value_spoils_only_itself(value, code):
    records, failures = decode_all([b"{}", value, b"{}"])
    assert records == [{}, None, {}]
    assert {row: error.code for row, error in failures.items()} == {1: code}


def test_fuzzed_values_are_learned_or_set_aside_and_always_answered():
    settings = WorkerSettings.parse({"name": "m", "target": "y", "task": "classification", "trees": 5})
    forest, replies, draw = Ensemble(settings.model_settings()), Replies(settings), random.Random(1)
    served = Served(forest, SimpleNamespace(setup=SimpleNamespace(shards=1)), "version", {}, shards=1, published_at=0)
    exotic = {"id": msgpack.Timestamp(1), b"key": b"\xff", "x": msgpack.ExtType(5, b"x"), "y": 2**64 - 1}
    seeds = [json.dumps(RECORD).encode(), msgpack.packb(RECORD), msgpack.packb(RECORD | exotic)]
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 20))):
        values = [mutated(draw.choice(seeds), draw) for _ in range(200)]

        lesson = forest.learn(Payloads(values))
        assert all(lesson.rejected[row].code == error.code for row, error in decode_all(values)[1].items())
        assert len(lesson.outcomes.rows) + len(lesson.rejected) + lesson.unlabelled == len(values)
        for row, error in lesson.rejected.items():
            assert json.loads(dead_letter(message(row, values[row]), error, True)[1])["offset"] == row

        given = replies.answers(Payloads(values), [[(EXPLAIN_HEADER, b"")]] * len(values), served)
        answers, statuses = replies.encoded(given, values, served)
        assert list(map(is_messagepack, answers)) == list(map(is_messagepack, values))
        assert [decode(answer)["status"] for answer in answers] == statuses
    assert Ensemble.from_bytes(forest.to_bytes()).records_learned == forest.records_learned > 0
