"""What `why` needs beside an event's page: the model that predicted it, the explanation, and later the outcome.

An event is explained as it is served, since the model is replaced every few seconds. No Kafka call is made here.
"""

import uuid
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from streamwood.ensemble import Ensemble
from streamwood.ensemble.answers import Credits, Prediction
from streamwood.events.arrays import Records
from streamwood.events.join import Join
from streamwood.events.pages import PAGE_BYTES
from streamwood.records.columns import Columns
from streamwood.results import Label
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.roles.joiner.served import predictions_in
from streamwood_worker.snapshots.join import notes_key

_CREDIT = np.dtype("<f4")
_BY_EVENT = ("numbers", "predictions", "remarks")
_REMARKS = ("let_through", "warnings")


class Decisions(msgspec.Struct, frozen=True, tag="decisions", gc=False):
    """Of some events that one model has predicted."""

    numbers: list[int]  # the join's; until those are known, rows of a batch
    predictions: list[Label]
    remarks: list[dict[str, Any] | None]
    model: dict[str, Any]
    fields: tuple[str, ...] = ()
    credits: bytes = b""  # for each event, its baseline and then an amount for each field. Empty if none is logged

    def part(self, places: Sequence[int]) -> Self:
        size = len(self.credits) // len(self.numbers)
        lists = {name: list(map(getattr(self, name).__getitem__, places)) for name in _BY_EVENT}
        credits = b"".join(self.credits[place * size : (place + 1) * size] for place in places)
        return replace(self, **lists, credits=credits)

    def explanation(self, place: int) -> Prediction | None:
        if not self.credits:
            return None
        credits = np.frombuffer(self.credits, _CREDIT).reshape(len(self.numbers), -1).astype(np.float64)
        return Credits(list(self.fields), credits[:, 0], credits[:, 1:]).explanation(place)


class LabelNotes(msgspec.Struct, frozen=True, tag="labels", gc=False):
    """That have come, or that their events are `learned` with. None takes one back."""

    numbers: list[int]
    labels: list[Label | None]
    learned: bool

    def part(self, places: Sequence[int]) -> Self:
        return type(self)([self.numbers[at] for at in places], [self.labels[at] for at in places], self.learned)


class Notes(msgspec.Struct, frozen=True):
    """One record of the waiting log. It comes after the pages that it is about."""

    notes: list[Decisions | LabelNotes]
    first_open: int = 0  # the events before this one are settled


_encode, read_notes = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Notes).decode


def decisions_in(
    answers: Sequence[Prediction], rows: Sequence[int], events: Columns, forest: Ensemble | None
) -> Iterator[Decisions]:
    """The answers are for those rows of the events. The `forest` that gave them explains them, if it is named."""
    given = [(row, answer) for row, answer in zip(rows, answers, strict=True) if answer["status"] == "ok"]
    if not given:
        return
    rows, answers = zip(*given, strict=True)
    remarks = [{name: own[name] for name in _REMARKS if name in own} or None for own in answers]
    decisions = Decisions(list(rows), [own["prediction"] for own in answers], remarks, answers[0]["model"])
    if forest is None:
        yield decisions
        return
    predictions, start = predictions_in(answers, range(len(rows)), len(rows), forest.settings.task), 0
    for fields, baselines, amounts in forest.credits(events.of_rows(rows), predictions):
        places = range(start, start := start + len(baselines))
        credits = np.column_stack([baselines, amounts]).astype(_CREDIT).tobytes()
        yield replace(
            decisions if len(places) == len(rows) else decisions.part(places), fields=tuple(fields), credits=credits
        )


class NotesWriter:
    """It gathers them until a commit, since each record names its model and fields."""

    def __init__(self, topic: str, shard: int, lineage: str) -> None:
        self._topic, self._shard, self._lineage = topic, shard, lineage
        self._decisions: dict[tuple[object, ...], list[Decisions]] = {}
        self._labels: list[LabelNotes] = []
        self._first_open = 0

    def add_decisions(self, decisions: Sequence[Decisions], numbers: Sequence[int]) -> None:
        """`numbers` are those of a batch's rows: -1 for an event that is not logged."""
        for each in decisions:
            if places := [place for place, row in enumerate(each.numbers) if numbers[row] >= 0]:
                own = each if len(places) == len(each.numbers) else each.part(places)
                alike = self._decisions.setdefault((*own.model.values(), own.fields, bool(own.credits)), [])
                alike.append(replace(own, numbers=[numbers[row] for row in own.numbers]))

    def add_heard(self, join: Join, changes: Records) -> None:
        """With a default label, an event that has its own is learned only at the end of its wait."""
        came = changes[changes["told"] <= changes["event_time"] + join.settings.wait_ms]
        if join.settings.default_label is not None and len(came):
            labels = [None if own != own else join.labels_for([own])[0] for own in came["new"].tolist()]
            self._labels.append(LabelNotes(came["number"].tolist(), labels, learned=False))

    def add_learned(self, join: Join, outcomes: Records) -> None:
        if len(outcomes):
            self._labels.append(LabelNotes(outcomes["number"].tolist(), [*join.labels_of(outcomes)], learned=True))

    def drain(self, first_open: int) -> list[Record]:
        notes = Notes([*map(_joined, self._decisions.values()), *self._labels], first_open)
        has_news = notes.notes or first_open != self._first_open
        self._decisions, self._labels, self._first_open = {}, [], first_open
        values = _in_records(notes) if has_news else ()
        return [Record(self._topic, self._shard, notes_key(self._lineage, uuid.uuid4().hex), own) for own in values]


def _joined(alike: list[Decisions]) -> Decisions:
    lists = {name: list(chain.from_iterable(getattr(own, name) for own in alike)) for name in _BY_EVENT}
    return replace(alike[0], **lists, credits=b"".join(own.credits for own in alike))


def _in_records(whole: Notes) -> Iterator[bytes]:
    """That Kafka takes. An explanation that fits in none is left out."""
    if len(data := _encode(whole)) <= PAGE_BYTES:
        yield data
        return
    notes = whole.notes
    if len(notes) == 1 and (size := len(notes[0].numbers)) > 1:
        notes = [notes[0].part(range(size // 2)), notes[0].part(range(size // 2, size))]
    if len(notes) > 1:
        yield from _in_records(Notes(notes[: len(notes) // 2]))
        yield from _in_records(Notes(notes[len(notes) // 2 :], whole.first_open))
    else:
        yield _encode(replace(whole, notes=[replace(notes[0], fields=(), credits=b"")]))
