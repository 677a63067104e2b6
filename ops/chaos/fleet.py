"""The workers of a chaos run, and what can be done to one. No fault waits for its victim to come back."""

import os
import random
import shutil
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ops.loopback import free_port
from ops.rig.deployment import Deployment
from ops.rig.process import WorkerProcess, wait_for

OWNS_SHARD, OWNS_JOIN = "streamwood_model_limit_bytes", "streamwood_label_wait_seconds"  # metrics that only owners have
ON_DISK = ("-m", "ops.rig.on_disk")
CACHE_HARMS = ("delete", "overwrite", "truncate")


@dataclass(eq=False)
class Member:
    worker: WorkerProcess
    cache: Path
    http_port: int
    has_been_ready: bool = False
    paused: threading.Timer | None = None

    @property
    def is_up(self) -> bool:
        """Killing one that is still loading its modules would test nothing."""
        if not self.worker.running:
            raise AssertionError(f"A worker ended by itself ({self.worker.process.returncode}):\n{self.worker.log}")
        if self.paused and self.paused.is_alive():
            return False
        self.has_been_ready = self.has_been_ready or self.worker.get("/readyz")[0] == 200
        return self.has_been_ready

    def owned(self) -> list[str]:
        metrics = self.worker.get("/metrics")[1]
        return [name for name in (OWNS_SHARD, OWNS_JOIN) if f"\n{name}{{" in metrics]


class Fleet:
    def __init__(self, model: Deployment, brokers: str, size: int) -> None:
        self._model, self._brokers = model, brokers
        self.members: list[Member] = []
        self._leaving: list[WorkerProcess] = []
        for _ in range(size):
            self.add()
        wait_for(lambda: all(member.is_up for member in self.members), "the first workers to be ready")

    def up(self) -> list[Member]:
        return wait_for(lambda: [member for member in self.members if member.is_up], "a worker to be up")

    def add(self, cache: Path | None = None) -> None:
        model, port = self._model, free_port()
        cache = cache or model.folder / f"{model.settings.name}-{len(model.processes)}.cache"
        start = partial(model.start, "train", "predict", brokers=self._brokers)
        if model.settings.label_wait:
            worker = start(program=ON_DISK, environment={"STREAMWOOD_CACHE_DIR": str(cache)}, http_port=port)
        else:
            worker = start()
        self.members.append(Member(worker, cache, port))

    def kill(self, member: Member) -> None:
        self.members.remove(member)
        member.worker.kill()

    def stop(self, member: Member) -> None:
        self.members.remove(member)
        member.worker.process.terminate()
        self._leaving.append(member.worker)

    def pause(self, member: Member, seconds: float) -> None:
        member.worker.pause()
        member.paused = threading.Timer(seconds, member.worker.resume)
        member.paused.start()

    def finish(self) -> None:
        """Only what we killed may have died, and each of the others must stop in good order."""
        wait_for(lambda: all(member.is_up for member in self.members), "the last workers to be up")
        for member in list(self.members):
            member.worker.ready()
            self.stop(member)
            member.worker.ended()
        for worker in self._leaving:
            if worker.ended() != 0:
                raise AssertionError(f"A worker ended with status {worker.process.returncode}:\n{worker.log}")


def harm_cache(folder: Path, harm: str, draw: random.Random) -> int:
    """Returns how many files it held."""
    files = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]  # some may go meanwhile
    if harm == "delete":
        shutil.rmtree(folder, ignore_errors=True)  # its worker may be adding to it
        return len(files)
    for path in files:
        try:
            with path.open("r+b") as file:
                middle = file.seek(file.seek(0, 2) // 2)
                if harm == "truncate":
                    file.truncate()
                else:
                    file.write(draw.randbytes(min(middle, 4096)))
        except FileNotFoundError:
            continue
    return len(files)
