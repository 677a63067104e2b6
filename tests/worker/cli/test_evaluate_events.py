import csv
import json

import numpy as np
import pytest

from ops.rig.events import payments
from streamwood import Forest
from streamwood_worker.demo.payments import SETTINGS
from tests.worker.cli.running import run_cli

EVENTS, LABELS = payments(10_000)
FRAUDS = {label["id"] for label in LABELS}
FLAGS = ("--target", "fraud", "--label-wait", "3d", "--default-label", "false", "--entities", "customer,terminal")


@pytest.fixture
def evaluate(tmp_path):
    def run(*flags, events=EVENTS, labels=LABELS):
        for name, records in (("events.csv", events), ("labels.csv", labels)):
            with (tmp_path / name).open("w", newline="") as file:
                csv.writer(file).writerows([records[0], *(record.values() for record in records)])
        return run_cli("evaluate", tmp_path / "events.csv", "--labels", tmp_path / "labels.csv", "--trees", 5, *flags)

    return run


def test_it_writes_the_answers_of_the_python_api_for_every_event(evaluate, tmp_path):
    summary = evaluate(*FLAGS, "--threshold", 0.1, "--json", "--predictions-out", tmp_path / "out.csv").json
    result = Forest(**SETTINGS, trees=5, threshold=0.1).replay(EVENTS, LABELS)
    rows = list(csv.DictReader((tmp_path / "out.csv").open()))
    assert [row["id"] for row in rows] == [event["id"] for event in EVENTS]
    for row, answer, label, shares in zip(rows, result.predictions, result.labels, result.probabilities, strict=True):
        assert (row["prediction"], row["label"]) == tuple("" if v is None else json.dumps(v) for v in (answer, label))
        if answer is not None:
            assert (answer, float(row["probability"])) == (shares[1] >= 0.1, pytest.approx(shares[int(answer)]))
            assert (float(row["probability_false"]), float(row["probability_true"])) == pytest.approx(
                np.nan_to_num(shares)
            )
    assert [row["time"] for row in rows] == [event["time"] for event in EVENTS]
    assert summary["join"] == result.counts
    assert summary["rows"] == summary["scored"] + summary["not_ready"] == len(EVENTS) - result.counts["waiting"]
    assert 0.1 in [level["threshold"] for level in summary["thresholds"]]


def test_a_budget_holds_week_by_week(evaluate):
    flags = evaluate(*FLAGS, "--budget", "4%", "--json").json["flags"]
    assert flags["share"] == pytest.approx(0.04, rel=0.1)
    assert sum(week["flagged"] for week in flags["weeks"]) == flags["flagged"]
    assert all(0.03 < week["share"] < 0.05 for week in flags["weeks"][1:-1])


def test_costs_are_those_of_the_predictions_that_it_writes(evaluate, tmp_path):
    costs = ("--miss-cost", "amount", "--false-alarm-cost", "5")
    summary = evaluate(*FLAGS, *costs, "--json", "--predictions-out", tmp_path / "out.csv").json
    rows = zip(EVENTS, csv.DictReader((tmp_path / "out.csv").open()), strict=True)
    scored = [
        (event["amount"], row["label"], row["prediction"]) for event, row in rows if row["label"] and row["prediction"]
    ]
    paid = [{("true", "false"): amount, ("false", "true"): 5}.get(tuple(case), 0) for amount, *case in scored]
    assert summary["cost"] == pytest.approx(np.mean(paid)) and summary["cost"] < summary["cost_without_flags"]
    misspelt = evaluate(*FLAGS, *costs, "--miss-cost", "amuont")
    assert misspelt.code == 2 and "amount" in misspelt.err


def test_the_baselines_know_the_labels_that_the_forest_knew(evaluate):
    events = [{"id": n, "time": 1.7e9 + n} for n in range(5000)]
    labels = [event | {"y": event["id"]} for event in events]
    scores = evaluate("--target", "y", "--label-wait", "10s", "--json", events=events, labels=labels).json
    assert scores["baselines"]["last_label"] == 1


def test_tidy_files_get_no_warning_and_unsorted_ones_the_same_predictions_in_their_own_order(evaluate, tmp_path):
    events = list({event["time"]: event for event in EVENTS}.values())

    def written(**files):
        run = evaluate(*FLAGS, "--predictions-out", tmp_path / "out.csv", **files)
        assert "Warning" not in run.err
        return [line.partition(",") for line in (tmp_path / "out.csv").read_text().splitlines()[1:]]

    labels = list({label["time"]: label for label in LABELS if label["id"] in {e["id"] for e in events}}.values())
    backwards, forwards = written(events=events[::-1], labels=labels[::-1]), written(events=events, labels=labels)
    assert [rest for _, _, rest in backwards] == [rest for _, _, rest in forwards][::-1]
    assert [int(row) for row, _, _ in backwards] == list(range(1, len(events) + 1))


