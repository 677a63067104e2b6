"""The dead letters, by cause; and their originals, sent again."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, groupby

import msgspec

from streamwood_worker.kafka.cluster import Cluster, Position
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.operations.orders import Command
from streamwood_worker.operations.reading import messages_between
from streamwood_worker.roles.intake import all_headers_of
from streamwood_worker.snapshots.history import INDEX, History
from streamwood_worker.snapshots.reader import StateReader

_NEAR = 1_000  # offsets. Originals that are closer are read in one go

Place = tuple[str, int, int]  # a topic, a partition and an offset


class _Letter(msgspec.Struct):
    code: str
    message: str
    topic: str
    partition: int
    offset: int


class _Resent(msgspec.Struct):
    """By code: how far the errors topic had come when its originals were last sent again."""

    errors_id: str
    ends: dict[str, Position] = {}


@dataclass
class Cause:
    message: str  # of the latest
    first_at: float
    last_at: float = 0.0
    resent: set[Place] = field(default_factory=set)
    waiting: set[Place] = field(default_factory=set)


class Letters:
    """A record counts once, however often a crash or a rewind has repeated its letter."""

    def __init__(self, cluster: Cluster, history: History) -> None:
        self._cluster, topic = cluster, cluster.names.errors
        self._resent = _Resent(cluster.existing(topic).id)
        if (note := history.note(b"resent")) and (
            known := msgspec.json.decode(note, type=_Resent)
        ).errors_id == self._resent.errors_id:
            self._resent = known
        self._ends, self.causes = cluster.offsets(topic, "latest"), dict[str, Cause]()
        for message in chain.from_iterable(
            messages_between(cluster, topic, cluster.offsets(topic, "earliest"), self._ends)
        ):
            try:
                letter = msgspec.json.decode(message.value() or b"", type=_Letter)
            except ValueError:  # the topic may be shared
                continue
            time, place = message.timestamp()[1] / 1000, (letter.topic, letter.partition, letter.offset)
            cause = self.causes.setdefault(letter.code, Cause(letter.message, time))
            cause.message, cause.last_at = letter.message, time
            was_resent = (message.offset() or 0) < self._resent.ends.get(letter.code, {}).get(
                message.partition() or 0, 0
            )
            (cause.resent if was_resent else cause.waiting).add(place)
        resent = set().union(*(cause.resent for cause in self.causes.values()))
        for cause in self.causes.values():
            cause.waiting -= resent

    def send_again(self, command: Command, code: str) -> tuple[int, int]:
        """In one transaction with the note that it was done. Returns how many were sent, and how many are gone."""
        names, sent = self._cluster.names, 0
        # Only these hold records as they were sent. A letter cannot have anything written to a topic of its choice.
        # And a table's row would take the place of any later one.
        settings = self._cluster.settings
        streams = set(map(settings.source_topic, settings.streams)) - set(map(settings.source_topic, settings.tables))
        places = sorted(
            place for place in self.causes[code].waiting if place[0] in (names.train, names.labels, *streams)
        )

        def records() -> Iterator[Record]:
            nonlocal sent
            for record in self._originals(places):
                sent += 1
                yield record
            self._resent.ends[code] = self._ends
            yield Record(names.history, INDEX, b"resent", msgspec.json.encode(self._resent))

        command.commit(records())
        return sent, len(self.causes[code].waiting) - sent

    def _originals(self, places: list[Place]) -> Iterator[Record]:
        with closing(StateReader(self._cluster)) as reader:
            for (topic, partition), own in groupby(places, lambda place: place[:2]):
                log, offsets = reader.log(topic, partition), [offset for _, _, offset in own]
                for _, near in groupby(offsets, lambda offset: offset // _NEAR):
                    wanted = set(near)
                    for message in log.read(min(wanted), min(max(wanted) + 1, log.end)):
                        if message.offset() in wanted:
                            yield Record(topic, partition, message.key(), message.value(), all_headers_of(message))
