"""The records of the events that may yet be learned, found by number. Labels come in any order."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, time
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.events import spool
from streamwood.events.page_files import PageFile, PagePlace
from streamwood.events.pages import EVENT_BYTES, Page
from streamwood.events.spool import VALUE_BYTES
from streamwood.records.pseudonyms import Pseudonyms
from streamwood.records.values import Unusable
from streamwood.records.values_2 import scalar
from streamwood.records.wire import encode_json
from streamwood.settings import Task

RECORDS_KEY = "waiting"  # in a model's `extra`, if the user has asked for it: the pages, as bytes
FILE_BYTES = 256 << 20
_FILE_SHARE = 32  # a file may grow to this part of them all, so that few are open however much waits
_PAGE_BYTES = 2_000  # what Python holds for a page besides its events, roughly
_END = attrgetter("end")


class _Held(NamedTuple):
    end: int
    offset: int
    size: int  # in bytes, roughly
    page: Page


class WaitingRecords:
    """The newest pages are in memory, since most labels come soon. The others are in the cache folder."""

    def __init__(self, pages: Iterable[Page] = ()) -> None:
        self._files: list[PageFile] = []
        self._held: list[_Held] = []
        self._held_bytes = 0
        self.end = 0  # no event with this number or a later one has been added
        for page in pages:
            self.add(page)

    @classmethod
    def taken_from(cls, extra: dict[str, Any]) -> "WaitingRecords":
        """They leave the model, so that they are saved again only if that is asked for."""
        return cls(map(Page.from_bytes, extra.pop(RECORDS_KEY, ())))

    def __iter__(self) -> Iterator[Page]:
        for file in self._files:
            yield from map(file.page, file.wanted)
        yield from (held.page for held in self._held)

    @property
    def first_offset(self) -> int | None:
        """That of the oldest page, if there is any."""
        oldest = self._oldest()
        return None if oldest is None else oldest.offset

    def add(self, page: Page, offset: int = 0) -> None:
        """It begins at `end` or later. The `offset` is where its owner can read it again."""
        size = sum(VALUE_BYTES + len(own) * (1 if type(own) is bytes else VALUE_BYTES) for own in page.payloads if own)
        size += page.numbers.nbytes + VALUE_BYTES * (len(page.names) + len(page.texts) * len(page.payloads))
        self._held.append(_Held(page.end, offset, _PAGE_BYTES + size, page))
        self._held_bytes, self.end = self._held_bytes + _PAGE_BYTES + size, page.end
        while self._held_bytes > spool.HELD_BYTES:
            self._file_with_room().add(self._held[0].page, self._held[0].offset)
            self._held_bytes -= self._held.pop(0).size

    def drop_before(self, number: int) -> None:
        if (oldest := self._oldest()) is None or number < oldest.end:
            return
        while self._files and self._files[0].end <= number:
            self._files.pop(0).close()
        if self._files:
            self._files[0].wanted = self._files[0].ending_after(number)
        gone = bisect_right(self._held, number, key=_END)
        self._held_bytes -= sum(held.size for held in self._held[:gone])
        del self._held[:gone]

    def gather(self, numbers: NDArray[np.int64]) -> Iterator[tuple[list[int], Page]]:
        """Places in `numbers`, each time with those events, from one page. A number that is not held is left out."""
        order, start = numbers.argsort(), 0
        ascending = numbers[order]
        while start < len(order) and (page := self._page_ending_after(int(ascending[start]))):
            places = np.sort(order[start : (start := int(ascending.searchsorted(page.end)))])
            held, rows = page.find(numbers[places])
            if rows:
                yield places[held].tolist(), page.of_rows(rows)

    def _oldest(self) -> PagePlace | _Held | None:
        if self._files and self._files[0].wanted:
            return self._files[0].place(self._files[0].wanted.start)
        return self._held[0] if self._held else None

    def _page_ending_after(self, number: int) -> Page | None:
        for file in self._files[bisect_right(self._files, number, key=_END) :][:1]:
            return file.page(file.ending_after(number).start)
        index = bisect_right(self._held, number, key=_END)
        return self._held[index].page if index < len(self._held) else None

    def _file_with_room(self) -> PageFile:
        files = self._files
        if not files or files[-1].size > max(FILE_BYTES, sum(file.size for file in files) // _FILE_SHARE):
            files.append(PageFile())
        return files[-1]


def stored_records(
    pages: Iterable[Page], numbers: NDArray[np.int64], task: Task, pseudonyms: Pseudonyms
) -> list[bytes]:
    """As records of the waiting log. Only the events with these `numbers`, which ascend, are left in them."""
    stored: list[bytes] = []
    for page in pages:
        _, rows = page.find(numbers[numbers.searchsorted(page.first) : numbers.searchsorted(page.end)])
        if rows:
            part = page.of_rows(rows)
            payloads = pseudonyms.in_payloads(list(map(_as_bytes, part.payloads)))
            stored += (data for _, data in replace(part, payloads=payloads).records(task))
    return stored


def _as_bytes(payload: Any) -> bytes | None:
    if not isinstance(payload, dict):
        return None if payload is None else bytes(payload)
    values = ((name, scalar(value, ())) for name, value in payload.items())
    plain = {n: v.isoformat() if isinstance(v, date | time) else v for n, v in values if not isinstance(v, Unusable)}
    return data if len(data := encode_json(plain)) <= EVENT_BYTES else b""
