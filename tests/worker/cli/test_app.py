import subprocess
import sys
from importlib.metadata import version

import pytest

from streamwood_worker.cli import app
from streamwood_worker.cli.options import ALL_SETTINGS, file_flags, setting_flags
from streamwood_worker.config.fields import SETTINGS
from tests.worker.cli.running import run_cli


@pytest.fixture
def received(monkeypatch):
    """Adds a command `probe` with every shared flag, and holds what it was called with."""
    calls = []

    @setting_flags(*ALL_SETTINGS)
    @file_flags
    def probe(given, dialect):
        calls.extend((given.values, dialect))

    monkeypatch.setattr(app, "COMMANDS", [probe])
    return calls


def test_every_top_level_setting_is_a_flag(received):
    words = run_cli("probe", "--help").out.split()
    assert [name for name, setting in SETTINGS.items() if setting.flag not in words] == [
        "labels",
        "tables",
        "streams",
        "topics",
        "kafka",
        "schema_registry",
    ]


def test_a_command_receives_only_what_was_given(received):
    assert run_cli("probe", "--ignore", "a,b", "--no-create-topics", "--delimiter", "tab", "--no-header").code == 0
    assert received[0] == {"ignore": ("a", "b"), "create_topics": False}
    assert (received[1].delimiter, received[1].header, received[1].encoding) == ("\t", False, None)


@pytest.mark.parametrize("flag", ["--trees", "--delimiter", "--decimal", "--config"])
def test_bad_input_is_one_paragraph_and_exit_2(received, flag):
    run = run_cli("probe", flag, "nonsense")
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1)
    assert "nonsense" in run.err


def test_ctrl_c_is_quiet(monkeypatch):
    def probe():
        raise KeyboardInterrupt

    monkeypatch.setattr(app, "COMMANDS", [probe])
    run = run_cli("probe")
    assert (run.code, run.err) == (130, "")


def test_version():
    assert run_cli("--version").out == f"streamwood {version('streamwood')}\n"


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "streamwood_worker", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "duckdb", "confluent_kafka", "prometheus_client", "matplotlib"}
