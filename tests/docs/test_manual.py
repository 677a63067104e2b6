"""The manual against the code. The tutorials are followed in tests/integration/, and the README in test_install.py."""

import doctest
import re
import shlex
import tomllib

import pytest

from ops import reference
from streamwood import Forest, forest
from streamwood_worker.config.load import load_settings
from tests.docs.pages import DOCS, blocks, text_of
from tests.worker.cli.running import run_cli

MANUAL = ["../README.md", *sorted(path.name for path in DOCS.glob("*.md"))]
ROOTS = [DOCS.parent, DOCS.parent / "model/streamwood", DOCS.parent / "worker/streamwood_worker"]


def test_it_stays_short_and_lists_its_pages():
    assert sum(len(text_of(page).split()) for page in MANUAL) <= 20_000
    assert [page for page in MANUAL if "README" not in page and f"({page})" not in text_of("README.md")] == []


@pytest.mark.pinned_peer
def test_the_generated_pages_are_up_to_date():
    stale = [path.name for path, text in reference.pages() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run: python -m ops.reference"


@pytest.mark.parametrize("page", [*MANUAL, "../CHANGELOG.md"])
def test_what_a_page_points_to_is_there(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = (DOCS / page).parent / target if target else DOCS / page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", own).replace(" ", "-").lower() for own in headings]
    for name in re.findall(r"`([\w/]+/[\w.]+\.(?:py|yml|json))`", text_of(page)):
        assert any((root / name).exists() for root in ROOTS), name


@pytest.mark.parametrize("page", MANUAL)
def test_a_pages_commands_and_settings_exist(page, tmp_path):
    lines = (shlex.split(line) for block in blocks(page, "sh") for line in block.splitlines())
    for _, command, *words in (line for line in lines if line[0] == "streamwood"):
        offered = run_cli(command, "--help")
        assert offered.code == 0 and all(word in offered.out for word in words if word.startswith("--"))
    for block in blocks(page, "toml"):
        (tmp_path / "settings.toml").write_text(block)
        assert load_settings(tmp_path / "settings.toml", environ={}).values.keys() == tomllib.loads(block).keys()


@pytest.mark.pinned_peer
def test_the_python_reference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks("python.md", "pycon")), {}, "python.md", None, 0)
    for results in (doctest.DocTestRunner().run(examples), doctest.testmod(forest)):
        assert results.attempted and not results.failed


def test_the_python_reference_names_every_public_member():
    assert [name for name in dir(Forest) if not name.startswith("_") and name not in text_of("python.md")] == []
