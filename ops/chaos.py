"""Kill, pause and rebalance real workers under load, then check that nothing changed. Run as `make chaos`.

The seed fixes the faults and the records. Where each fault lands is up to the machine's timing.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from ops.broker.java import JavaBroker
from ops.broker.properties import QUICK, read_properties
from ops.rig.deployment import Deployment
from ops.rig.process import WorkerProcess
from ops.rig.traffic import Traffic, check_never_backwards, check_same_answers
from streamwood.ensemble import Ensemble

SESSION_SECONDS = 2
MOST_WORKERS = 3
SETTINGS = {
    "target": "review",
    "task": "classification",
    "model_memory_mb": 4,
    "snapshot_seconds": 1,
    "publish_seconds": 0.3,
    "session_timeout_seconds": SESSION_SECONDS,
}


class Monkey:
    def __init__(self, model: Deployment, seed: int) -> None:
        self._model, self._draw = model, random.Random(seed)
        self._workers = [self._start().ready(), self._start().ready()]
        self.faults: Counter[str] = Counter()

    def strike(self) -> None:
        rebalance = "join" if len(self._workers) < MOST_WORKERS else "leave"
        fault = self._draw.choice(["kill", "kill", "pause", "pause", rebalance, rebalance])
        luck, delay = self._draw.random(), self._draw.uniform(0, 1.5)
        owners = [worker for worker in self._workers if worker.metric("streamwood_model_limit_bytes")]
        victims = owners or self._workers
        victim = victims[int(luck * len(victims))].ready()
        time.sleep(delay)
        if fault == "pause":
            victim.pause()
            time.sleep(SESSION_SECONDS * (0.5 + 2 * luck))  # usually past its session: it comes back as a zombie
            victim.resume()
        elif fault == "kill":
            victim.kill()
            self._workers[self._workers.index(victim)] = self._start()
        elif fault == "join":
            self._workers.append(self._start())
        else:
            self._workers.remove(victim)
            self._expect_clean_stop(victim)
        self.faults[fault] += 1

    def finish(self) -> None:
        """Only what we killed may have died."""
        for worker in self._workers:
            self._expect_clean_stop(worker.ready())

    def _start(self) -> WorkerProcess:
        return self._model.start("train", "predict")

    def _expect_clean_stop(self, worker: WorkerProcess) -> None:
        if worker.stop() != 0:
            raise AssertionError(f"A worker ended with status {worker.process.returncode}:\n{worker.log}")


def run_chaos(brokers: str, folder: Path, shards: int, faults: int, seed: int) -> dict[str, object]:
    """Raises if a promise is broken; otherwise tells what happened."""
    with Deployment(brokers, folder, shards=shards, **SETTINGS) as model:
        monkey = Monkey(model, seed)
        with Traffic(model) as traffic:
            for _ in range(faults):
                monkey.strike()
        learned = model.caught_up()
        if learned != [len(traffic.records)] * shards:
            raise AssertionError(f"{len(traffic.records)} records were sent, and the shards learned {learned}.")
        model.answers(traffic.request_ids)
        monkey.finish()
        check_never_backwards(model)

        rows, exported, evaluated = (folder / f"{model.settings.name}.{end}" for end in ("jsonl", "export", "evaluate"))
        rows.write_text("".join(json.dumps(record) + "\n" for record in traffic.records))
        model.command("export", exported).check_returncode()
        model.command("evaluate", rows, "--model-out", evaluated).check_returncode()
        check_same_answers(Ensemble.load(exported), Ensemble.load(evaluated))
        logs = "".join(process.log for process in model.processes)
        return {
            "shards": shards,
            "faults": ", ".join(f"{count} {fault}" for fault, count in sorted(monkey.faults.items())),
            "restores": logs.count(": restored "),
            "shards lost or fenced": logs.count(": lost") + logs.count(": fenced"),
            "records, each learned once": len(traffic.records),
            "requests, each answered": len(traffic.request_ids),
            "repeated answers": len(model.messages("predictions")) - len(traffic.request_ids),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--shards", type=int, nargs="+", default=[1, 3])
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        JavaBroker(Path(folder, "broker"), properties=read_properties(QUICK)) as broker,
    ):
        for number, shards in enumerate(options.shards):
            report = run_chaos(broker.address, Path(folder), shards, options.faults, options.seed + number)
            if number == 0:
                print("|", " | ".join(report), "|\n|" + "---|" * len(report))
            print("|", " | ".join(map(str, report.values())), "|", flush=True)
    print("Each exported model answers exactly as `evaluate --model-out` does, and no shard went backwards.")


if __name__ == "__main__":
    main()
