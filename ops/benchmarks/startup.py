"""Seconds to answer --help, to compile the kernels, and to load them once cached. Each is a whole fresh process."""

import os
import subprocess
import sys
import tempfile
import time

from ops.benchmarks.table import header, row

WARM_UP = ("-c", "from streamwood.ensemble import warm_up; warm_up()")


def seconds(arguments: tuple[str, ...], cache: str) -> float:
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True, capture_output=True
    )
    return time.perf_counter() - began


if __name__ == "__main__":
    header("step", "seconds")
    with tempfile.TemporaryDirectory() as cache:
        row("`streamwood --help`", f"{seconds(('-m', 'streamwood_worker', '--help'), cache):.2f}")
        row("first compilation", f"{seconds(WARM_UP, cache):.1f}")
        row("import and load cached kernels", f"{seconds(WARM_UP, cache):.2f}")
