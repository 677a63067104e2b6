"""The events of a replay, a batch to a page, from when they are answered until all of them are settled."""

import pickle
from collections import deque
from dataclasses import dataclass, replace
from tempfile import TemporaryFile
from typing import IO

import numpy as np
from numpy.typing import NDArray

from streamwood.records.batch import Batch
from streamwood.records.columns import Values
from streamwood.results import Label, Predictions

HELD_BYTES = 128 << 20  # of waiting events' features; those of any more wait on the disk
_FILE_BYTES = 256 << 20  # a file goes as soon as all its pages have been read


@dataclass
class Page:
    first_row: int
    batch: Batch  # the events as they were asked
    weights: Values | None
    joined: NDArray[np.intp]  # the rows that will be settled
    labels: list[Label | None]  # by row
    settled: int = 0  # of `joined`
    predictions: Predictions | None = None  # for the rows that can be used


class Pages:
    """First in, first out, in bounded memory."""

    def __init__(self) -> None:
        self._pages: deque[Page | tuple[IO[bytes], int]] = deque()  # or a file, and a place in it
        self._held_bytes = 0
        self._file: IO[bytes] | None = None

    def __bool__(self) -> bool:
        return bool(self._pages)

    def append(self, page: Page) -> None:
        """It may be put away at once, so it must not be changed until it is the oldest."""
        if self._held_bytes < HELD_BYTES:
            self._held_bytes += page.batch.matrix.nbytes
            self._pages.append(page)
            return
        if self._file is None or self._file.seek(0, 2) > _FILE_BYTES:
            self._file = TemporaryFile()  # noqa: SIM115  # it has no name, and is closed with its last page
        self._pages.append((self._file, self._file.seek(0, 2)))
        pickle.dump(page, self._file, pickle.HIGHEST_PROTOCOL)

    @property
    def oldest(self) -> Page:
        if isinstance(entry := self._pages[0], Page):
            return entry
        file, place = entry
        file.seek(place)
        page: Page = pickle.load(file)
        if not file.read(1):
            file.close()
            self._file = None if file is self._file else self._file
        self._pages[0] = page
        self._held_bytes += page.batch.matrix.nbytes
        return page

    def pop(self) -> Page:
        page = self.oldest
        self._pages.popleft()
        self._held_bytes -= page.batch.matrix.nbytes
        return page


def self_contained(batch: Batch) -> Batch:
    """Without its hold on the records that it was read from."""
    return replace(batch, sparse={name: mentions().copy for name, mentions in batch.sparse.items()})
