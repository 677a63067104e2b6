import itertools
import logging
from collections import Counter
from statistics import mean

import pytest

from streamwood_worker.demo.sources import payments_with_sources
from tests.worker.cli.running import run_cli


@pytest.fixture(autouse=True)
def keep_logging(monkeypatch):
    """The demo configures the process's logging, which other tests rely on."""
    monkeypatch.setattr(logging.root, "handlers", [])
    level = logging.root.level
    yield
    logging.root.setLevel(level)


def test_a_file_larger_than_the_built_in_cluster_scores_as_evaluate_does(payments_csv):
    path, _ = payments_csv("regression", rows=3000)
    header, *lines = path.read_text().splitlines()
    path.write_text("\n".join([f"{header},padding", *(f"{line},{'x' * 2500}" for line in lines)]))
    flags = (path, "--target", "risk", "--trees", 10, "--model-memory-mb", 4, "--json")
    demo, evaluated = run_cli("demo", *flags).json, run_cli("evaluate", *flags).json
    assert demo["rows"] == 3000
    assert demo["rmse"] == pytest.approx(evaluated["rmse"])
    assert {sample["answer"]["status"] for sample in demo["samples"]} == {"ok"}
    assert not any("risk" in sample["request"] for sample in demo["samples"])


def test_without_a_file_or_a_terminal_it_ends_with_a_plain_summary():
    run = run_cli("demo", "--seconds", 1, "--trees", 10)
    assert run.code == 0
    assert all(words in run.out for words in ("Accuracy", "baseline: always the majority", "sure), truly"))
    assert "\x1b" not in run.out + run.err


def test_with_events_it_scores_the_answers_against_the_later_labels():
    summary = run_cli("demo", "--events", "--seconds", 5, "--trees", 10, "--json").json
    assert summary["target"] == "fraud"
    assert summary["rows"] >= max(summary["scored"], 1)
    assert not any("fraud" in sample["request"] for sample in summary["samples"])
    assert summary["sources"]["shops"]["matched"] > 0.9 and summary["sources"]["logins"]["matched"] > 0.1
    assert summary["replayed"].keys() == {"with_sources", "without_sources"}


def test_the_table_and_the_stream_each_give_away_some_fraud():
    sells, failures, after_failures, at_risky_shops = {}, Counter(), [], []
    for happening in itertools.islice(payments_with_sources(), 6000):
        record = happening.record
        if happening.topic == "shops":
            sells[record["terminal"]] = record["sells"]
        elif happening.topic == "logins":
            failures[record["customer"], record["time"][:10]] += record["result"] == "failed"
        elif happening.topic == "requests":
            after_failures += [happening.fraud] * (failures[record["customer"], record["time"][:10]] >= 3)
            at_risky_shops += [happening.fraud] * (sells[record["terminal"]] == "gift cards")
    assert min(mean(after_failures), mean(at_risky_shops)) > 0.5


def test_on_a_terminal_it_draws_a_panel_in_which_names_stay_text(tmp_path, monkeypatch):
    for variable, value in {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(variable, value)
    (tmp_path / "a.csv").write_text("x,[/y]\n" + "1,[/a]\n2,[/b]\n" * 50)
    run = run_cli("demo", tmp_path / "a.csv", "--target", "[/y]", "--rate", 100, "--trees", 5)
    assert run.code == 0
    assert "Streamwood: predicting [/y]" in run.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--seconds", 0), "above 0"),
        (("--target", "y"), "no FILE"),
        (("--label-wait", "1d"), "give --events"),
        (("--events", "--task", "regression"), "decides task"),
    ],
)
def test_bad_flags_are_refused(flags, words):
    run = run_cli("demo", *flags)
    assert run.code == 2
    assert words in run.err
