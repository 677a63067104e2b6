"""Seconds of the processor to answer --help, to compile the kernels, and to load them. Each is a fresh process."""

import os
import resource
import subprocess
import sys
import tempfile

from ops.benchmarks.table import header, row

# As a command does it, with the collector set as in `cli.app.main`.
LOAD = "import gc; gc.set_threshold(50_000); from streamwood_worker.kernels import load_kernels; load_kernels({})"


def seconds(cache: str, *arguments: str) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, own = used(), {"NUMBA_CACHE_DIR": cache, "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, *arguments], env=os.environ | own, check=True, capture_output=True)
    return used() - before


if __name__ == "__main__":
    header("step", "first time", "afterwards")
    for step, arguments in {
        "`streamwood --help`": ("-m", "streamwood_worker", "--help"),
        "the kernels for classes": ("-c", LOAD.format("'classification'")),
        "the same, with the join's": ("-c", LOAD.format("'classification', joins=True")),
    }.items():
        with tempfile.TemporaryDirectory() as cache:
            row(step, *(f"{seconds(cache, *arguments):.1f}" for _ in range(2)))
