"""The examples on a page of the manual, and a way to follow them as a reader would."""

import re
import shlex
from pathlib import Path

from tests.worker.cli.running import run_cli

DOCS = Path(__file__).resolve().parents[2] / "docs"


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    """Each command's arguments, in order."""
    lines = [shlex.split(line) for block in blocks(page, "sh") for line in block.splitlines()]
    assert {line[0] for line in lines} == {"streamwood"}
    return [line[1:] for line in lines]


def follow(arguments):
    run = run_cli(*arguments)
    assert run.code == 0, run.err
    return run.out


def make_tutorial_files(page="tutorial.md"):
    """In the current folder."""
    exec(blocks(page, "python")[0], {})
