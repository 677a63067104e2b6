"""Writing a large state to a file while it goes on changing. A forked child writes its copy-on-write view, as in Redis.

The child has only the thread that forked it, so what it runs may take no lock that another thread uses: no logging,
Kafka or RocksDB. Shared mappings of files are not frozen. OpenBLAS stops its threads at a fork, which can hang a
product that another thread has under way, so a worker starts it with none.
"""

import ctypes
import gc
import mmap
import os
import signal
import socket
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, NoReturn

import numpy as np

from streamwood.errors import StreamwoodError

Write = Callable[[IO[bytes]], None]

STALL_SECONDS = 60.0  # a child that has written nothing for so long has hung

_POLL_SECONDS = 0.1
_REAPING_SECONDS = 5.0  # even a killed child stays while a disk hangs
_DONE = b"\0"  # any other report is the cause of a failure

_madvise: Callable[[int, int, int], int] | None = None  # only in a child

# Python 3.12 warns of any fork beside threads. See above for why this one is safe.
_FORK_WARNING = r"This process .* is multi-threaded"


class FreezingError(StreamwoodError):
    """The file was not written. The state itself is untouched."""


def freeze(write: Write, file: IO[bytes]) -> "Freezing":
    """`write` sees the memory as it is now. The empty `file` is taken over. Failures are raised by `result`."""
    return Freezing(write, file)


class Freezing:
    def __init__(self, write: Write, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self._line: socket.socket | None = None  # each end closes when its process dies
        self._child: int | None = None
        self._report = None if self._fork(write, file) else _written(write, file)

    def result(self) -> IO[bytes]:
        """Wait for the file. It is at its start, and stays open until `close`."""
        size, grown_at = 0, time.monotonic()
        while self._report is None:
            with self._lock:
                if self._report is None:
                    self._report = self._listen()
                    with suppress(OSError):  # or the system writes it all at once later, and holds up the cache's reads
                        os.fsync(self._file.fileno())
                    if size < (size := os.fstat(self._file.fileno()).st_size):
                        grown_at = time.monotonic()
                    elif self._report is None and time.monotonic() - grown_at > STALL_SECONDS:
                        self._report = f"its writer made no progress for {STALL_SECONDS:g} s".encode()
            time.sleep(0.001)  # so that `close` gets the lock
        with self._lock:
            self._reap()
            if self._report == _DONE:
                self._file.seek(0)
                return self._file
        cause = self._report.decode(errors="replace")
        self.close()
        raise FreezingError(
            f"A snapshot could not be written: {cause}. The state is unharmed. "
            "Check that cache_dir has room, and that the worker has memory to spare."
        )

    def close(self) -> None:
        """Stop the child, and give the file's room back. Any thread may call it, at any time."""
        with self._lock:
            if self._report in (None, _DONE):
                self._report = b"it was called off"
            self._reap()
            with suppress(OSError):  # it tries again to write what a full disk has refused
                self._file.close()

    def _fork(self, write: Write, file: IO[bytes]) -> bool:
        """False where there is no fork, or the system refuses one."""
        if not hasattr(os, "fork"):
            return False
        try:
            self._line, theirs = socket.socketpair()
        except OSError:
            return False
        self._line.settimeout(_POLL_SECONDS)
        warnings.filterwarnings("ignore", _FORK_WARNING, DeprecationWarning, __name__)
        # The child keeps all signals blocked: it must run none of our handlers, and outlast a Ctrl-C to the group.
        signals = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            if (child := os.fork()) == 0:
                _be_child(write, file, theirs)
        except OSError:
            return False
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, signals)
            theirs.close()
        self._child = child
        return True

    def _listen(self) -> bytes | None:
        assert self._line is not None
        try:
            return self._line.recv(4096) or b"its writer was killed, perhaps for lack of memory"
        except TimeoutError:
            return None

    def _reap(self) -> None:
        child, self._child, deadline = self._child, None, time.monotonic() + _REAPING_SECONDS
        with suppress(ChildProcessError, ProcessLookupError):  # where SIGCHLD is ignored, the system reaps
            while child and not os.waitpid(child, os.WNOHANG)[0] and time.monotonic() < deadline:
                os.kill(child, signal.SIGKILL)
                time.sleep(0.002)
        if self._line is not None:
            self._line.close()


def give_back(data: memoryview) -> None:
    """In a child, these bytes are wiped, so the parent can change them without a copy. Elsewhere it does nothing."""
    if _madvise is not None:
        start = np.frombuffer(data, np.uint8).ctypes.data
        first, end = -(-start // mmap.PAGESIZE) * mmap.PAGESIZE, (start + data.nbytes) // mmap.PAGESIZE * mmap.PAGESIZE
        if first < end:
            _madvise(first, end - first, mmap.MADV_DONTNEED)


def _be_child(write: Write, file: IO[bytes], line: socket.socket) -> NoReturn:
    global _madvise
    try:
        gc.disable()  # it would copy every page of objects, and might finalise a client whose threads are gone
        _close_all_but(file.fileno(), line.fileno())
        threading.Thread(target=_leave_with_parent, args=(line,), daemon=True).start()
        with suppress(OSError):  # if memory runs out, lose a snapshot and not the worker
            Path("/proc/self/oom_score_adj").write_text("1000")
        _madvise = _MADVISE
        line.sendall(_written(write, file))
    finally:
        os._exit(0)


def _close_all_but(*kept: int) -> None:
    """Or a dead parent's ports, connections and locks would stay open."""
    start = 3
    for descriptor in (*sorted(kept), os.sysconf("SC_OPEN_MAX")):
        os.closerange(start, descriptor)
        start = max(start, descriptor + 1)


def _leave_with_parent(line: socket.socket) -> None:
    with suppress(OSError):
        line.recv(1)
    os._exit(1)


def _written(write: Write, file: IO[bytes]) -> bytes:
    try:
        write(file)
        file.flush()
    except Exception as error:
        return _cause(error)
    return _DONE


def _cause(error: Exception) -> bytes:
    return (getattr(error, "strerror", None) or f"{type(error).__name__}: {error}").encode(errors="replace")[:1000]


# Looked up before any fork, since that takes the loader's lock.
_MADVISE = (
    ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(("madvise", ctypes.CDLL(None)))
    if hasattr(mmap, "MADV_DONTNEED")
    else None
)
