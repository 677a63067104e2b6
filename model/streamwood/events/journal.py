"""A join that records each call which changes it. Another that replays those calls comes to the same state.

A call that asks for more labels or rows is followed by the calls that were made meanwhile, and then by the reply.
Entities are recorded by their pseudonyms, and a label without the fields that the join does not read.
"""

import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamwood.envelopes import opening
from streamwood.errors import CacheError, RecordError
from streamwood.events.arrays import Flags
from streamwood.events.changes import events as changed_events
from streamwood.events.changes import labels as changed_labels
from streamwood.events.changes.rows import Changelog
from streamwood.events.decoder import Stamps
from streamwood.events.event_time import NO_FOLLOWERS, Times
from streamwood.events.finding.finder import MoreRows
from streamwood.events.join import Join, MoreLabels, Taken
from streamwood.events.journal_values import calls_in, of_columns, of_log, packed, to_columns, to_log
from streamwood.events.times import NO_TIME
from streamwood.records.columns import Columns
from streamwood.records.pseudonyms import Erasure
from streamwood.results import Predictions
from streamwood.settings import ModelSettings

_HELD_BYTES = 64 << 20  # of calls, in memory. One event may have to wait for a whole table
_LABELS_OWN = (opening.CHANGED_AT, opening.UNDATED_CHANGE, opening.RETRACTED)


def new_calls() -> IO[bytes]:
    return SpooledTemporaryFile(_HELD_BYTES)


