"""Where a join's snapshot lies on its way to or from Kafka. A small join needs no disk."""

import os
from typing import IO

from streamwood.events import cache

IN_MEMORY_BYTES = 64 << 20


def scratch_file(expected_bytes: int) -> IO[bytes]:
    """Another process can fill it."""
    if expected_bytes <= IN_MEMORY_BYTES and hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("snapshot"), "w+b")
    with cache.writing():
        return cache.unnamed_file()
