"""A page: events as they were served, in their order. It is one record of the waiting log, and what a replay keeps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamwood.errors import ModelFileError
from streamwood.records.columns import Values
from streamwood.results import STAKES, Predictions, joined_predictions
from streamwood.settings import Task

PAGE_EVENTS = 256  # small batches are gathered up to this, since every page names its fields
PAGE_BYTES = 990_000  # fits a broker's default limit
EVENT_BYTES = 900_000  # leaves room for the event's features and answer


class _Stored(msgspec.Struct, frozen=True, omit_defaults=True):
    first: int
    payloads: list[bytes | None]
    shadowed: bool
    names: tuple[str, ...]
    numbers: bytes
    texts: dict[str, list[str | None]]
    classes: tuple[str, ...]
    values: bytes
    ready: bytes
    half_widths: bytes | None
    steps: list[int] = []  # from each event's number to the next's, unless all are 1
    stakes: bytes | None = None


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(_Stored).decode


@dataclass(frozen=True)
class Page:
    events: NDArray[np.int64]  # the join's numbers for them. Those between are other shards', or have been learned
    # As they were sent, or in a replay as flat dicts. None for one that was refused; empty for one that did not fit.
    payloads: list[Any]
    shadowed: bool  # some event may have a field where the target or an added one belongs
    names: tuple[str, ...]  # of the added fields that are numbers
    numbers: NDArray[np.float64]  # [events, names]; NaN where missing
    texts: dict[str, list[str | None]]  # the other added fields
    predictions: Predictions  # not ready where none was given

    @classmethod
    def of_joined(
        cls, numbers: NDArray[np.int64], payloads: list[Any], added: dict[str, Values], predictions: Predictions
    ) -> Self | None:
        """Of those of some events that have a number, if any has."""
        if not len(rows := (numbers >= 0).nonzero()[0]):
            return None
        numeric = {name: values for name, values in added.items() if isinstance(values, np.ndarray)}
        matrix = np.array(list(numeric.values()), np.float64).reshape(len(numeric), len(payloads)).T
        texts = {name: list(values) for name, values in added.items() if name not in numeric}
        page = cls(numbers, payloads, True, tuple(numeric), matrix, texts, predictions)
        return page if len(rows) == len(payloads) else page.of_rows(rows.tolist())

    def of_rows(self, rows: list[int]) -> Self:
        at = np.array(rows, np.intp)
        return replace(
            self,
            events=self.events[at],
            payloads=[self.payloads[row] for row in rows],
            numbers=self.numbers[at],
            texts={name: [column[row] for row in rows] for name, column in self.texts.items()},
            predictions=self.predictions.of_rows(at),
        )

    @property
    def first(self) -> int:
        return int(self.events[0])

    @property
    def end(self) -> int:
        return int(self.events[-1]) + 1

    def find(self, numbers: NDArray[np.int64]) -> tuple[NDArray[np.intp], list[int]]:
        """The places in `numbers` of those that it holds, and their rows."""
        rows = self.events.searchsorted(numbers).clip(max=len(self.events) - 1)
        places = (self.events[rows] == numbers).nonzero()[0]
        return places, rows[places].tolist()

    def between(self, first: int, end: int) -> Self:
        """The events with those numbers."""
        return self.part(slice(*self.events.searchsorted([first, end]).tolist()))

    def part(self, rows: slice) -> Self:
        return replace(
            self,
            events=self.events[rows],
            payloads=self.payloads[rows],
            numbers=self.numbers[rows],
            texts={name: column[rows] for name, column in self.texts.items()},
            predictions=self.predictions.of_rows(rows),
        )

    def goes_on_from(self, other: "Page") -> bool:
        """Whether the two can be joined."""
        return self.first >= other.end and (self.names, list(self.texts)) == (other.names, list(other.texts))

    @classmethod
    def joined(cls, pages: Sequence["Page"], task: Task) -> "Page":
        head = pages[0]
        return replace(
            head,
            events=np.concatenate([page.events for page in pages]),
            payloads=list(chain.from_iterable(page.payloads for page in pages)),
            shadowed=any(page.shadowed for page in pages),
            numbers=np.concatenate([page.numbers for page in pages]),
            texts={name: list(chain.from_iterable(page.texts[name] for page in pages)) for name in head.texts},
            predictions=joined_predictions([page.predictions for page in pages], head.predictions.classes, task),
        )

    def records(self, task: Task) -> Iterator[tuple[int, bytes]]:
        """As records that Kafka takes, each with its first number. An event that fits in none loses what must go."""
        size = len(self.payloads)
        least = self.numbers.nbytes + sum(map(len, filter(None, self.payloads)))
        if (size == 1 or least <= PAGE_BYTES) and len(data := self._to_bytes()) <= PAGE_BYTES:
            yield self.first, data
        elif size > 1:
            yield from self.part(slice(size // 2)).records(task)
            yield from self.part(slice(size // 2, size)).records(task)
        elif self.predictions.classes:
            yield from replace(self, predictions=Predictions.unready((), 1, task)).records(task)
        else:
            yield from replace(self, payloads=[b""], names=(), numbers=np.empty((1, 0)), texts={}).records(task)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            stored = _decode(data)
            size, widths = len(stored.payloads), stored.half_widths
            predictions = Predictions(
                stored.classes,
                _floats(stored.values).reshape(size, len(stored.classes) if widths is None else 1),
                np.frombuffer(stored.ready, np.bool_).reshape(size),
                None if widths is None else _floats(widths).reshape(size),
                None if stored.stakes is None else _floats(stored.stakes).reshape(size, len(STAKES)),
            )
            numbers = _floats(stored.numbers).reshape(size, len(stored.names))
            events = np.array([stored.first, *(stored.steps or [1] * (size - 1))], np.int64).cumsum().reshape(size)
        except (ValueError, OverflowError) as error:
            raise ModelFileError(f"it is not a page of events ({type(error).__name__})") from None
        return cls(events, stored.payloads, stored.shadowed, stored.names, numbers, stored.texts, predictions)

    def _to_bytes(self) -> bytes:
        predictions = self.predictions
        return _encode(
            _Stored(
                first=self.first,
                payloads=self.payloads,
                shadowed=self.shadowed,
                names=self.names,
                numbers=_bytes(self.numbers),
                texts=self.texts,
                classes=predictions.classes,
                values=_bytes(predictions.values),
                ready=predictions.ready.tobytes(),
                half_widths=None if predictions.half_widths is None else _bytes(predictions.half_widths),
                steps=[] if self.end - self.first == len(self.events) else np.diff(self.events).tolist(),
                stakes=None if predictions.stakes is None else _bytes(predictions.stakes),
            )
        )


def end_to_end(pages: list[Page], order: NDArray[np.intp]) -> tuple[list[Any], dict[str, Values]]:
    """Their events in that order, with all the added fields that any of them has. The served ones change."""
    names = dict.fromkeys(chain.from_iterable(dict.fromkeys(page.names for page in pages)))
    places = {name: place for place, name in enumerate(names)}
    numbers, start = np.full((len(order), len(places)), np.nan), 0
    texts: dict[str, list[Any]] = {}
    for page in pages:
        rows = slice(start, start := start + len(page.payloads))
        numbers[rows, list(map(places.__getitem__, page.names))] = page.numbers
        for name, column in page.texts.items():
            if name not in texts:
                texts[name] = [None] * len(order)
            texts[name][rows] = column
    added: dict[str, Values] = dict(zip(places, numbers[order].T.copy(), strict=True))
    payloads, rows_in_order = list(chain.from_iterable(page.payloads for page in pages)), order.tolist()
    for name, column in texts.items():
        if name in places:  # it was a number on other pages
            held = numbers[:, places[name]].tolist()
            column = [number if number == number else text for number, text in zip(held, column, strict=True)]
        added[name] = [column[row] for row in rows_in_order]
    return [payloads[row] for row in rows_in_order], added


def _bytes(numbers: NDArray[np.float64]) -> bytes:
    return numbers.astype("<f8", copy=False).tobytes()


def _floats(data: bytes) -> NDArray[np.float64]:
    return np.frombuffer(data, "<f8")
