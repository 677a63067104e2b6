"""The records of the events that may yet be learned, found by number. Labels come in any order."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamwood.events.pages import EVENT_BYTES, Page
from streamwood.events.spool import VALUE_BYTES, Spool
from streamwood.records.values import Unusable
from streamwood.records.values_2 import scalar
from streamwood.records.wire import encode_json
from streamwood.settings import Task

RECORDS_KEY = "waiting"  # in a model's `extra`, if the user has asked for it: the pages, as bytes


class WaitingRecords:
    def __init__(self, pages: Iterable[Page] = ()) -> None:
        self._spool = Spool[Page]()
        self._firsts: list[int] = []
        self._ends: list[int] = []
        self.end = 0  # no event with this number or a later one has been added
        for page in pages:
            self.add(page)

    @classmethod
    def taken_from(cls, extra: dict[str, Any]) -> "WaitingRecords":
        """They leave the model, so that they are saved again only if that is asked for."""
        return cls(map(Page.from_bytes, extra.pop(RECORDS_KEY, ())))

    def __iter__(self) -> Iterator[Page]:
        return map(self._spool.get, self._firsts)

    def add(self, page: Page) -> None:
        """It begins at `end` or later."""
        size = sum(len(each) * (1 if type(each) is bytes else VALUE_BYTES) for each in page.payloads if each)
        self._spool.put(page.first, page, size + page.numbers.nbytes)
        self._firsts.append(page.first)
        self._ends.append(page.end)
        self.end = page.end

    def drop_before(self, number: int) -> int:
        """Returns how many pages have gone."""
        gone = bisect_right(self._ends, number)
        for first in self._firsts[:gone]:
            self._spool.discard(first)
        del self._firsts[:gone], self._ends[:gone]
        return gone

    def gather(self, numbers: NDArray[np.int64]) -> Iterator[tuple[list[int], Page]]:
        """Places in `numbers`, each time with those events, from one page. A number that is not held is left out."""
        places, wanted = defaultdict(list), numbers.tolist()
        for place, number in enumerate(wanted):
            if (index := bisect_right(self._firsts, number)) and number < self._ends[index - 1]:
                places[self._firsts[index - 1]].append(place)
        for first, own in places.items():
            page = self._spool.get(first)
            held, rows = page.find(numbers[own])
            if rows:
                yield [own[place] for place in held.tolist()], page.of_rows(rows)


def stored_records(pages: Iterable[Page], numbers: NDArray[np.int64], task: Task) -> list[bytes]:
    """As records of the waiting log. Only the events with these `numbers`, which ascend, are left in them."""
    stored: list[bytes] = []
    for page in pages:
        _, rows = page.find(numbers[numbers.searchsorted(page.first) : numbers.searchsorted(page.end)])
        if rows:
            part = page.of_rows(rows)
            stored += (data for _, data in replace(part, payloads=list(map(_as_bytes, part.payloads))).records(task))
    return stored


def _as_bytes(payload: Any) -> bytes | None:
    if not isinstance(payload, dict):
        return None if payload is None else bytes(payload)
    values = ((name, scalar(value, ())) for name, value in payload.items())
    plain = {n: v.isoformat() if isinstance(v, date | time) else v for n, v in values if not isinstance(v, Unusable)}
    return data if len(data := encode_json(plain)) <= EVENT_BYTES else b""
