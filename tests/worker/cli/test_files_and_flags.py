"""Files as libraries and people save them, and flags as people repeat them, through the commands."""

import json
import random

import duckdb
import pandas as pd
import pytest

from streamwood import Forest
from streamwood.errors import SettingsError
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.files.source import DataSource
from streamwood_worker.operations.change import added_up
from tests.model.streams import settings_for
from tests.worker.cli.running import run_cli
from tests.worker.cli.test_field_reports import answers, evaluate, outcome

DRAW = random.Random(1)
REGIONS = ["NA", *DRAW.choices(["NA", "EU", "AS"], k=399)]
# In capitals, the first two names sort the other way round.
ORDERS = pd.DataFrame({name: [round(DRAW.random(), 3) for _ in REGIONS] for name in ("net_kg", "nets", "km")})
ORDERS = ORDERS.assign(region=REGIONS, late=ORDERS["net_kg"] + ORDERS["nets"] > 1)
CSV = ORDERS.to_csv(index=False)
HEADER, ROWS = CSV.split("\n", 1)


@pytest.fixture
def save(tmp_path):
    def file(content, name="data"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        else:
            as_text = content.astype(dict.fromkeys(content.select_dtypes(exclude=["number", "bool"]), object))
            duckdb.from_df(as_text).write_parquet(str(path))
        return path

    return file


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    (path := tmp_path_factory.mktemp("clean") / "data").write_text(CSV)
    return outcome(evaluate(path))


def records(path):
    return [record for batch in DataSource(path, Dialect()).batches() for record in batch]


def test_a_repeated_list_flag_adds_up(save, tmp_path):
    flags = ("--ignore", "km", "--ignore", "nets,region", "--class-weight", "true=2", "--class-weight", "false=3")
    assert list(evaluate(save(CSV), *flags, "--model-out", tmp_path / "model").json["importances"]) == ["net_kg"]
    assert run_cli("inspect", tmp_path / "model", "--json").json["settings"]["class_weight"] == {"true": 2, "false": 3}


def test_a_flag_that_lets_an_ignored_field_back_in_is_named(save):
    path, config = save(CSV), save('ignore = ["km"]', "toml")
    assert "km is no longer left out" in evaluate(path, "--config", config, "--ignore", "nets").err
    assert "Warning" not in evaluate(path, "--config", config, "--ignore", "nets,km").err


def test_change_adds_to_the_models_lists():
    stored = settings_for(ignore=["a", "b"], class_weight={"true": 5, "false": 2})
    flags = {"ignore": ("c", "a"), "class_weight": {"True": 9.0}}
    assert added_up(stored, flags, (), ()) == {"ignore": ("a", "b", "c"), "class_weight": {"false": 2, "True": 9}}
    assert added_up(stored, flags, ("ignore", "class_weight"), ()) == flags
    assert added_up(stored, {}, (), ["a"]) == {"ignore": ("b",)}
    joined = settings_for(ignore=["a", "*.a_vs_usual_*"], label_wait="1d", entities=["card"])
    assert added_up(joined, {}, (), ["a"]) == {"ignore": ()}
    with pytest.raises(SettingsError, match="--unignore is 'c'"):
        added_up(stored, {}, (), ["c"])


@pytest.mark.parametrize("command", ["evaluate", "fit"])
def test_a_region_called_na_is_learned_as_a_field_and_as_a_class(save, tmp_path, command):
    lines = ["region,zone", *(f"{region},{region.lower()}" for region in REGIONS), *[",eu"] * 5]
    path, model = save("\n".join(lines)), tmp_path / "model"
    run = run_cli(command, path, "--target", "zone", "--trees", 5, "--model-out", model, "--json")
    assert (run.json["rows"], run.json["unlabelled"]) == (405, 0)
    assert [each["prediction"] for each in answers(model, save("region\nNA\nEU\nAS", "new"))] == ["na", "eu", "as"]


def test_na_among_numbers_is_as_an_empty_cell(save):
    def with_gaps(spellings):
        km = [spellings[row % len(spellings)] if row % 3 == 0 else km for row, km in enumerate(ORDERS["km"])]
        late = [spellings[0] if row % 10 == 0 else late for row, late in enumerate(ORDERS["late"])]
        return evaluate(save(ORDERS.assign(km=km, late=late).to_csv(index=False)))

    run = with_gaps(["NA", "na", "n/a", "Null", "#N/A"])
    assert (outcome(run), run.json["rows"], "mixed" in run.err) == (outcome(with_gaps([""])), 360, False)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (ORDERS.to_csv(), "holds row numbers"),
        (ORDERS.set_axis(DRAW.sample(range(9000), 400)).to_csv(), "holds row numbers"),
        (ORDERS.set_axis(pd.MultiIndex.from_product([range(20), range(20)])).to_csv(), "column 2"),
        (ORDERS.to_csv(sep=" ", index_label=False), "holds row numbers"),  # as R's write.table does
        (ORDERS.to_csv(index_label="Unnamed: 0"), "row numbers, so it is left out"),
        (ORDERS.assign(__index_level_0__=range(400)), "row numbers, so it is left out"),
        (f"{HEADER}\nkg,,km,,\n{ROWS}", "units"),
        (f"{HEADER}\n,,[km],,\n{ROWS}", "units"),
        (f"{HEADER}\nNet weight,Nets,Distance,Region,Was late\nkg,-,km,text,yes/no\n{ROWS}", "2 row(s) of units"),
        (f"{CSV}Total,{ORDERS['nets'].sum():.1f},,,\n", "holds the sums"),
        (ORDERS[:9].to_csv(index=False) + ORDERS[9:].to_csv(index=False), "comes again"),
    ],
    ids=["index", "filtered", "levels", "R", "twice", "Parquet", "units", "unit", "descriptions", "total", "cat"],
)
def test_row_numbers_units_and_totals_are_left_out(save, clean, content, told):
    run = evaluate(save(content))
    assert (outcome(run), told in run.err) == (clean, True)


