import csv
import json
import random
import tomllib
from datetime import UTC, datetime

import duckdb
import numpy as np
import pandas as pd
import pytest

from streamwood import Forest, SettingsError, StreamwoodError
from streamwood.events import sorting, spool
from tests.worker.cli.running import run_cli

START = 1_768_435_200  # 15 January 2026
JOB = """
target = "returned"
task = "classification"
label_wait = "1h"
default_label = false
time_field = "time"
trees = 5
refit = false
categorical = ["shop"]

[tables.shops]
key = "code"
on = "shop"
file = "shops"

[tables.products]
key = "product"
on = "items.product"
file = "products"

[streams.refunds]
key = "shop"
file = "refunds"
"""


def iso(seconds):
    return f"{datetime.fromtimestamp(START + seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


draw = random.Random(1)
CODES = ["007", "7", "12e3", "12000", *(f"s{n}" for n in range(8))]
SHOPS = [{"code": code, "rating": n + 0.5, "kind": "=stall" if n % 2 else "store"} for n, code in enumerate(CODES)]
RATINGS = {shop["code"]: shop["rating"] for shop in SHOPS}
PRODUCTS = [{"product": f"p{n}", "price": 1.5 * n} for n in range(9)]
REFUNDS = [{"time": iso(300 * n), "shop": draw.choice(CODES), "amount": draw.randrange(99) + 0.25} for n in range(120)]
for refund in REFUNDS[60:]:  # so that a text is served only from some event on
    refund["why"] = draw.choice(["late", "broken"])
EVENTS = [
    {"id": n, "time": iso(60 * n + 30), "shop": draw.choice(CODES), "due": START + 3600 * n}
    | {"items": [{"product": f"p{draw.randrange(9)}", "quantity": 1 + item} for item in range(draw.randint(1, 3))]}
    for n in range(600)
]
LABELS = [
    {"id": event["id"], "time": iso(60 * event["id"] + 90), "returned": True}
    for event in EVENTS
    if draw.random() < (0.8 if RATINGS[event["shop"]] < 4 else 0.1)
]
SOURCES = {"shops": SHOPS, "products": PRODUCTS, "refunds": REFUNDS}


@pytest.fixture
def evaluate(tmp_path):
    """A file is given as its text, or as records for JSON Lines. None leaves it as it is."""

    def run(*flags, job=JOB, **files):
        for name, own in ({"events": EVENTS, "labels": LABELS, **SOURCES, "job.toml": job} | files).items():
            if own is not None:
                (tmp_path / name).write_text(own if isinstance(own, str) else "\n".join(map(json.dumps, own)))
        names = (tmp_path / name for name in ("events", "labels", "job.toml"))
        return run_cli("evaluate", next(names), "--labels", next(names), "--config", next(names), *flags)

    return run


@pytest.fixture
def served(evaluate, tmp_path):
    def run(*flags, **files):
        done = evaluate("--features-out", tmp_path / "out.parquet", *flags, **files)
        assert done.code == 0, done.err
        return duckdb.sql(f"SELECT * REPLACE (epoch(time) AS time) FROM '{tmp_path / 'out.parquet'}'").df()

    return run


@pytest.fixture(scope="module")
def replayed():
    forest = Forest(**tomllib.loads(JOB))
    return forest, forest.replay(EVENTS, LABELS, sources=SOURCES, features=True)


def assert_same(found, features):
    assert set(found) - {"id", "time", "returned"} == set(features)
    for name, values in features.items():
        assert [None if pd.isna(v) else v for v in found[name]] == [None if pd.isna(v) else v for v in values], name


def test_each_event_gets_its_own_row_of_the_table_and_the_file_has_what_python_has(served, replayed):
    found, (_, result) = served(), replayed
    assert_same(found, result.features)
    assert found["shops.rating"].tolist() == [RATINGS[event["shop"]] for event in EVENTS]
    assert found["items.length"].tolist() == [len(event["items"]) for event in EVENTS]
    assert found["refunds.why.last"][:300].isna().all() and set(found["refunds.why.last"].dropna()) == {
        "late",
        "broken",
    }
    assert found["due"].tolist() == [event["due"] for event in EVENTS]  # epoch times stay numbers
    assert found["time"].tolist() == [START + 60 * n + 30 for n in found["id"]]
    assert [None if pd.isna(own) else own for own in found["returned"]] == result.labels.tolist()
    assert result.labels[-1] is None


