import json
import subprocess
import sys

import pytest

from streamwood.ensemble import Ensemble
from streamwood_worker.cli import predict
from tests.worker.cli.running import run_cli


@pytest.fixture
def learned(payments_csv, tmp_path):
    path, records = payments_csv()
    run_cli("evaluate", path, "--target", "review", "--trees", 10, "--model-out", tmp_path / "m")
    return tmp_path / "m", path, records


@pytest.mark.parametrize("explain", [False, True])
def test_each_row_gets_the_answer_that_its_json_would(learned, explain):
    model, path, records = learned
    run = run_cli("predict", model, path, *["--explain"] * explain)
    answers = [json.loads(line) for line in run.out.splitlines()]
    assert answers == Ensemble.load(model).answers(records, explain=explain)
    assert (answers[0]["id"], "explanation" in answers[0], run.err) == ("tx-0", explain, "")


def test_answering_a_few_rows_at_a_time_changes_nothing(learned, monkeypatch):
    whole = run_cli("predict", *learned[:2]).out
    monkeypatch.setattr(predict, "_PROBABILITIES_AT_ONCE", 50)
    assert run_cli("predict", *learned[:2]).out == whole


def test_a_file_that_lacks_the_models_fields_is_answered_with_a_warning(learned, tmp_path):
    (tmp_path / "other.csv").write_text("Amount,country\n10,DE\n")
    run = run_cli("predict", learned[0], tmp_path / "other.csv")
    assert run.json["status"] == "ok"
    assert "amount" in run.err
    assert "country" not in run.err


def test_a_reader_that_leaves_early_causes_no_noise(learned):
    command = [sys.executable, "-m", "streamwood_worker", "predict", *learned[:2], "--explain"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["id"] == "tx-0"
        process.stdout.close()
        assert process.stderr.read() == b""
