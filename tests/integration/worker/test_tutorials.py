"""The tutorials, followed in a shell as they are written. A variable points them at the tests' broker."""

import json
import os
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from ops.rig.process import wait_for
from streamwood_worker.kernels import load_kernels
from tests.docs.pages import blocks, text_of
from tests.worker.cli.running import run_cli


@pytest.fixture
def follow(brokers, tmp_path, monkeypatch):
    """Gives what each block printed. Where the reader is told to wait, it waits until so many records are learned."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("STREAMWOOD_BROKERS", brokers)
    monkeypatch.setenv("STREAMWOOD_SNAPSHOT_SECONDS", "1")
    load_kernels(joins=True)
    workers = []

    def run(page, config, learned):
        subprocess.run([sys.executable, "-c", blocks(page, "python")[0]], check=True)
        Path(config).write_text(settings := blocks(page, "toml")[0])
        assert (
            tomllib.loads(settings)["brokers"] == "127.0.0.1:" + re.search(r"make broker PORT=(\d+)", text_of(page))[1]
        )
        printed = []
        for block in blocks(page, "sh"):
            if block.startswith("streamwood run"):
                workers.append(subprocess.Popen(["bash", "-c", f"exec {block}"]))
                continue
            if block.startswith("streamwood status"):
                status = ("status", "--config", config, "--json")
                wait_for(lambda own=status: run_cli(*own).json["shards"][0]["records_learned"] == learned, "all")
            done = subprocess.run(["bash", "-ec", block], capture_output=True, text=True, timeout=240)
            assert done.returncode == 0, done.stderr
            printed.append(done.stdout)
        workers[0].send_signal(signal.SIGINT)
        assert workers[0].wait(120) == 0
        return printed

    yield run
    for worker in workers:
        worker.kill()


def predictions_in(printed):
    return [json.loads(line) for line in printed.splitlines() if line.startswith('{"id"')]


def test_the_tutorial_on_events(follow):
    replayed, _, sent, looked = follow(page := "tutorial-events.md", "fraud.toml", learned=12300 - 902)
    assert blocks(page, "text")[0] in replayed and {"shops.sells", "logins.result.last"} <= set(replayed.split())
    assert float(re.search(r"PR AUC \(true\) +(\S+)", replayed)[1]) == pytest.approx(0.9, abs=0.07)
    assert Path("score.png").exists()
    assert [own["status"] for own in predictions_in(sent)] == ["ok"] * 3
    assert "shops (table, on fraud.shops)" in looked and "Since the join began" not in looked
    assert "moved it most" in looked and "which it was learned with" in looked
    sources = run_cli("status", "--config", "fraud.toml", "--json").json["join"]["sources"]
    assert [(own["name"], own["lag"], own["lookups"]) for own in sources] == [("shops", 0, 12300), ("logins", 0, 12300)]
    assert sources[0]["matched"] == 12300  # also the shops that came by Kafka


def test_the_tutorial_on_one_file(follow):
    small, fitted, _, asked, _ = follow("tutorial.md", "deliveries.toml", learned=6000)
    assert "vehicle is bike: yes 99%" in small and Path("small.png").exists()
    offline, live = ({own["id"]: own["prediction"] for own in predictions_in(each)} for each in (fitted, asked))
    assert live == offline and len(live) == 3
    assert run_cli("inspect", "live.model", "--json").json["records_learned"] == 6000