def test_files_as_people_save_them_in_any_order_give_the_same_features(served, replayed, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "HELD_BYTES", 1)
    monkeypatch.setattr(sorting, "_RUN_BYTES", 5_000)
    shops = "CODE;rating;kind\r\n" + "".join(f"{s['code']};{s['rating'] // 1:.0f},5;{s['kind']}\r\n" for s in SHOPS)
    (tmp_path / "refunds").mkdir()
    for part in range(3):
        rows = [f"{datetime.fromisoformat(r['time']):%d/%m/%Y %H:%M},{r['shop']},{r['amount']}" for r in REFUNDS]
        rows = [f"{row},{refund.get('why', '')}" for row, refund in zip(rows, REFUNDS, strict=True)]
        (tmp_path / "refunds" / f"part-{part}.csv").write_text(
            "\n".join(["time,shop,amount,why", *rows[part::3][::-1]])
        )
    (text := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, EVENTS[::-1])))
    duckdb.sql(f"COPY (FROM '{text}') TO '{tmp_path / 'events'}' (FORMAT parquet)")
    assert_same(served(events=None, shops=shops, refunds=None)[::-1], replayed[1].features)


def test_frames_keep_their_arrays(replayed):
    frames = {name: pd.DataFrame(rows) for name, rows in SOURCES.items()}
    events = pd.DataFrame([event | {"items": np.array(event["items"])} for event in EVENTS])  # as read_parquet gives
    result = Forest(**tomllib.loads(JOB)).replay(events, pd.DataFrame(LABELS), frames, features=True)
    assert_same(result.features, replayed[1].features)


