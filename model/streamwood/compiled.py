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

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent
_OWN_IMPORT = re.compile(rb"^from streamwood\.([\w.]+) import", re.MULTILINE)

# Conversions for use inside kernels, typed as what they stand for there.
as_int = cast(Callable[[Any], int], np.int64)
as_bool = cast(Callable[[Any], bool], np.bool_)
unsigned = cast(Callable[[Any], int], np.uint32)  # for an index: it spares numba's test for a negative one


@cache
def cache_directory() -> Path:
    """A folder named after this installation and all the kernels' sources.

    numba checks only a kernel's own file, so it would go on running old code after a helper elsewhere changed.
    """
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK} {__file__}".encode())
    for path in kernel_sources(_PACKAGE):
        digest.update(path.read_bytes())
    root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()
    return Path(root, "streamwood", digest.hexdigest()[:16])


def kernel_sources(package: Path) -> list[Path]:
    """The modules that define kernels, and all that they import, since constants and layouts are compiled in too."""
    imports = {path: _OWN_IMPORT.findall(path.read_bytes()) for path in package.rglob("*.py")}
    found = [path for path, names in imports.items() if b"compiled" in names]
    for path in found:  # it grows meanwhile
        for name in imports[path]:
            module = package.joinpath(*name.decode().split("."))
            named = module.glob("*.py") if module.is_dir() else [module.with_suffix(".py")]
            found += [each for each in named if each not in found]
    return sorted(found)


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        # numba reads its cache setting as it decorates; other users of numba in this process keep their own.
        ours, theirs = str(cache_directory()), numba.config.CACHE_DIR
        numba.config.CACHE_DIR = ours
        try:
            # Never fastmath: it makes isnan(nan) false, and results differ between processors.
            return cast(Function, numba.njit(nogil=True, error_model="numpy", **options)(function))
        finally:
            numba.config.CACHE_DIR = theirs

    return decorate


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It may not allocate: without reference counts, passing arrays is free."""
    return _compiler(cache=True, _nrt=False)(function)


def allocating_kernel(function: Function) -> Function:
    """Compile a function that Python calls and that creates arrays."""
    return _compiler(cache=True)(function)


def step(function: Function) -> Function:
    """Compile a part of a kernel. Only kernels call it, so it needs no Python wrapper and no cache of its own."""
    return _compiler(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)(function)


def subroutine(function: Function) -> Function:
    """Like `step`, for a part that runs seldom: it stays a call, which keeps the hot loop small."""
    return _compiler(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def is_cached() -> bool:
    """Whether an earlier run has left the learning kernel compiled."""
    return any(cache_directory().rglob("*learn_rows*.nbc"))
