import csv
import json

import pytest

from ops.rig.events import payments
from streamwood import Forest
from streamwood_worker.demo.payments import SETTINGS
from tests.worker.cli.running import run_cli

EVENTS, LABELS = payments(7500)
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
    assert summary["join"] == result.counts
    assert summary["rows"] == summary["scored"] + summary["not_ready"] == len(EVENTS) - result.counts["waiting"]
    assert 0.1 in [level["threshold"] for level in summary["thresholds"]]


def test_the_baselines_know_the_labels_that_the_forest_knew(evaluate):
    events = [{"id": n, "time": 1.7e9 + n} for n in range(5000)]
    labels = [event | {"y": event["id"]} for event in events]
    scores = evaluate("--target", "y", "--label-wait", "10s", "--json", events=events, labels=labels).json
    assert scores["baselines"]["last_label"] == 11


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
        ({"events": EVENTS[::-1]}, "Sort both files"),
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
