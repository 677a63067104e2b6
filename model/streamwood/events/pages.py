"""A page: consecutive events as they were served. It is one record of the waiting log, and what a replay keeps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamwood.errors import ModelFileError
from streamwood.records.columns import Values
from streamwood.results import Predictions, joined_predictions
from streamwood.settings import Task

PAGE_EVENTS = 256  # small batches are gathered up to this, since every page names its fields
PAGE_BYTES = 990_000  # fits a broker's default limit
EVENT_BYTES = 900_000  # leaves room for the event's features and answer


class _Stored(msgspec.Struct, frozen=True):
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


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(_Stored).decode


@dataclass(frozen=True)
class Page:
    first: int  # the join's number for the first event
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
        page = cls(int(numbers[rows[0]]), payloads, True, tuple(numeric), matrix, texts, predictions)
        return page if len(rows) == len(payloads) else page.of_rows(rows.tolist())

    def of_rows(self, rows: list[int]) -> Self:
        """They need not be consecutive, and `first` stays as it is."""
        at = np.array(rows, np.intp)
        return replace(
            self,
            payloads=[self.payloads[row] for row in rows],
            numbers=self.numbers[at],
            texts={name: [column[row] for row in rows] for name, column in self.texts.items()},
            predictions=self.predictions.of_rows(at),
        )

    @property
    def end(self) -> int:
        return self.first + len(self.payloads)

    def between(self, first: int, end: int) -> Self:
        """The events with those numbers."""
        rows = slice(first - self.first, end - self.first)
        return replace(
            self,
            first=first,
            payloads=self.payloads[rows],
            numbers=self.numbers[rows],
            texts={name: column[rows] for name, column in self.texts.items()},
            predictions=self.predictions.of_rows(rows),
        )

    def goes_on_from(self, other: "Page") -> bool:
        """Whether the two can be joined."""
        return (self.first, self.names, list(self.texts)) == (other.end, other.names, list(other.texts))

    @classmethod
    def joined(cls, pages: Sequence["Page"], task: Task) -> "Page":
        head = pages[0]
        return replace(
            head,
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
            yield from self.between(self.first, self.first + size // 2).records(task)
            yield from self.between(self.first + size // 2, self.end).records(task)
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
            )
            numbers = _floats(stored.numbers).reshape(size, len(stored.names))
        except ValueError as error:
            raise ModelFileError(f"it is not a page of events ({type(error).__name__})") from None
        return cls(stored.first, stored.payloads, stored.shadowed, stored.names, numbers, stored.texts, predictions)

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
            )
        )


def _bytes(numbers: NDArray[np.float64]) -> bytes:
    return numbers.astype("<f8", copy=False).tobytes()


def _floats(data: bytes) -> NDArray[np.float64]:
    return np.frombuffer(data, "<f8")
