"""Inputs of the kinds that users of other tools have reported. Each gives its right result, or is named.

Those that need Kafka are in tests/integration/worker/test_envelopes.py, and those about shift in test_shift.py.
"""

import json
import random
import warnings
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import NAMESPACE_URL, uuid5

import numpy as np
import pandas as pd
import pytest

from streamwood import Forest
from tests.worker.cli.running import run_cli

CENTS = random.Random(1).sample(range(100, 100_000), 1000)
ORDERS = [{"id": number, "amount": cents / 100, "late": cents > 50_000} for number, cents in enumerate(CENTS)]
TIMES = [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=n // 3, seconds=n * 7919 % 86_400) for n in range(1000)]
SMALL = ("--trees", 5, "--no-refit")


@pytest.fixture
def write(tmp_path):
    def file(lines, name="data"):
        text = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return file


def evaluate(path, *flags, target="late"):
    return run_cli("evaluate", path, "--target", target, *SMALL, "--json", *flags)


def outcome(run):
    return {name: run.json.get(name) for name in ("task", "rows", "log_loss", "rmse", "importances")}


def answers(model, path, *flags):
    run = run_cli("predict", model, path, *flags)
    assert run.code == 0, run.err
    return list(map(json.loads, run.out.splitlines()))


def codes(answer):
    return [warning["code"] for warning in answer.get("warnings", ())]


def quietly(call, *arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return call(*arguments)


def in_base64(cents):
    return b64encode(cents.to_bytes(cents.bit_length() // 8 + 1, signed=True)).decode()


def changes(order):
    blank, touched = order | {"late": None}, order | {"note": "seen"}
    for op, before, after in [("c", None, blank), ("u", blank, order), ("u", order, touched), ("d", touched, None)]:
        yield {"op": op, "before": before, "after": after, "ts_ms": 1_767_225_600_000, "source": {"lsn": order["id"]}}
    yield None


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_an_array_asked_of_a_model_of_a_frame_is_warned_of(method):
    frame, model = pd.DataFrame(ORDERS), Forest("late", "classification", trees=5)
    model.learn(frame)
    quietly(getattr(model, method), frame)
    with pytest.warns(UserWarning, match="none of the model's fields, such as 'amount'") as caught:
        getattr(model, method)(frame.drop(columns="late").to_numpy())
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("method", ["learn", "fit"])
@pytest.mark.parametrize(
    "column",
    [
        lambda amounts: pd.cut(amounts, [0, 250, 500, 1000]),
        lambda amounts: pd.to_timedelta(amounts, "min"),
        lambda amounts: pd.to_datetime(amounts // 500 * 400, unit="D").dt.to_period("Y"),
        lambda amounts: amounts.map(lambda amount: Decimal(str(amount))),
        lambda amounts: amounts.map(lambda amount: uuid5(NAMESPACE_URL, str(amount > 500))),
        lambda amounts: amounts.map(lambda amount: {"inner": amount}),
        lambda amounts: amounts.astype("Float64"),
        lambda amounts: (amounts > 500).astype("boolean"),
        lambda amounts: amounts.astype("Sparse[float]"),
    ],
    ids=["cut", "timedelta", "period", "decimal", "uuid", "object", "nullable", "boolean", "sparse"],
)
def test_a_column_of_any_usable_type_is_learned(column, method):
    frame, model = pd.DataFrame(ORDERS), Forest("late", "classification", trees=5)
    frame["amount"] = column(frame["amount"])
    quietly(getattr(model, method), frame)
    assert np.mean(model.predict(frame) == frame["late"]) > 0.99


@pytest.mark.parametrize("method", ["learn", "fit"])
@pytest.mark.parametrize("value", [lambda n: 1j, lambda n: b"x", lambda n: [1], lambda n: object(), "ticket {}".format])
def test_a_column_that_is_not_learned_is_named(value, method):
    with pytest.warns(UserWarning, match="The field 'odd'"):
        getattr(Forest("late", "classification", trees=5), method)(
            pd.DataFrame(ORDERS).assign(odd=list(map(value, CENTS)))
        )


def test_connects_decimals_are_read_by_their_schema_and_named_without_one(write):
    amount = {"field": "amount", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
    schema = {"type": "struct", "fields": [amount | {"parameters": {"scale": "2"}}]}
    bare = [order | {"amount": in_base64(cents)} for order, cents in zip(ORDERS, CENTS, strict=True)]
    path = write({"schema": schema, "payload": each} for each in bare)
    assert outcome(evaluate(path, "--envelope", "connect")) == outcome(evaluate(write(ORDERS, "twin")))
    for run in (evaluate(path), evaluate(path, target="payload.late")):
        assert 'envelope = "connect"' in run.err
    assert "decimals in base64" in evaluate(write(bare), "--envelope", "connect").err


def test_mongodbs_json_in_a_string_is_read(write):
    path = write({"op": "c", "after": json.dumps(order)} for order in ORDERS)
    assert outcome(evaluate(path, "--envelope", "debezium")) == outcome(evaluate(write(ORDERS, "twin")))
    assert 'envelope = "debezium"' in (refusal := evaluate(path).err) and "--no-header" not in refusal


def test_each_of_debeziums_rows_is_learned_once_and_a_flat_request_is_understood(write, tmp_path):
    path = write(change for order in ORDERS for change in changes(order))
    run = evaluate(path, "--envelope", "debezium", "--model-out", tmp_path / "model")
    assert outcome(run) == outcome(evaluate(write(ORDERS, "twin")))
    assert run.json["passed"] == {"unchanged": 1000, "deleted": 1000, "tombstone": 1000}
    asked = write([{"amount": 900}, {"op": "c", "after": {"amount": 20}}, None], "asked")
    assert [(each["prediction"], codes(each)) for each in answers(tmp_path / "model", asked)] == [
        (True, []),
        (False, []),
    ]


def test_a_model_of_unopened_envelopes_says_so_and_warns_of_a_flat_request(write, tmp_path):
    path = write(filter(None, (change for order in ORDERS for change in changes(order))))
    assert 'envelope = "debezium"' in evaluate(path, "--model-out", tmp_path / "model", target="after.late").err
    assert list(map(codes, answers(tmp_path / "model", write([{"amount": 900}], "asked")))) == [["no_known_field"]]


@pytest.mark.parametrize(
    ("spelt", "flags"),
    [
        *[(lambda time, per=per: int(time.timestamp()) * per, ()) for per in (1, 10**3, 10**6, 10**9)],
        (lambda time: str(time.timestamp()), ()),
        *[(f"{{:{form} %H:%M}}".format, ()) for form in ("%m/%d/%Y", "%d.%m.%Y", "%d %B %Y", "%b %d, %Y", "%Y/%m/%d")],
        ("{:%y%m%d %H%M}".format, ("--date-format", "%y%m%d %H%M")),
    ],
)
def test_epoch_times_and_local_dates_are_as_their_iso_twin(write, spelt, flags):
    def stream(spell):
        return [{"placed": spell(time), "late": time.weekday() > 4} for time in TIMES]

    twin = evaluate(write(stream(datetime.isoformat), "twin"))
    rows = ["placed;late", *(f"{each['placed']};{each['late']}" for each in stream(spelt))]
    assert [outcome(evaluate(write(lines), *flags)) for lines in (stream(spelt), rows)] == [outcome(twin)] * 2
    assert twin.json["accuracy"] > 0.97


@pytest.mark.parametrize("command", ["fit", "evaluate"])
@pytest.mark.parametrize(
    ("form", "flags"), [("%m/%d/%Y", ()), ("%d/%m/%Y", ()), ("%Y%m%d", ("--date-format", "%Y%m%d"))]
)
def test_a_model_keeps_how_its_dates_were_read(write, tmp_path, command, form, flags):
    history = write(["placed,late", *(f"{time:{form}},{time.weekday() > 4}" for time in TIMES)])
    assert run_cli(command, history, "--target", "late", "--model-out", tmp_path / "model", *flags).code == 0
    new = [f"{datetime(2026, 3, day):{form}}" for day in (6, 7, 9)]
    run = run_cli("predict", tmp_path / "model", write(["placed", *new], "new"))
    assert ([json.loads(line)["prediction"] for line in run.out.splitlines()], run.err) == ([False, True, False], "")
    assert Forest.load(tmp_path / "model").predict([{"placed": day} for day in new]).tolist() == [False, True, False]


def test_a_model_keeps_its_decimal_mark_and_a_file_that_shows_another_overrules_it(write, tmp_path):
    history = write(["amount;late", *(f"{cents / 50:.2f};{cents > 50_000}".replace(".", ",") for cents in CENTS)])
    evaluate(history, "--model-out", model := tmp_path / "model")
    assert Forest.load(model).predict([{"amount": text} for text in ("1.500", "1,500", "1500,5")]).tolist() == [
        True,
        False,
        True,
    ]
    for lines, expected in ((["1.500", "1,500"], [True, False]), (["1.500", "2.5"], [False, False])):
        found = answers(model, write(["amount;x", *(f"{line};a" for line in lines)], "new"))
        assert [each["prediction"] for each in found] == expected


def test_a_frames_dates_are_read_by_the_whole_column():
    frames = [pd.DataFrame({"placed": [f"{time:{form}}" for time in TIMES]}) for form in ("%m/%d/%Y", "%Y-%m-%d")]
    models = [Forest("late", "classification", trees=5) for _ in frames]
    for model, frame in zip(models, frames, strict=True):
        quietly(model.learn, frame, [time.weekday() > 4 for time in TIMES])
    assert models[0].explain(frames[0][:20]) == models[1].explain(frames[1][:20])


@pytest.mark.parametrize("form", ["${:,.2f}", "{:.2f}%", "{:.2f} kg", "EUR {:.2f}", "{:,.2f}ms"])
def test_numbers_with_a_unit_are_numbers(write, form):
    def rows(spell):
        return ["amount;profit", *(f"{spell(cents / 4)};{spell(cents / 2)}" for cents in CENTS)]

    found = outcome(evaluate(write(rows(form.format)), target="profit"))
    assert (found, found["task"]) == (outcome(evaluate(write(rows(str)), target="profit")), "regression")


@pytest.mark.parametrize("spell", ["{}k".format, lambda cents: f"{cents} {['g', 'kg', 'lb'][cents % 3]}"])
def test_numbers_that_cannot_be_read_are_named(write, spell):
    path = write(["amount,late", *(f"{spell(cents)},{cents > 50_000}" for cents in CENTS)])
    assert "Warning: The field 'amount'" in evaluate(path).err
    refusal = evaluate(path, target="amount")
    assert (refusal.code, "cannot be read as numbers" in refusal.err) == (2, True)


@pytest.mark.parametrize("given", [{}, {"numeric": ["amount"]}])
def test_text_in_a_numeric_field_is_named(given):
    model = Forest("late", "classification", trees=5, **given)
    model.learn([order | {"day": "2026-01-31"} for order in ORDERS])
    asked = [{"amount": value, "day": "2026-02-01"} for value in ("$990.00", "lots", [990], "990", None, "N/A")]
    assert list(map(codes, model.explain(asked))) == [["not_a_number"]] * 3 + [[]] * 3
    assert (
        list(map(codes, model.explain([{"amount": 1, "day": day} for day in ("01/02/2026", 5)])))
        == [["not_a_date"]] * 2
    )


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        (["@relation orders", "@attribute amount numeric", "@data", "1.5,"], "ARFF"),
        (["% A comment", "", "@RELATION orders", "@DATA"], "ARFF"),
        (["+1 1:0.5 3:2e-3", "-1 2:1"], "LIBSVM"),
        (['<?xml version="1.0"?>', "<orders/>"], "XML"),
        (["SQLite format 3\0"], "SQLite"),
        (["ARROW1\0\0"], "Feather"),
    ],
)
def test_another_format_is_named(write, lines, name):
    refusal = evaluate(write(lines))
    assert (refusal.code, name in refusal.err) == (2, True)


def test_fit_prints_the_reports_that_evaluate_prints(write, tmp_path):
    path = write(
        order | {"ticket": f"t{order['id']}", "tags": [], "size": order["id"] % 3 or "small"} for order in ORDERS
    )
    runs = evaluate(path), run_cli("fit", path, "--target", "late", "--model-out", tmp_path / "model", "--json")
    evaluated, fitted = ([line for line in run.err.splitlines() if line.startswith("Warning")] for run in runs)
    assert (fitted, len(fitted), runs[1].json["fields"]) == (evaluated, 3, runs[0].json["fields"])


def test_a_model_of_one_class_says_so(write, tmp_path):
    run = evaluate(write(order | {"late": True} for order in ORDERS), "--model-out", tmp_path / "model")
    assert "every label is 'true'" in run.err
    assert codes(answers(tmp_path / "model", write([{"amount": 1}], "asked"))[0]) == ["one_class"]
    with pytest.warns(UserWarning, match="only ever seen the class 'true'"):
        Forest.load(tmp_path / "model").predict([{"amount": 1}])


@pytest.mark.parametrize(
    ("spell", "told"),
    [(lambda time: time.toordinal() - 693_594, "spreadsheet's dates"), ("{:%Y%m%d}".format, "%Y%m%d")],
)
def test_dates_that_pass_for_plain_numbers_are_named(write, spell, told):
    path = write(["placed,late", *(f"{spell(time)},{time.weekday() > 4}" for time in TIMES)])
    assert (told in evaluate(path).err, "Warning" in evaluate(path, "--numeric", "placed").err) == (True, False)


def in_cities(third):
    cities = ["Köln", "Paris", third, *["Köln", "Paris"] * 100]
    return [order | {"city": city, "late": city == "Paris"} for order, city in zip(ORDERS, cities, strict=False)]


def test_an_accent_is_the_same_whether_it_is_a_character_apart_or_not(write):
    apart, joined = (evaluate(write(in_cities(own))) for own in ("Ko\u0308ln", "Köln"))
    assert (outcome(apart), "Warning" in apart.err) == (outcome(joined), False)


@pytest.mark.parametrize("other", ["PARIS", "Paris.", "\uff30aris"])
def test_a_category_or_class_that_is_spelt_in_two_ways_is_named(write, other):
    path, told = write(in_cities(other)), "'city' holds values that differ only"
    assert told in evaluate(path).err
    assert told in evaluate(path, target="city").err
    assert told not in evaluate(path, "--categorical", "city").err
    assert told not in evaluate(path, "--classes", f"Köln,Paris,{other}", target="city").err


def test_a_header_in_capitals_is_read_under_the_names_that_the_settings_and_the_model_have(write, tmp_path):
    rows = [f"{order['id']},{order['amount']},{order['late']}" for order in ORDERS]
    run = evaluate(write(["ID,amount,Late", *rows]), "--model-out", tmp_path / "model")
    assert outcome(run) == outcome(evaluate(write(ORDERS, "twin")))
    (answer,) = answers(tmp_path / "model", write(["ID,AMOUNT", "7,900"], "asked"))
    assert (answer["id"], answer["prediction"], codes(answer)) == (7, True, [])
