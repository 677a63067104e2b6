"""Find what was predicted for an id, and why. The logs have no index, so they are searched from their ends."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import numpy as np
from confluent_kafka import Message

from streamwood.ensemble.answers import Prediction
from streamwood.envelopes.opening import Opener, opener_of
from streamwood.errors import ModelFileError, SettingsError
from streamwood.events.pages import Page
from streamwood.records.decoder import Payloads, Sent, to_columns
from streamwood.records.flatten import flatten
from streamwood.records.keys import NO_KEY, read_key, read_keys
from streamwood.records.wire import decode
from streamwood.results import THRESHOLD
from streamwood.settings import ModelSettings
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.operations.reading import Opening
from streamwood_worker.roles.dry_run import without_dry_runs
from streamwood_worker.roles.joiner.decisions import Decisions, read_notes
from streamwood_worker.snapshots.join import is_notes, lineage_in, settings_of_join, stored_join
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.terminal import moment

_FIRST_STRETCH, _LONGEST_STRETCH = 64, 65_536  # offsets that are read forwards
_MESSAGES_AT_ONCE = 64
_NOTHING: Prediction = dict.fromkeys(("prediction", "probabilities", "model", "features", "explanation", "outcome"))

Found = tuple[Message, Any]
Finder = Callable[[list[Message]], Iterator[Found]]  # in their order


def why(cluster: Cluster, event_id: str, before_ms: int | None) -> Prediction:
    """For the latest event with that id."""
    with closing(StateReader(cluster)) as reader:
        search = _Search(cluster, reader, event_id, before_ms)
        if join := stored_join(cluster):
            return {"id": event_id} | _NOTHING | search.among_events(settings_of_join(join))
        names = cluster.names
        if not cluster.describe(names.models) or not (published := reader.any_manifest(names.models)):
            raise ClusterError(f"{names.models} holds no model, so nothing has been predicted. Check the name.")
        return {"id": event_id} | _NOTHING | search.among_requests(published.setup.settings)


class _Search:
    def __init__(self, cluster: Cluster, reader: StateReader, event_id: str, before_ms: int | None) -> None:
        self._cluster, self._reader, self._id, self._before_ms = cluster, reader, event_id, before_ms
        self._key = read_key(event_id, ())
        if self._key == NO_KEY:
            raise SettingsError("The id is empty. Give the id that the event was sent with.")

    # With a join

    def among_events(self, settings: ModelSettings) -> Prediction:
        def in_pages(messages: list[Message]) -> Iterator[Found]:
            for message in (own for own in messages if not is_notes(own.key())):
                with suppress(ModelFileError):  # the joiner reports it
                    page = Page.from_bytes(message.value() or b"")
                    rows = self._rows_in(Payloads([own or b"{}" for own in page.payloads]), settings.id_field)
                    yield from ((message, page.of_rows([row])) for row in rows)

        topic = self._cluster.names.waiting
        if (found := self._newest(topic, in_pages, self._before_ms)) is None:
            raise self._not_found(topic, "A dry run, a backfill and an event that a limit thinned out are not logged")
        message, page = found
        return {"logged_at": _time_of(message), **_as_served(page), **self._notes_on(page.first, message)}

    def _notes_on(self, number: int, page: Message) -> Prediction:
        found: Prediction = {"outcome_is": "awaited"}
        log = self._reader.log(self._cluster.names.waiting, page.partition() or 0)
        for message in (own for own in log.read(page.offset() or 0, log.end) if is_notes(own.key())):
            if lineage_in(message.key()) != lineage_in(page.key()):  # an import has begun another join
                return found | {"outcome_is": "unknown"}
            try:
                notes = read_notes(message.value() or b"")
            except ValueError:
                continue
            for note in (own for own in notes.notes if number in own.numbers):
                place = len(note.numbers) - 1 - note.numbers[::-1].index(number)
                if isinstance(note, Decisions):
                    found |= {"prediction": note.predictions[place], "model": note.model}
                    found |= {"explanation": note.explanation(place), **(note.remarks[place] or {})}
                elif found["outcome_is"] != "learned":
                    state = "learned" if note.learned else "awaited" if note.labels[place] is None else "labelled"
                    found |= {"outcome": note.labels[place], "outcome_is": state}
            if found["outcome_is"] == "learned":
                break
            if notes.first_open > number:
                return found | {"outcome_is": "unknown" if found.get("outcome") is None else "not_learned"}
        return found

    # Without one

    def among_requests(self, settings: ModelSettings) -> Prediction:
        names = self._cluster.names
        if (answered := self._record(names.predictions, "id", None, self._before_ms)) is None:
            raise self._not_found(names.predictions, "Without label_wait, a request over HTTP is not logged")
        message, answer = answered
        found = {name: value for name, value in answer.items() if value not in (None, []) and name != "status"}
        by_then = message.timestamp()[1] + 1
        if asked := self._record(names.requests, settings.id_field, opener_of(settings, "requests"), by_then):
            found["features"] = flatten(asked[1])
        learned = self._record(names.train, settings.id_field, opener_of(settings, "requests"), None)
        label = flatten(learned[1]).get(settings.target) if learned else None
        return found | {
            "logged_at": _time_of(message),
            "outcome": label,
            "outcome_is": "awaited" if label is None else "labelled",
        }

    def _record(self, topic: str, id_field: str, opener: Opener | None, before_ms: int | None) -> Found | None:
        opening = Opening(self._cluster)

        def in_records(messages: list[Message]) -> Iterator[Found]:
            received = opening(without_dry_runs(messages), opener)
            for row in self._rows_in(received.records, id_field):
                yield received.messages[row], decode(received.payloads([row])[0])

        return self._newest(topic, in_records, before_ms)

    # Searching

    def _rows_in(self, records: Sent, id_field: str) -> Sequence[int]:
        keys = [read_keys(own.values.get(id_field, [None] * own.size), ()) for own in to_columns(records)]
        return (np.concatenate(keys) == self._key).nonzero()[0].tolist() if keys else []

    def _newest(self, topic: str, find: Finder, before_ms: int | None) -> Found | None:
        """The partitions take turns, so that a recent record is found soon whichever has it."""
        starts, stretch = self._cluster.offsets(topic, "earliest"), _FIRST_STRETCH
        ends = self._cluster.offsets(topic, "latest")
        if before_ms is not None:
            ends = {
                each: min(own, ends[each]) for each, own in self._cluster.offsets(topic, f"{before_ms:012}").items()
            }
        while unread := [partition for partition, end in ends.items() if end > starts[partition]]:
            found: list[Found] = []
            for partition in unread:
                end, ends[partition] = ends[partition], max(ends[partition] - stretch, starts[partition])
                messages = iter(self._reader.log(topic, partition).read(ends[partition], end))
                while part := list(islice(messages, _MESSAGES_AT_ONCE)):
                    found += find(part)
            if found:
                return max(reversed(found), key=lambda own: own[0].timestamp()[1])
            stretch = min(4 * stretch, _LONGEST_STRETCH)
        return None

    def _not_found(self, topic: str, unlogged: str) -> ClusterError:
        has_lost = any(self._cluster.offsets(topic, "earliest").values())
        expired = (
            "Kafka has deleted its older records, so the event may have expired" if has_lost else "None has expired"
        )
        before = "" if self._before_ms is None else f" before {moment(self._before_ms / 1000)}"
        return ClusterError(
            f"{topic} has no event with the id {self._id[:80]!r}{before}. {expired}. {unlogged}. Check the id and the "
            "model's name."
        )


def _as_served(page: Page) -> Prediction:
    """Of a page of one event."""
    numbers = (None if own != own else own for own in page.numbers[0].tolist())
    added = dict(zip(page.names, numbers, strict=True)) | {name: own[0] for name, own in page.texts.items()}
    found: Prediction = {"features": flatten(decode(page.payloads[0])) | added}
    given = page.predictions
    if given.ready[0] and given.half_widths is None:
        found["probabilities"] = dict(zip(given.classes, given.values[0].tolist(), strict=True))
    elif given.ready[0] and given.half_widths is not None:
        value, width = float(given.values[0, 0]), float(given.half_widths[0])
        found |= {"prediction": value, "interval": {"low": value - width, "high": value + width}}
    if given.stakes is not None and given.ready[0]:
        found["threshold"] = float(given.stakes[0, THRESHOLD])
    return found


def _time_of(message: Message) -> str:
    return moment(message.timestamp()[1] / 1000)
