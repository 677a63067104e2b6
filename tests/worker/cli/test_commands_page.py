import re
from pathlib import Path

import pytest

from streamwood_worker.cli.app import COMMANDS
from streamwood_worker.config.fields import SETTINGS
from tests.worker.cli.running import run_cli

DOCS = Path(__file__).parents[3] / "docs"
FLAG = re.compile(r"--[a-z][a-z-]*")


@pytest.mark.parametrize("name", [command.__name__.rstrip("_") for command in COMMANDS])
def test_the_manual_has_each_command_with_its_real_flags(name):
    section = (DOCS / "commands.md").read_text().split(f"\n## {name}\n")[1].split("\n## ")[0]
    offered = set(FLAG.findall(run_cli(name, "--help").out))
    assert set(FLAG.findall(section)) <= offered

    manual = "".join((DOCS / page).read_text() for page in ("commands.md", "files.md", "exact-trees.md"))
    documented = {*FLAG.findall(manual), *(setting.flag for setting in SETTINGS.values())}
    assert {flag for flag in offered - documented if flag.replace("--no-", "--") not in documented} == set()
