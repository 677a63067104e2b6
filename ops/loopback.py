"""What every local server needs: a port to listen on, and a way to say that its program is missing."""

import socket

HOST = "127.0.0.1"


class MissingToolError(RuntimeError):
    """A program is not installed. The message says how to get it."""


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])