def test_an_unnamed_column_and_a_stray_word_that_are_data_are_kept(save):
    assert "column0" in evaluate(save(ORDERS.to_csv()), "--numeric", "column0").json["importances"]
    assert len(records(save("brand,price\nShell,2\nBP,2\nEsso,2\nTotal,3\n"))) == 4
    assert records(save(",x\n2026-01-31,1\n")) == [{"column0": "2026-01-31", "x": 1}]
    for text in ("x\nlots\n2\n3\n", "id,x\na,lots\nb,2\nc,3\n", "x,z,c\nlots,few,EU\n1,2,EU\n3,4,AS\n"):
        assert records(save(text))[0]["x"] == "lots"


def test_a_named_index_in_pandas_notes_is_named(tmp_path):
    notes = {"index_columns": ["nr"], "columns": [{"field_name": "nr", "pandas_type": "int64"}]}
    rows, options = (
        "SELECT range * 7 AS nr, range % 2 AS late FROM range(50)",
        f"KV_METADATA {{pandas: '{json.dumps(notes)}'}}",
    )
    duckdb.sql(f"COPY ({rows}) TO '{tmp_path / 'data'}' (FORMAT parquet, {options})")
    assert "'nr' was the index" in evaluate(tmp_path / "data").err
    assert "was the index" not in evaluate(tmp_path / "data", "--ignore", "nr").err


@pytest.mark.parametrize(
    "form", [lambda own: own.to_csv(index=False), lambda own: own.to_json(orient="records", lines=True), pd.DataFrame]
)
def test_names_in_capitals_give_the_same_predictions(save, tmp_path, clean, form):
    capitals, model = save(form(ORDERS.rename(columns=str.upper)), "capitals"), tmp_path / "model"
    assert evaluate(capitals).json["log_loss"] == clean["log_loss"]
    evaluate(path := save(CSV), "--model-out", model)
    assert answers(model, capitals) == answers(model, path)


def test_nested_names_in_capitals_are_read_as_the_model_has_them(save, tmp_path):
    model = Forest("late", "classification", trees=5)
    model.learn([{"card": {"age": age % 9}, "late": age % 9 > 4} for age in range(200)])
    model.save(tmp_path / "model")
    asked = save('{"ID": 1, "CARD": {"Age": 8}}\n{"ID": 2, "CARD": {"Age": 1}}')
    assert [(each["id"], each["prediction"]) for each in answers(tmp_path / "model", asked)] == [(1, True), (2, False)]


@pytest.mark.parametrize(
    ("ending", "form"),
    [
        ("snappy.parquet", pd.DataFrame),
        ("csv", lambda own: own.to_csv()),
        ("json", lambda own: own.to_json(orient="records", lines=True)),
    ],
)
def test_a_folder_of_parts_is_read_as_one_file(save, tmp_path, clean, ending, form):
    for number, start in enumerate([0, 1, *range(40, 400, 40)]):
        save(form(ORDERS[start : 1 if start == 0 else start // 40 * 40 + 40]), f"table/part-{number}.{ending}")
    for name in ("_SUCCESS", "_committed_1", f".part-0.{ending}.crc", "_logs/history"):
        save("no data", f"table/{name}")
    save("", f"table/part-11.{ending}")
    assert outcome(evaluate(tmp_path / "table")) == clean
    assert "overwrite" in evaluate(tmp_path / "table", "--model-out", tmp_path / f"table/part-0.{ending}").err


@pytest.mark.parametrize("form", [pd.DataFrame, lambda own: pd.DataFrame(own).to_csv(index=False)])
def test_partitions_become_fields_and_parts_may_differ_in_theirs(save, tmp_path, form):
    save(form({"x": [3], "new": ["b"]}), "table/month=10/town=__HIVE_DEFAULT_PARTITION__/000000_0")
    save(form({"x": [1, 2]}), "table/month=2/town=New%20York/000000_0")
    assert [
        {name: value for name, value in own.items() if value is not None} for own in records(tmp_path / "table")
    ] == [
        {"month": 2, "town": "New York", "x": 1},
        {"month": 2, "town": "New York", "x": 2},
        {"month": 10, "x": 3, "new": "b"},
    ]
    assert "sorted by label" in evaluate(tmp_path / "table", target="month").err


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("_delta_log/0.json", "{}", "a Delta table"),
        ("metadata/v1.metadata.json", "{}", "an Iceberg table"),
        ("_temporary/0/part-2.parquet", "PAR1", "has not finished"),
        ("README.md", "# Orders", "README.md is not the same kind of file"),
        ("part-2.parquet", "PAR1\x15 cut short", "part-2.parquet, this Parquet file is damaged"),
    ],
)
def test_a_folder_that_is_not_one_whole_table_is_refused(save, tmp_path, name, content, told):
    save(ORDERS, "table/part-0.parquet"), save(ORDERS, "table/part-1.parquet"), save(content, f"table/{name}")
    run = evaluate(tmp_path / "table")
    assert (run.code, told in run.err) == (2, True)
