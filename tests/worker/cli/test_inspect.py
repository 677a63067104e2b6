import pytest

from streamwood import Forest
from tests.model.samples import forest_for, trips
from tests.worker.cli.running import run_cli


@pytest.fixture
def inspect(tmp_path):
    def run(forest, *flags):
        forest.save(tmp_path / "model")
        return run_cli("inspect", tmp_path / "model", *flags)

    return run


def one_tree(values, targets, field="x", task="regression"):
    forest = Forest("y", task)
    forest.fit([{field: value} for value in values], targets, single_tree=True)
    return forest


@pytest.mark.parametrize(
    ("values", "left", "right"),
    [
        ([1, 1, 2, 2], "x <= 1.5", "x > 1.5"),
        ([1, None, 2, 2], "x <= 1.5 or missing", "x > 1.5"),
        (["a", "a", "b", "c"], "x is a", "x is not a"),
        (["a", None, "b", "c"], "x is a or missing", "x is not a"),
        ([None, None, "b", "c"], "x is missing", "x is present"),
        (["2024-01-01", "2024-01-02", "2024-07-01", "2024-07-02"], "x.month <= 4", "x.month > 4"),
    ],
)
def test_splits_in_words(inspect, values, left, right):
    printed = inspect(one_tree(values, [0, 0, 9, 9])).out
    assert f"rows: mean 4.5  (weight 4)\n|  {left}: mean 0  (weight 2)\n|  {right}: mean 9  (weight 2)" in printed


def test_the_json_tree_is_enough_to_predict_with(inspect):
    forest = forest_for("classification")
    forest.fit(trips(), single_tree=True)
    report = inspect(forest, "--json", "--pruning-path").json
    nodes = report["tree"]
    for row in trips(50, seed=1).dropna().to_dict("records"):
        node = nodes[0]
        while node["feature"]:
            value = row[node["feature"]]
            if "categories" in node:
                left = value in node["categories"]
            else:
                left = node["threshold"] is not None and value <= node["threshold"]
            node = nodes[node["left" if left else "right"]]
        assert (node["value"]["true"] > 0.5) == forest.predict_one(row)
    assert sum(report["importances"].values()) == pytest.approx(1)
    assert {field["name"]: field["kind"] for field in report["fields"]}["vehicle"] == "categorical"
    assert [step["leaves"] for step in report["pruning_path"]][:: len(report["pruning_path"]) - 1] == [
        report["leaves"],
        1,
    ]


def test_a_deep_tree_and_a_long_path_are_cut_short_and_say_so(inspect):
    forest = forest_for("regression")
    forest.fit(trips(), single_tree=True)
    printed = inspect(forest, "--depth", 2, "--pruning-path").out
    assert printed.count("leaves below") == 4 and "more steps" in printed
    assert len(printed.splitlines()) < 50


def test_a_boosted_trees_values_are_not_passed_off_as_shares(inspect):
    forest = forest_for("classification", ensemble="boosting")
    forest.learn(trips())
    assert inspect(forest, "--json").json["tree_values"] == "parts"
    assert "%" not in inspect(forest, "--tree", 4).out.partition("adds to each class's log-odds")[2] != ""


def test_users_text_stays_text(inspect, tmp_path):
    forest = one_tree(
        ["$x^$", "$x^$", "b", "日本"], ["\x1b[2J", "\x1b[2J", "no", "no"], "[red]$\\bad$", "classification"
    )
    run = inspect(forest, "--plot", tmp_path / "tree.png")
    assert "[red]$\\bad$ is $x^$" in run.out and "\x1b" not in run.out
    assert (tmp_path / "tree.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_model_that_has_learned_nothing(inspect, tmp_path, task):
    assert "0 records" in inspect(forest_for(task), "--pruning-path", "--plot", tmp_path / "tree.svg").out


def test_refusals(inspect, tmp_path):
    forest = one_tree(range(300), range(300))
    for run, message in [
        (inspect(forest, "--tree", 1), "from 0 to 0"),
        (inspect(forest, "--depth", 9, "--plot", tmp_path / "tree.png"), "Draw fewer levels"),
        (run_cli("inspect", __file__), "model"),
    ]:
        assert run.code == 2 and message in run.err
