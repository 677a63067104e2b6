"""How kernels are compiled and cached. Every kernel in the package uses one of the decorators here."""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from streamwood.linking import part_compiler

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent
_OWN_IMPORT = re.compile(rb"^from streamwood\.([\w.]+) import", re.MULTILINE)

# Conversions for use inside kernels, typed as what they stand for there.
as_int = cast(Callable[[Any], int], np.int64)
as_bool = cast(Callable[[Any], bool], np.bool_)
unsigned = cast(Callable[[Any], int], np.uint32)  # for an index: it spares numba's test for a negative one


@cache
def cache_directory(module: str) -> Path:
    """A folder named after this installation and the sources of the module's kernels.

    numba checks only a kernel's own file, so it would go on running old code after a helper elsewhere changed.
    """
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK} {__file__}".encode())
    for path in kernel_sources(module):
        digest.update(_read(path)[0])
    root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()
    return Path(root, "streamwood", digest.hexdigest()[:16])


def kernel_sources(module: str) -> list[Path]:
    """The module and all that it imports, since constants and layouts are compiled in too."""
    found = _files_of(module.removeprefix("streamwood."))
    for path in found:  # it grows meanwhile
        found += [each for each in _read(path)[1] if each not in found]
    return sorted(found)


@cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    """A file's digest, and the files that it imports."""
    text = path.read_bytes()
    imported = (each for name in _OWN_IMPORT.findall(text) for each in _files_of(name.decode()))
    return hashlib.sha256(text).digest(), list(dict.fromkeys(imported))


def _files_of(name: str) -> list[Path]:
    module = _PACKAGE.joinpath(*name.split("."))
    return list(module.glob("*.py")) if module.is_dir() else [module.with_suffix(".py")]


_AS_A_PART = {"_nrt": False, "no_cpython_wrapper": True, "pipeline_class": part_compiler()}


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        # numba reads its cache setting as it decorates; other users of numba in this process keep their own.
        ours, theirs = str(cache_directory(function.__module__)), numba.config.CACHE_DIR
        numba.config.CACHE_DIR = ours
        try:
            usual = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
            # Never fastmath: it makes isnan(nan) false, and results differ between processors.
            return cast(Function, numba.njit(**usual | options)(function))
        finally:
            numba.config.CACHE_DIR = theirs

    return decorate


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It may not allocate: without reference counts, passing arrays is free."""
    return _compiler(cache=True, _nrt=False)(function)


def allocating_kernel(function: Function) -> Function:
    """Compile a function that Python calls and that creates arrays."""
    return _compiler(cache=True)(function)


def brief_kernel(function: Function) -> Function:
    """An allocating kernel that keeps the GIL. Getting that back from a busy thread would take longer than it runs."""
    return _compiler(cache=True, nogil=False)(function)


def step(function: Function) -> Function:
    """Compile a part of a kernel. Only kernels call it, so it needs no Python wrapper and no cache of its own."""
    return _compiler(**_AS_A_PART, forceinline=True)(function)


def subroutine(function: Function) -> Function:
    """Like `step`, for a part that runs seldom: it stays a call, which keeps the hot loop small."""
    return _compiler(**_AS_A_PART)(function)


def is_cached() -> bool:
    """Whether an earlier run has left the learning kernel compiled."""
    return any(cache_directory("streamwood.online.learning").rglob("*learn_rows*.nbc"))