def test_late_labels_are_named_with_the_wait_that_would_have_held_them(evaluate):
    said = evaluate(*FLAGS, "--label-wait", "60h").err  # they take up to 67.2 hours
    assert "labels came after label_wait (60h)" in said and "A label_wait of 3d would have held 99%" in said


def test_labels_with_their_own_column_names(evaluate, tmp_path):
    labels = [{"payment": each["id"], "reported": each["time"], "fraud": True} for each in LABELS]
    assert "under [labels], id_field" in evaluate(*FLAGS, labels=labels).err
    (tmp_path / "job.toml").write_text('[labels]\nid_field = "payment"\ntime_field = "reported"\n')
    found = evaluate(*FLAGS, "--json", "--config", tmp_path / "job.toml", labels=labels).json
    assert found["join"] == evaluate(*FLAGS, "--json").json["join"]


@pytest.mark.parametrize("keep", [True, False])
def test_a_warm_start_has_no_hole_if_the_records_are_kept_and_else_names_it(evaluate, keep, tmp_path):
    model, cut = tmp_path / "model", EVENTS[4000]["time"]
    early, late = ([each for each in LABELS if (each["time"] < cut) == before] for before in (True, False))
    first = evaluate(
        *FLAGS, "--json", "--model-out", model, *["--keep-records"] * keep, events=EVENTS[:4000], labels=early
    )
    second = evaluate("--model", model, "--json", events=EVENTS[4000:], labels=late)
    assert (first.json["rows"] + second.json["rows"] == evaluate(*FLAGS, "--json").json["rows"]) == keep
    assert ("--keep-records" in first.err, "--keep-records" in second.err) == (not keep, not keep)


def test_predict_asks_the_saved_entities_and_takes_a_threshold(evaluate, tmp_path):
    evaluate(*FLAGS, "--model-out", tmp_path / "model")
    (tmp_path / "next.jsonl").write_text(json.dumps(request := EVENTS[-1] | {"id": "next"}))
    run = run_cli("predict", tmp_path / "model", tmp_path / "next.jsonl")
    assert (run.json["prediction"], run.err) == (False, "")
    assert run.json["probabilities"]["true"] == Forest.load(tmp_path / "model").predict_proba([request])[0, 1]
    assert run_cli("predict", tmp_path / "model", tmp_path / "next.jsonl", "--threshold", 1e-9).json["prediction"]


def test_entities_that_look_like_numbers_stay_apart(evaluate):
    events = [event | {"customer": f"{event['customer'][1:]}e30"} for event in EVENTS]
    found = [evaluate(*FLAGS, "--json", events=each).json["join"]["entities"] for each in (EVENTS, events)]
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"labels": [label | {"id": "x" + label["id"]} for label in LABELS]}, "spell 'id' alike"),
        ({"labels": [label | {"time": "2024-12-31T23:00:00Z"} for label in LABELS]}, "dated before their event"),
        ({"labels": [e | {"id": "x" + e["id"]} if n % 50 == 0 else e for n, e in enumerate(LABELS)]}, "found no event"),
        ({"labels": [e for e in LABELS if not "2025-01-04" < e["time"] < "2025-01-06"]}, "no label came for a long"),
        ({"events": [e | {"refunded": e["id"] in FRAUDS} for e in EVENTS]}, "'refunded' alone all but gives 'fraud'"),
        ({"events": [e | {"back": e["amount"] if e["id"] in FRAUDS else ""} for e in EVENTS]}, "--ignore back"),
        ({"events": [e | {"time": 45658 + n / 1000} for n, e in enumerate(EVENTS)]}, "a spreadsheet's serial dates"),
        ({"events": [e | {"terminal": ""} for e in EVENTS]}, "No event has a usable 'terminal'"),
        ({"events": [event | {"id": 1} for event in EVENTS]}, "repeat an earlier 'id'"),
        ({"labels": [*LABELS, {"id": "", "time": "", "fraud": "true"}]}, "set aside 1 label"),
    ],
)
def test_files_that_do_not_fit_each_other_are_not_passed_in_silence(evaluate, change, words):
    assert words in evaluate(*FLAGS, **change).err


@pytest.mark.parametrize(
    ("flags", "change", "words"),
    [
        (FLAGS[:2], {}, "--labels needs label_wait"),
        ((*FLAGS, "--delay", 5), {}, "--delay is for"),
        ((*FLAGS, "--entities", "custmer"), {}, "nearest are 'customer'"),
        (FLAGS, {"events": LABELS, "labels": EVENTS}, "swapped"),
        (FLAGS, {"events": EVENTS[:100]}, "all still wait"),
        (FLAGS, {"events": [event | {"time": "noon"} for event in EVENTS]}, "not a time"),
    ],
)
def test_what_cannot_be_replayed_is_refused(evaluate, flags, change, words):
    run = evaluate(*flags, **change)
    assert (run.code, words in run.err) == (2, True), run.err
