"""The flat path for a few requests, against the batch; and the records that `learn_one` keeps waiting."""

import json
import pickle
import warnings
from datetime import date

import numpy as np
import pytest

from streamwood import Forest, RecordError
from streamwood.ensemble import Ensemble
from streamwood.ensemble.answers import answer_batch, decide_batch, set_decision
from streamwood.records.columns import Columns
from streamwood.records.decoder import Payloads, to_columns
from tests.model.streams import KINDS, TASKS, forest, settings_for, threshold_stream, untidy_stream

ODD = [
    *(None, True, 0, -0.0, -200, 7, 1.5, 2**53 + 1, 10**400, 1e308, -1e308, float("nan"), float("inf")),
    *(1_767_225_600, 1_767_225_600_000, 20260131, "", " ", "NA", "nan", "-", "none", "7", " 0.25 ", "1e999", "TRUE"),
    *("red", "RED", "shop 3", "1,5", "5 kg", "5 g", "$12", "03/06/2026", "2024-03-05", "2024-03-05T10:00:00+02:00"),
    *("10:30", "1767225600", "#00000000002a", [1], {"b": 0.5}, {}, b"x", date(2024, 3, 5), np.float32(0.5), np.ones(2)),
]
NAMES = ["a", "inner", "colour", "shop", "day", "sent", "local", "mass", "account", "ticket", "A", "new", "id", "y", ""]


def stream(task):
    """With epoch times, local dates, units and large numbers too."""
    records = [record for record in untidy_stream(1_200, task) if isinstance(record, dict)]
    for row, record in enumerate(records):
        b = record["inner"]["b"]
        record |= {"sent": 1_767_225_600_000 + int(b * 1e9), "local": f"{28 - row % 28}/03/2024", "id": row}
        record["y"] = record["y"] and (record["y"] / 9 + int(b * 200) % 5 if task == "regression" else int(b * 200) % 3)
        record |= {"mass": f"{b * 9:.1f} kg", "account": 10**10 * (row % 9) + 10**9, "shop": f"shop {int(b * 200)}"}
    return records


def as_a_batch(model, records):
    batch = next(model.decoder.batches(records, labelled=False))
    return answer_batch(model.state, batch, decide_batch(model.state, batch, None))


@pytest.mark.parametrize(
    ("task", "rules", "given"),
    [
        *((task, None, {"ensemble": ensemble}) for task, ensemble in KINDS),
        ("classification", 1, {"label_delay": 64, "missing": ["none", "-200"]}),
        ("regression", 2, {"label_delay": 64, "refit": False}),
        ("regression", None, {"numeric": ["a", "mass"], "categorical": ["account"], "ignore": ["day"]}),
    ],
)
def test_every_answer_is_the_batchs_to_the_bit(task, rules, given):
    model, records = Ensemble(settings_for(task, trees=10, **given), record_rules=rules), stream(task)
    model.learn(records)
    assert model.vocabulary.sources or task == "classification"  # a target table
    plain = [record for record in records[-100:] if record["colour"] != "NA" and "tags" not in record]
    changed = [
        plain[(7 * n + v) % len(plain)] | {name: ODD[v]} for n, name in enumerate(NAMES) for v in range(len(ODD))
    ]
    taken = []
    for record in (*plain, *changed, *({name: 0.5} for name in NAMES), {}, [1], {1: 2, "a": 0.5}):
        taken.append(found := model.one_by_one.answers([record]))
        assert found is None or repr(found) == repr(as_a_batch(model, [record])), record
    assert None not in taken[: len(plain)] and np.mean([found is not None for found in taken]) > 0.5
    for records in (Payloads([json.dumps(record).encode() for record in plain[:3]]), next(to_columns(plain[:3]))):
        assert model.one_by_one.answers(records) == as_a_batch(model, plain[:3])


def test_what_cannot_be_read_is_left_to_the_batch():
    model = forest(trees=5)
    model.learn(threshold_stream(300))
    stamps = Columns(1, {"a": np.array(["2024-03-05"], "datetime64[s]"), "b": np.ones(1)})
    for records in (Payloads([b"{"]), Payloads([None]), stamps):
        assert model.one_by_one.answers(records) is None and model.answers(records) == as_a_batch(model, records)


@pytest.mark.parametrize("task", TASKS)
def test_it_follows_the_model_as_that_changes(task):
    model = forest(task, trees=10)
    for row, record in enumerate(threshold_stream(450, flip_at=300)):
        assert model.answers([record]) == as_a_batch(model, [record])
        if row == 350:
            model.follow_delay(64)
        elif row == 400 and task == "classification":
            set_decision(model.state, {"threshold": 0.99, "positive_class": "true"})
        else:
            model.learn([record | {"y": record["y"] if task == "classification" else record["a"]}])


@pytest.mark.parametrize("task", TASKS)
def test_records_that_wait_leave_no_trace(task):
    records = [record for record in untidy_stream(1_300, task) if isinstance(record, dict) and record["y"] is not None]
    singly, twin = Forest("y", task, trees=5), forest(task, trees=5)
    for row, record in enumerate(records):
        x = {name: value for name, value in record.items() if name != "y"} | {"inner": dict(record["inner"])}
        singly.learn_one(x, record["y"])
        x["inner"]["b"] = x["colour"] = None  # the caller's to use again
        if row == 100:
            twin.learn(records[:101])
            assert singly.predict_one(record) == twin.answers([record])[0]["prediction"]
    twin.learn(records[101:])
    assert pickle.loads(pickle.dumps(singly))._ensemble.to_bytes() == twin.to_bytes()


def test_a_record_that_cannot_be_used_is_refused_by_its_own_call():
    model = Forest("y", "regression", trees=5)
    for record in threshold_stream(300):
        model.learn_one(record, record["a"])
    for x, y in (({"a": 1}, "many"), ({"a.b": 1, "a": {"b": 2}}, 0.5), ({"a": 1}, 1e300)):
        with pytest.raises(RecordError):
            model.learn_one(x, y)
    with pytest.warns(UserWarning, match="far outside"):
        model.learn_one({"a": 1}, 1e9)
    with warnings.catch_warnings(action="error"):
        assert model.predict_one({"a": 0.5}) == pytest.approx(0.5, abs=0.2)
