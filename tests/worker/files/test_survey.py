import pytest

from streamwood.settings import ModelSettings
from streamwood_worker.config.load import Given
from streamwood_worker.files.dialect import Dialect, FileError
from streamwood_worker.files.source import DataSource
from streamwood_worker.files.survey import infer_task, settings_for


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (["yes", "no"], "classification"),
        ([True, False], "classification"),
        ([0, 1, None, "NA"], "classification"),
        ([1.0, 2.0, "3"] * 5, "classification"),
        (["02134", "02139", "02140"], "classification"),
        ([52, 39, 43, 37, 28, 19], "regression"),
        (list(range(21)) * 10, "regression"),
        ([0.5, 1.5] * 10, "regression"),
        ([1.5, 2.5, "oops", "?", "?", "?"], "regression"),
    ],
)
def test_the_task_follows_from_the_labels(labels, task):
    assert infer_task("y", labels, ("NA", "?"))[0] == task


def test_no_labels_tell_no_task():
    with pytest.raises(FileError, match="--task"):
        infer_task("y", [None, "NA"], ("NA",))


def test_each_fields_kind_is_told_and_a_given_task_stands(tmp_path, capsys):
    (tmp_path / "a.jsonl").write_text(
        '{"id": 1, "n": 1, "c\\u001b": "a", "d": "2026-01-31", "m": 1, "list": [1], "out": {"y": 0}}\n'
        '{"id": 2, "n": "2.5", "m": "one", "out": {"y": 1}}\n'
    )
    given = Given({"target": "out.y", "task": "regression"})
    assert settings_for(DataSource(tmp_path / "a.jsonl", Dialect()), given, ModelSettings).task == "regression"
    assert capsys.readouterr().err.splitlines()[1:6] == [
        "  numeric (1): n",
        "  categorical (1): c\\x1b",
        "  date (1): d",
        "  mixed (1): m",
        "  not used (2): id, list",
    ]
