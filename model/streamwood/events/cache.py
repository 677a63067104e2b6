"""The folder for what does not fit in memory. Nothing in it outlives its process, so it may always be deleted."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile, gettempdir, mkdtemp
from typing import IO

from streamwood.errors import CacheError

with suppress(ImportError):  # Windows has none. A join that fits in memory does without
    import fcntl

_PREFIX = "streamwood-ids-"  # nothing else is ever removed, so the folder may be shared
_chosen: str | None = None


def use_folder(path: str | None) -> None:
    """For this process, from now on. None stands for the default."""
    global _chosen
    _chosen = path


def folder() -> Path:
    """The temporary files' folder is often held in memory, so it is the default only where the user has no cache."""
    if given := _chosen or os.environ.get("STREAMWOOD_CACHE_DIR"):
        return Path(os.path.expanduser(given))  # noqa: PTH111  # `Path` fails for a user who has no home
    own = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "streamwood", "waiting")  # noqa: PTH111
    nearest = next(path for path in (own, *own.parents) if os.access(path, os.F_OK))
    return own if own.is_absolute() and os.access(nearest, os.W_OK) else Path(gettempdir())


def unwritable(cause: str) -> CacheError:
    return CacheError(
        f"The waiting events cannot be written to the cache folder {folder()}: {cause}. Nothing that was stored is "
        "lost. Make room there, or name another folder in the setting cache_dir or the variable STREAMWOOD_CACHE_DIR."
    )


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unwritable(error.strerror or str(error)) from None


def unnamed_file() -> IO[bytes]:
    """Nobody can damage it, and it goes when it is closed or its process dies."""
    return TemporaryFile(dir=_made(), buffering=0)


def free_bytes() -> int:
    """It also tries whether the folder can be written to."""
    with writing(), unnamed_file():
        return shutil.disk_usage(folder()).free


def write_at(file: IO[bytes], data: bytes | memoryview, start: int) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(file.fileno(), rest, start)
        rest, start = rest[written:], start + written


def reserve(file: IO[bytes], start: int, size: int) -> None:
    """On a full disk this fails. A write to a mapped page that has no space would kill the process."""
    try:
        if hasattr(os, "posix_fallocate"):
            return os.posix_fallocate(file.fileno(), start, size)
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
            raise
    return write_at(file, bytes(size), start)


class Subfolder:
    """It is locked for as long as its process lives. Those that nobody has locked are removed."""

    def __init__(self) -> None:
        parent = _made()
        with _locked(parent, fcntl.LOCK_EX):  # or a new one might be taken for dead, just before it is locked
            for other in parent.glob(f"{_PREFIX}*"):
                with suppress(OSError), _locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(other)
            self.path = Path(mkdtemp(prefix=_PREFIX, dir=parent))
            self._lock = os.open(self.path, os.O_RDONLY)
            fcntl.flock(self._lock, fcntl.LOCK_EX)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)


@contextmanager
def _locked(path: Path, how: int) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, how)
        try:
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a child that was forked meanwhile would keep it
    finally:
        os.close(descriptor)


def _made() -> Path:
    (path := folder()).mkdir(0o700, parents=True, exist_ok=True)
    return path
