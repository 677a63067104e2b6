"""Pages of waiting events in the cache folder. Their index is on disk too: a month has tens of millions of them."""

import os
import pickle
import struct
from bisect import bisect_right
from typing import NamedTuple
from weakref import finalize

from streamwood.events import cache
from streamwood.events.pages import Page

_PLACE = struct.Struct("<4q")


class PagePlace(NamedTuple):
    end: int  # the page's
    offset: int  # see `WaitingRecords.add`
    start: int  # in bytes
    size: int


class PageFile:
    """Pages in their order. It is deleted whole, once none is wanted."""

    def __init__(self) -> None:
        with cache.writing():
            self._data, self._index = cache.unnamed_file(), cache.unnamed_file()
        self._closers = finalize(self, self._data.close), finalize(self, self._index.close)
        self.size = self.end = 0  # in bytes; and the last page's
        self.wanted = range(0)  # the pages that have not been dropped

    def add(self, page: Page, offset: int) -> None:
        data, count = pickle.dumps(page, pickle.HIGHEST_PROTOCOL), self.wanted.stop
        with cache.writing():
            cache.write_at(self._data, data, self.size)
            cache.write_at(self._index, _PLACE.pack(page.end, offset, self.size, len(data)), count * _PLACE.size)
        self.size, self.end, self.wanted = self.size + len(data), page.end, range(self.wanted.start, count + 1)

    def place(self, index: int) -> PagePlace:
        return PagePlace._make(_PLACE.unpack(os.pread(self._index.fileno(), _PLACE.size, index * _PLACE.size)))

    def page(self, index: int) -> Page:
        place = self.place(index)
        page: Page = pickle.loads(os.pread(self._data.fileno(), place.size, place.start))
        return page

    def ending_after(self, number: int) -> range:
        """The wanted pages that end after this event."""
        return self.wanted[bisect_right(self.wanted, number, key=lambda index: self.place(index).end) :]

    def close(self) -> None:
        for close in self._closers:
            close()