class Journaled(Join):
    """One thread changes it, and any may `peek`. The lock is not held while that one waits for input or predicts."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        self.lock = threading.RLock()
        self._calls: IO[bytes] | None = None  # nothing is recorded until it is whole
        self._replayed: Iterator[list[Any]] | None = None
        self._taken: Taken | None = None
        self._idle: bytes | None = None  # the last call, if it has only moved the watermark
        super().__init__(*arguments, **named)
        self._calls = new_calls()

    @property
    def recorded_bytes(self) -> int:
        """0 while time has only passed."""
        return self._calls.tell() if self._calls else 0

    def drain(self) -> IO[bytes]:
        """The calls since the last time. None of them may be under way."""
        self._record()
        calls, self._calls = self._calls, new_calls()
        assert calls is not None
        return calls

    def replay(self, calls: IO[bytes]) -> None:
        """What `drain` gave on a join in this one's state. Raises `Diverged` if they do not fit it."""
        calls.seek(0)
        self._replayed = replayed = calls_in(calls)
        try:
            for name, *arguments in replayed:
                self._replay(name, arguments)
        except CacheError:
            raise
        except (ValueError, TypeError, LookupError) as error:  # its text may quote a record
            raise Diverged(f"one of its calls is damaged ({type(error).__name__})") from None
        finally:
            self._replayed = self._taken = None

    # The calls

    def peek(self, *arguments: Any, **named: Any) -> Columns:
        with self.lock:
            return super().peek(*arguments, **named)

    def follow(self, settings: ModelSettings) -> None:
        with self._call("follow", lambda: [msgspec.to_builtins(settings)]):
            super().follow(settings)

    def add_labels(self, columns: Columns, stamps: Stamps = None, stand_ins: Stamps = None) -> dict[int, RecordError]:
        read = (self.settings.label_id_field, self.settings.target, self.settings.label_time_field)
        values = {name: own for name, own in columns.values.items() if name in read or name in _LABELS_OWN}
        columns = Columns(columns.size, values, rejected=columns.rejected)
        with self._call("add_labels", lambda: [of_columns(columns), stamps, stand_ins]):
            return super().add_labels(columns, stamps, stand_ins)

    def note_missed_labels(self) -> None:
        with self._call("note_missed_labels", list):
            super().note_missed_labels()

    def source_times(self, name: str, columns: Columns, stamps: Stamps = None) -> NDArray[np.int64]:
        columns = self.decoder.source_pseudonyms[name].in_columns(columns)
        with self._call("source_times", lambda: [name, of_columns(columns), stamps]):  # it notes how they are written
            return super().source_times(name, columns, stamps)

    def add_rows(
        self, name: str, columns: Columns, stamps: Stamps = None, deleted: Flags | None = None
    ) -> dict[int, RecordError]:
        columns = self.decoder.source_pseudonyms[name].in_columns(columns)
        with self._call("add_rows", lambda: [name, of_columns(columns), stamps, deleted]):
            return super().add_rows(name, columns, stamps, deleted)

    def reread_sources(self, names: Collection[str] | None = None) -> None:
        with self._call("reread_sources", lambda: [None if names is None else sorted(names)]):
            super().reread_sources(names)

    def take(
        self,
        columns: Columns,
        more_labels: MoreLabels,
        stamps: Stamps = None,
        following: Times = NO_FOLLOWERS,
        more_rows: MoreRows = lambda source: False,
    ) -> Iterator[Taken]:
        columns = self.decoder.pseudonyms.in_columns(columns)
        with self._call("take", lambda: [of_columns(columns), stamps, following]):
            for taken in super().take(columns, self._asking(more_labels), stamps, following, self._asking(more_rows)):
                with self._unlocked():
                    yield taken
                self._record("reply", None)

    def note_predictions(self, taken: Taken, predictions: Predictions) -> None:
        given = predictions.classes, predictions.values, predictions.ready, predictions.stakes
        with self._call("note_predictions", lambda: [*given]):
            super().note_predictions(taken, predictions)

    def catch_up(
        self,
        more_labels: MoreLabels,
        now: int = NO_TIME,
        ended: bool = False,
        more_rows: MoreRows = lambda source: False,
    ) -> None:
        """An idle stream makes this call ten times a second. Of those that change nothing, only the last is kept."""
        calls, self._idle = self._calls, None
        assert calls is not None
        start, before = calls.tell(), self._progress()
        with self._call("catch_up", lambda: [now, ended]):
            super().catch_up(self._asking(more_labels), now, ended, self._asking(more_rows))
        if self._replayed is None and self._progress() == before and _was_given_nothing(calls, start):
            calls.seek(start)
            self._idle = calls.read()
            calls.truncate(start)
        calls.seek(0, os.SEEK_END)

    def revise(self, learned: Columns, told: NDArray[np.int64], counted: bool) -> None:
        learned = self.decoder.pseudonyms.in_columns(learned)
        with self._call("revise", lambda: [of_columns(learned), told, counted]):
            super().revise(learned, told, counted)

    def forget(self, erasures: Sequence[Erasure]) -> None:
        with self._call("forget", lambda: [msgspec.to_builtins(erasures)]):
            super().forget(erasures)

    def release(self, count: int, lost: int = 0) -> None:
        if count:
            with self._call("release", lambda: [count, lost]):
                super().release(count, lost)

    def cut(self, least: int = 1) -> bytes | None:
        with self.lock:
            if (segment := super().cut(least)) is not None:
                self._record("cut", least)
        return segment

    def kinds_of_changes(self, log: Changelog, holds_labels: bool) -> NDArray[np.int64]:
        with self._call("kinds_of_changes", lambda: [of_log(log, self.decoder.pseudonyms), holds_labels]):
            return changed_events.kinds_of(self, log, holds_labels)

    def labels_in_changes(self, log: Changelog) -> tuple[list[int], list[dict[str, Any]]]:
        with self._call("labels_in_changes", lambda: [of_log(log, self.decoder.pseudonyms)]):
            return changed_labels.labels_in(self, log)

    # Recording

    @contextmanager
    def _call(self, name: str, arguments: Callable[[], list[object]]) -> Iterator[None]:
        if self._replayed is None:
            self._record(name, *arguments())
        with self.lock:
            yield

    @contextmanager
    def _unlocked(self) -> Iterator[None]:
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()

    def _asking(self, more: Callable[..., bool]) -> Callable[..., bool]:
        def ask(*source: str) -> bool:
            with self._unlocked():
                self._record("reply", came := more(*source))
            return came

        return ask

    def _record(self, *call: object) -> None:
        if self._calls is not None and self._replayed is None:
            self._calls.write((self._idle or b"") + (packed(call) if call else b""))
            self._idle = None

    def _progress(self) -> list[object]:
        """All that `catch_up` can change, but the moment."""
        tables = self._labels.tables
        (state := tables.state.copy())["moment"] = 0
        arrays = (state, tables.feed, tables.silences, tables.waiting.span, tables.early.span)
        ahead = (self._time.ahead, *(source.buffer for source in self._features.sources.values()))
        return [*(array.tobytes() for array in arrays), *map(len, ahead)]

    # Replaying

    def _replay(self, name: str, arguments: list[Any]) -> None:
        match name, arguments:
            case "take", [columns, stamps, following]:
                for taken in self.take(to_columns(columns), self._reply, stamps, following, self._reply):
                    self._taken = taken
                    self._reply(expected=type(None))
            case "note_predictions", [classes, values, ready, stakes] if self._taken:
                self.note_predictions(self._taken, Predictions(tuple(classes), values, ready, stakes=stakes))
            case "catch_up", [now, ended]:
                self.catch_up(self._reply, now, ended, self._reply)
            case "add_labels" | "revise", [columns, *rest]:
                getattr(self, name)(to_columns(columns), *rest)
            case "add_rows" | "source_times", [source, columns, *rest]:
                getattr(self, name)(source, to_columns(columns), *rest)
            case "kinds_of_changes" | "labels_in_changes", [log, *rest]:
                getattr(self, name)(to_log(log), *rest)
            case "release" | "cut" | "reread_sources" | "note_missed_labels", _:
                getattr(self, name)(*arguments)
            case "forget", [erasures]:
                self.forget(msgspec.convert(erasures, list[Erasure]))
            case "follow", [settings]:
                self.follow(msgspec.convert(settings, ModelSettings))
            case _:
                raise Diverged(f"it has the call {name} out of turn")

    def _reply(self, *source: str, expected: type = bool) -> bool:
        for name, *arguments in self._replayed or ():
            if name != "reply":
                self._replay(name, arguments)
            elif isinstance(arguments[0], expected):
                return bool(arguments[0])
            else:
                break
        raise Diverged("the join asks for other input than its owner's did")


class Diverged(Exception):
    """The calls were made on a join in another state."""


def _was_given_nothing(calls: IO[bytes], start: int) -> bool:
    """Of the last call, which begins there."""
    calls.seek(start)
    rest = calls_in(calls)
    next(rest)
    return all(call == ["reply", False] for call in rest)