def test_a_change_counts_from_when_it_was_made_and_a_delete_removes_the_row(served):
    def change(op, minute, **rows):
        return {"op": op, "source": {"ts_ms": 1000 * (START + 60 * minute)}, "before": None, "after": None, **rows}

    row = {"code": "7", "rating": 1.0, "time": iso(-60)}  # it keeps the time of its creation
    shops = [change("r", 999, after=row), change("u", 100, after=row | {"rating": 2.0})]
    shops += [change("d", 200, before={"code": "7"}), None, change("c", 300, after={"code": "7", "rating": 3.0})]
    refund = {"shop": "7", "time": iso(0)}
    refunds = [change("c", 0, after=refund), change("u", 5, after=refund), change("d", 9, before=refund)]
    found = served("--envelope", "debezium", shops=shops, refunds=refunds)
    expected = [[1, 2, -1, 3, 3, 3][event["id"] // 100] if event["shop"] == "7" else -1 for event in EVENTS]
    assert found["shops.rating"].fillna(-1).tolist() == expected
    assert found.filter(like="refunds.count").max().max() <= 1


def test_the_csv_is_safe_and_the_report_says_what_each_source_added(evaluate, replayed, tmp_path):
    refunds = [*REFUNDS[:4], {"shop": "7"}, *REFUNDS[4:], {"shop": "7"}]
    run = evaluate("--json", "--features-out", tmp_path / "out.csv", refunds=refunds)
    rows = list(csv.DictReader((tmp_path / "out.csv").open()))
    assert {row["shops.kind"] for row in rows} == {"'=stall", "store"}
    assert {row["returned"] for row in rows} == {"true", "false", ""}
    assert "set aside 2 row(s) of refunds. The first is row 5" in run.err
    assert "are skipped" not in run.err and "arrays (1): items" in run.err
    shops, importances = run.json["sources"]["shops"], run.json["importances"]
    assert shops == replayed[1].sources["shops"]
    assert (shops["kind"], shops["rows"]["taken"], shops["matched_share"]) == ("table", len(SHOPS), 1)
    assert shops["importance"] == pytest.approx(sum(v for name, v in importances.items() if name.startswith("shops.")))
    assert "shops.rating" in shops["features"] and run.json["sources"]["items"]["kind"] == "field"


def test_a_table_that_gives_the_target_away_is_named_and_can_be_ignored(evaluate):
    job = JOB + '[tables.orders]\nkey = "id"\nfile = "orders"\n'
    returned = {label["id"] for label in LABELS}
    orders = [{"id": event["id"], "state": "back" if event["id"] in returned else "kept"} for event in EVENTS]
    run = evaluate(job=job, orders=orders)
    assert "the field 'orders.state' alone all but gives 'returned'" in run.err
    assert ["orders", "(table)", "600", "100.0%"] in [line.split()[:4] for line in run.out.splitlines()]
    run = evaluate("--ignore", "orders.state", "--json", job=job, orders=orders)
    assert "Warning" not in run.err and run.json["sources"]["orders"]["features"] == []


def test_a_warm_start_counts_no_row_twice_and_predict_uses_the_saved_sources(evaluate, served, replayed, tmp_path):
    model, (forest, result) = tmp_path / "model", replayed
    early, late = ([own for own in LABELS if (own["time"] <= EVENTS[299]["time"]) == side] for side in (True, False))
    assert evaluate("--model-out", model, "--keep-records", events=EVENTS[:300], labels=early).code == 0
    found = served("--model", model, "--model-out", model, events=EVENTS[300:], labels=late)
    counts = {name: values[300:] for name, values in result.features.items() if name.startswith("refunds.count")}
    counts = {name: values for name, values in counts.items() if not np.isnan(values).all()}
    assert counts
    assert_same(found[list(counts)], counts)

    requests = [EVENTS[-1] | {"id": code, "shop": code, "time": iso(36_000)} for code in ("007", "s7")]
    (tmp_path / "next").write_text("\n".join(map(json.dumps, requests)))
    forest.save(model)
    run = run_cli("predict", model, tmp_path / "next")
    shares = [json.loads(line)["probabilities"]["true"] for line in run.out.splitlines()]
    assert (shares, run.err) == (forest.predict_proba(requests)[:, 1].tolist(), "")
    assert shares[0] > 0.5 > shares[1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"job": JOB.replace('file = "shops"', "")}, "[tables.shops] has no file"),
        ({"shops": None}, "No such file or directory. That is the file of [tables.shops]"),
        ({"shops": "codes,rating\na,1"}, "The key 'code' of [tables.shops] is not a field of"),
        ({"refunds": "timed,shop\n2026-01-15,a"}, "The nearest are 'timed'"),
        ({"shops": "code,time\na,01/02/2026"}, "holds '01/02/2026', which is not a time"),
        ({"job": JOB.replace("items.product", "items.products")}, "The nearest are 'items.product'"),
        ({"job": 'entities = ["shops.kinds"]' + JOB}, "The nearest are 'shops.kind'"),
        ({"events": "id,time,shop,items\n1,2026-01-15,a,[{'product': 1}]"}, "are not JSON arrays"),
    ],
)
def test_a_source_that_cannot_be_joined_is_refused(evaluate, change, words):
    run = evaluate(**change)
    assert run.code == 2 and words in run.err


def test_no_output_overwrites_a_source_and_fit_takes_none(evaluate, tmp_path):
    for flag in ("--predictions-out", "--features-out", "--model-out"):
        assert "would overwrite" in evaluate(flag, tmp_path / "refunds").err
    run = run_cli("fit", tmp_path / "labels", "--config", tmp_path / "job.toml", "--model-out", tmp_path / "model")
    assert "cannot look up tables and streams" in run.err


def test_python_refuses_sources_that_do_not_fit_the_settings():
    forest = Forest(**tomllib.loads(JOB))
    with pytest.raises(SettingsError, match="its rows are not given"):
        forest.replay(EVENTS, LABELS)
    with pytest.raises(SettingsError, match="sources has 'shop'"):
        forest.replay(EVENTS, LABELS, SOURCES | {"shop": SHOPS})
    with pytest.raises(StreamwoodError, match=r"The key 'code' .* sources\['shops'\]"):
        forest.replay(EVENTS, LABELS, SOURCES | {"shops": PRODUCTS})
    with pytest.raises(SettingsError, match="cannot look up tables"):
        forest.learn(LABELS)
