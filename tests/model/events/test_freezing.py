import errno
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time

import numpy as np
import pytest

from streamwood.events import freezing
from streamwood.events.freezing import FreezingError, freeze, give_back


def temporary():
    return tempfile.TemporaryFile()


def hang(file):
    time.sleep(30)


def fill_disk(file):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("forks", [True, False])
def test_the_file_has_the_state_as_it_was(forks, monkeypatch):
    if not forks:
        monkeypatch.delattr(os, "fork")
    state = np.arange(100_000)

    def write(file):
        time.sleep(0.05)
        file.write(state.data)
        give_back(state.data)

    frozen = freeze(write, temporary())
    state += 1
    assert frozen.result().read() == np.arange(100_000).tobytes()
    assert (state == np.arange(100_000) + 1).all()
    frozen.close()


@pytest.mark.parametrize(
    ("write", "cause"),
    [(fill_disk, "No space left"), (lambda _: os.kill(os.getpid(), signal.SIGKILL), "killed"), (hang, "no progress")],
)
def test_a_failure_names_the_cause_and_leaves_no_child(write, cause, monkeypatch):
    monkeypatch.setattr(freezing, "STALL_SECONDS", 0.2 if write is hang else 60)
    frozen = freeze(write, temporary())
    child = frozen._child
    with pytest.raises(FreezingError, match=f"{cause}.*cache_dir"):
        frozen.result()
    with pytest.raises(ChildProcessError):
        os.waitpid(child, os.WNOHANG)


def test_the_child_holds_no_connection_and_closing_ends_the_wait():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        frozen = freeze(hang, temporary())
        theirs.close()
        ours.settimeout(20)
        assert ours.recv(1) == b""
    threading.Timer(0.05, frozen.close).start()
    with pytest.raises(FreezingError, match="called off"):
        frozen.result()


def test_the_child_leaves_with_a_killed_parent():
    program = (
        "import os, tempfile, time; from streamwood.events.freezing import freeze;"
        "frozen = freeze(lambda file: time.sleep(40), tempfile.TemporaryFile()); os.kill(os.getpid(), 9)"
    )
    # The output ends only when the child has gone too.
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=30).returncode == -9
