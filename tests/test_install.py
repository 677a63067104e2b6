"""The README's commands as they are written. Then the demo from a wheel and from a git URL."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from ops.rig.process import ROOT
from tests.docs.pages import blocks

pytestmark = [pytest.mark.installs, pytest.mark.timeout(1_500)]


def test_the_demo_runs_however_it_is_installed(tmp_path):
    checkout, elsewhere = tmp_path / "checkout", tmp_path / "elsewhere"
    elsewhere.mkdir()
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    variables |= {"PIP_CONSTRAINT": str(ROOT / "constraints.txt"), "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).resolve().parent), variables["PATH"]])

    def shell(script, folder):
        done = subprocess.run(["bash", "-ec", script], cwd=folder, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    for name in ("model", "worker"):
        shutil.copytree(ROOT / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, checkout)
    shell("git init && git add . && git -c user.name=test -c user.email=test@example.com commit -m copy", checkout)
    (readme,) = blocks("../README.md", "sh")
    assert "PR AUC" in shell(readme, checkout)

    # One environment serves all three, since its dependencies and compiled kernels take minutes.
    (wheel,) = WheelBuilder(str(checkout)).build(directory=str(tmp_path), versions=["standard"])
    for name in ("model", "worker"):
        shutil.rmtree(checkout / name)
    programs = checkout / ".venv-app/bin"
    for source in (wheel, f"git+{checkout.as_uri()}"):
        shell(f"'{programs}/pip' uninstall --yes streamwood && '{programs}/pip' install '{source}'", elsewhere)
        assert "Accuracy" in shell(f"'{programs}/streamwood' demo --seconds 1", elsewhere)
