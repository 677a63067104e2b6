"""The manual's examples that need no Kafka. The tutorial's others are in tests/integration/."""

import doctest
import json
import re

import pytest

from streamwood import Forest, forest
from tests.docs.pages import DOCS, blocks, commands, follow, make_tutorial_files


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_tutorial_up_to_kafka(tmp_path):
    make_tutorial_files()
    steps = commands("tutorial.md")
    printed = {step[0]: follow(step) for step in steps[: [step[0] for step in steps].index("import")]}
    assert blocks("tutorial.md", "text")[0] in printed["inspect"]
    assert [json.loads(line)["status"] for line in printed["predict"].splitlines()] == ["ok"] * 3
    assert {path.name for path in tmp_path.glob("*.png")} == {"small.png", "history.png"}


def test_the_tutorial_on_events_up_to_kafka(tmp_path):
    make_tutorial_files(page := "tutorial-events.md")
    (tmp_path / "fraud.toml").write_text(blocks(page, "toml")[0])
    steps = commands(page)
    printed = {step[0]: follow(step) for step in steps[: [step[0] for step in steps].index("import")]}
    assert blocks(page, "text")[0] in printed["evaluate"]
    named = {"shops.sells", "logins.result.last", "customer.amount_vs_usual_24d"}
    assert named <= set(printed["inspect"].split())
    with_sources = float(re.search(r"PR AUC \(true\) +(\S+)", printed["evaluate"])[1])
    assert with_sources == pytest.approx(0.9, abs=0.07)
    assert (tmp_path / "score.png").exists()


def test_the_page_on_exact_trees():
    make_tutorial_files()
    *_, last = map(follow, commands("exact-trees.md"))
    assert 5 < json.loads(last)["leaves"] < 100


@pytest.mark.pinned_peer
def test_the_python_reference():
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks("python.md", "pycon")), {}, "python.md", None, 0)
    for results in (doctest.DocTestRunner().run(examples), doctest.testmod(forest)):
        assert results.attempted and not results.failed


def test_the_python_reference_names_every_public_member():
    page = (DOCS / "python.md").read_text(encoding="utf-8")
    assert [name for name in dir(Forest) if not name.startswith("_") and name not in page] == []
