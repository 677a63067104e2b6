"""Sharing members out over threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Result = TypeVar("Result")
Element = TypeVar("Element", bound=np.generic)

_CACHE_LINES = 128  # bytes; processors fetch them in pairs


def run_all(jobs: Sequence[Callable[[], Result]], threads: int) -> list[Result]:
    """The jobs' results, in order. The caller takes a share of the jobs too.

    Each thread gets the same jobs every time, so that a member's trees stay in one core's cache.
    """
    threads = min(threads, len(jobs))

    def share(thread: int) -> list[Result]:
        return [job() for job in jobs[thread::threads]]

    if threads == 1:
        return share(0)
    others = [_pool(threads - 1, os.getpid()).submit(share, thread) for thread in range(1, threads)]
    try:
        shares = [share(0), *(other.result() for other in others)]
    finally:
        wait(others)
    return [shares[index % threads][index // threads] for index in range(len(jobs))]


def apart(array: NDArray[Element]) -> NDArray[Element]:
    """A copy on cache lines of its own. Small arrays that two threads keep writing would otherwise share some."""
    space = np.empty(array.nbytes + 2 * _CACHE_LINES, np.uint8)[_CACHE_LINES : _CACHE_LINES + array.nbytes]
    copy = space.view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One per process, since threads do not survive a fork."""
    return ThreadPoolExecutor(threads, thread_name_prefix="streamwood-learn")
