"""A `streamwood run` process of our own."""

import os
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from prometheus_client.parser import text_string_to_metric_families

from ops.loopback import HOST, free_port

ROOT = Path(__file__).parents[2]
STREAMWOOD = ("-m", "streamwood_worker")
PATIENCE_SECONDS = 120.0
T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = PATIENCE_SECONDS, every: float = 0.1) -> T:
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds:.0f} s for {what}.")
        time.sleep(every)
    return value


def resident_mib(process: int | str, peak: bool = False) -> float:
    """Linux only. It is 0 for a process that has ended, and has not been waited for."""
    status = Path(f"/proc/{process}/status").read_text()
    return sum(map(int, re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s+(\d+)", status))) / 1024


def open_bytes(process: int | str, folder: Path) -> int:
    """The disk space of the files in a folder that a process has open, also those with no name. Linux only."""
    found = {}
    for path in Path(f"/proc/{process}/fd").iterdir():
        with suppress(OSError):
            if path.readlink().is_relative_to(folder):
                found[path.stat().st_ino] = path.stat().st_blocks * 512
    return sum(found.values())


class WorkerProcess:
    def __init__(
        self, arguments: Sequence[str], log: Path, environment: Mapping[str, str], program: Sequence[str] = STREAMWOOD
    ) -> None:
        self.port, self._log = free_port(), log
        command = [sys.executable, *program, "run", f"--metrics-port={self.port}", *arguments]
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command, stdout=output, stderr=output, cwd=ROOT, env={**os.environ, **environment}
            )

    @property
    def log(self) -> str:
        return self._log.read_text()

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    @property
    def peak_mib(self) -> float:
        """The most memory that it has held. Linux only."""
        return resident_mib(self.process.pid, peak=True)

    def get(self, path: str) -> tuple[int, str]:
        """The status and body; status 0 while nothing listens."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://{HOST}:{self.port}{path}", timeout=5) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metric(self, name: str, **labels: str) -> list[float]:
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return [each.value for each in samples if each.name == name and labels.items() <= each.labels.items()]

    def until(self, condition: Callable[[], T | None], what: str, every: float = 0.1) -> T:
        """Wait, but not for a worker that has died."""

        def checked() -> T | None:
            alive, value = self.running, condition()
            if not value and not alive:
                raise RuntimeError(f"The worker ended ({self.process.returncode}) before {what}:\n{self.log}")
            return value

        return wait_for(checked, what, every=every)

    def ready(self) -> "WorkerProcess":
        self.until(lambda: self.get("/readyz")[0] == 200, "it was ready", every=0.05)
        return self

    def logged(self, text: str) -> None:
        self.until(lambda: text in self.log, f"it logged {text!r}", every=0.02)

    def ended(self) -> int:
        return self.process.wait(PATIENCE_SECONDS)

    def stop(self) -> int:
        self.process.terminate()
        return self.ended()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def pause(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)
