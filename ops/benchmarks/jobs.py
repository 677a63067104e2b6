"""The jobs with several sources, through `streamwood evaluate` with only each job.toml.

    python -m ops.benchmarks.jobs [--parts skill,time,scale] [--only JOB,...] [--seeds 3]

skill: ours over that of the job's best peer in jobs/peers.csv.
time:  our processor time, from the files to the last prediction, over that of the peer's 30 fits on our features.
scale: time and peak memory with ten times the rows of one source, over those of the job as it is.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np
import pandas as pd

from ops.benchmarks.jobs_scoring import JOBS, SPANS, Job, read_as_written
from ops.benchmarks.table import header, row
from ops.rig.process import STREAMWOOD, resident_mib
from streamwood.durations import milliseconds

PEER = {"num_leaves": 24, "learning_rate": 0.04, "feature_fraction": 0.4, "num_threads": 1, "verbose": -1}
PEER_TREES, PEER_FITS = 200, 30
TIMES = 10


class Cost(NamedTuple):
    seconds: float  # of the processor
    peak_mib: float


def evaluate(job: Job, *flags: object) -> Cost:
    def children_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    files = (job.events_file, "--labels", job.labels_file, "--config", job.folder / "job.toml")
    line, before, peak = [sys.executable, *STREAMWOOD, "evaluate", *map(str, (*files, *flags))], children_seconds(), 0.0
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:  # getrusage would count this process's memory as the child's
            peak = max(peak, resident_mib(process.pid, peak=True))
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    return Cost(children_seconds() - before, peak)


def our_skill(job: Job, seed: int, scratch: Path) -> float:
    evaluate(job, "--seed", seed, "--predictions-out", out := scratch / "predictions.csv")
    predictions = pd.read_csv(out, dtype={"id": str}, index_col="id", low_memory=False)
    return job.skill(predictions["probability_true" if job.classifies else "prediction"])


def peer_run(job: Job, features: pd.DataFrame) -> tuple[float, float]:
    """Its skill, and the processor seconds of its fits alone. Each is on the events whose wait was over."""
    import lightgbm

    events = job.events.loc[features.index]
    x = features.drop(columns=["time", job.settings["target"], *job.settings["entities"]], errors="ignore")
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number").columns, "category")).set_axis(
        range(x.shape[1]), axis=1
    )
    times = pd.to_datetime(events["time"], utc=True, format="ISO8601")
    wait = pd.Timedelta(milliseconds=milliseconds(job.settings["label_wait"], "label_wait"))
    options = PEER | {"objective": "binary" if job.classifies else "l2"}
    predictions, seconds = pd.Series(np.nan, events.index), 0.0
    for block in np.array_split(np.flatnonzero(events["scored"]), PEER_FITS):
        settled = (times < times.iloc[block[0]] - wait) & events["truth"].notna()
        rows, began = lightgbm.Dataset(x[settled], events["truth"][settled]), time.process_time()
        model = lightgbm.train(options, rows, PEER_TREES)
        seconds += time.process_time() - began
        predictions.iloc[block] = np.asarray(model.predict(x.iloc[block], num_threads=1))
    return job.skill(predictions), seconds


def enlarged(job: Job, source: str, scratch: Path) -> Job:
    """A stream's rows are repeated. The copies of a table's rows get new keys, and those of events new ids."""
    copy = Job(job.name, Path(tempfile.mkdtemp(dir=scratch)))
    for path in job.folder.iterdir():
        shutil.copyfile(path, copy.folder / path.name)
    files: dict[Path, str | None] = {copy.events_file: "id", copy.labels_file: "id"}
    if own := job.sources.get(source):
        files = {copy.folder / own["file"]: own["key"] if source in job.settings.get("tables", ()) else None}
    for path, key in files.items():
        rows = read_as_written(path)
        rows = rows.loc[rows.index.repeat(TIMES)]
        if key:
            rows[key] += np.resize(["", *(f"-{number}" for number in range(1, TIMES))], len(rows))
        if ".jsonl" in path.suffixes:
            rows.to_json(path, orient="records", lines=True)
        else:
            rows.to_csv(path, index=False)
    return copy


def report_skill(jobs: Sequence[Job], seeds: int, scratch: Path) -> None:
    header("job", "skill", "peer", "ratio", "each seed")
    ratios = []
    for job in jobs:
        skills = [our_skill(job, seed, scratch) for seed in range(1, seeds + 1)]
        ratios.append(mean(skills) / job.peer_skill)
        each = ", ".join(f"{skill / job.peer_skill:.3f}" for skill in skills)
        row(job.name, f"{mean(skills):.4f}", f"{job.peer_skill:.4f}", f"{ratios[-1]:.3f}", each)
    row("mean", "", "", f"{mean(ratios):.3f}", "")


def report_time(jobs: Sequence[Job], scratch: Path) -> None:
    header("job", "features", "ours (s)", "LightGBM's fits (s)", "ratio", "its skill on our features")
    for job in jobs:
        evaluate(job, "--features-out", out := scratch / "features.csv")  # this run also compiles the kernels
        features = pd.read_csv(out, dtype={"id": str}, index_col="id", low_memory=False)
        ours, (skill, theirs) = evaluate(job).seconds, peer_run(job, features)
        row(job.name, features.shape[1] - 2, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}", f"{skill:.4f}")


def report_scale(jobs: Sequence[Job], scratch: Path) -> None:
    header("job", "ten times the", "time", "peak (MiB)", "peak of the job as it is")
    for job in jobs:
        base = min(evaluate(job), evaluate(job))  # the first may compile kernels
        for source in (*job.sources, "events"):
            cost = evaluate(enlarged(job, source, scratch))
            row(job.name, source, f"{cost.seconds / base.seconds:.1f}", f"{cost.peak_mib:.0f}", f"{base.peak_mib:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", type=lambda names: names.split(","), default=["skill", "time", "scale"])
    parser.add_argument("--only", type=lambda names: names.split(","), default=list(SPANS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if unknown := (set(options.parts) - {"skill", "time", "scale"}) | (set(options.only) - set(SPANS)):
        parser.error(f"there is no part or job {', '.join(sorted(unknown))}. The jobs are {', '.join(SPANS)}.")
    jobs = [Job(name, JOBS / name) for name in options.only]
    with tempfile.TemporaryDirectory() as folder:
        if "skill" in options.parts:
            report_skill(jobs, options.seeds, Path(folder))
        if "time" in options.parts:
            print()
            report_time(jobs, Path(folder))
        if "scale" in options.parts:
            print()
            report_scale(jobs, Path(folder))


if __name__ == "__main__":
    main()
