"""Room for the frames of waiting events: in memory while they are few, and past that in a mapped file."""

import mmap
from collections import defaultdict
from typing import IO
from weakref import finalize

import numpy as np

from streamwood.events import cache

MEMORY_BYTES = 40 << 20


class Arena:
    def __init__(self) -> None:
        self.data = np.zeros(0, np.uint8)  # it is replaced as it grows
        self._used = 0
        self._free = defaultdict[int, list[int]](list)  # starts, by size
        self._file: IO[bytes] | None = None

    @property
    def is_mapped(self) -> bool:
        return self._file is not None

    def allocate(self, size: int) -> int:
        """Where so many bytes start. They may hold anything."""
        if self._free[size]:
            return self._free[size].pop()
        start, end = self._used, self._used + size
        if end > MEMORY_BYTES or self._file:
            with cache.writing():
                self._grow_on_disk(start, end)
        elif end > len(self.data):
            held, self.data = self.data, np.zeros(min(4 * end, MEMORY_BYTES), np.uint8)
            self.data[:start] = held[:start]
        self._used = end
        return start

    def free(self, start: int, size: int) -> None:
        self._free[size].append(start)

    def close(self) -> None:
        self.data = np.zeros(0, np.uint8)
        if self._file:
            self._file.close()

    def _grow_on_disk(self, start: int, end: int) -> None:
        if is_new := self._file is None:
            self._file = cache.unnamed_file()
            finalize(self, self._file.close)
            cache.write_at(self._file, self.data[:start].data, 0)
        assert self._file
        cache.reserve(self._file, start, end - start)
        if is_new or end > len(self.data):
            self._file.truncate(2 * end)  # the part that is not reserved takes no space
            mapped = mmap.mmap(self._file.fileno(), 2 * end)
            mapped.madvise(mmap.MADV_RANDOM)  # a label wants one page
            self.data = np.frombuffer(mapped, np.uint8)
