"""Give the join its labels. An event waits a moment for those that Kafka has, so that its features know them."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping

from confluent_kafka import Message

from streamwood.envelopes.opening import opener_of
from streamwood.errors import RecordError
from streamwood.events.event_time import READ_AHEAD
from streamwood.events.journal import Journaled
from streamwood.events.times import NO_TIME
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.cluster import Position
from streamwood_worker.kafka.ends import Ends, has_reached
from streamwood_worker.kafka.feed import BATCH_RECORDS, Feed
from streamwood_worker.roles.dry_run import real_rows
from streamwood_worker.roles.intake import Intake, Received
from streamwood_worker.roles.joiner.changes import log_of
from streamwood_worker.roles.joiner.times import stamps_of
from streamwood_worker.roles.joiner.unopened import UnopenedWatch
from streamwood_worker.snapshots.join import LABELS, REQUESTS

FRESH_SECONDS = 3.0  # how long a probe of the topic's end is believed
PATIENCE_SECONDS = 5.0  # that requests wait for labels which are known to exist, or for a probe
POLL_SECONDS = 0.002
LEAP_SHARE = 0.01  # of label_wait
LEAST_LEAP_MS = 1000
log = logging.getLogger(__name__)

Refuse = Callable[[list[tuple[Message, RecordError]]], None]


class LabelReader:
    def __init__(
        self,
        settings: WorkerSettings,
        ends: Ends,
        intake: Intake,
        count_passed: Callable[[Iterable[str]], None],
        refuse: Refuse,
    ) -> None:
        self._topic, self._one_table, self._ends = settings.topic(LABELS), settings.one_table, ends
        self._intake, self._opener = intake, opener_of(settings, "table" if settings.one_table else "labels")
        self._count_passed, self._refuse, self._unopened = count_passed, refuse, UnopenedWatch(settings, self._topic)
        self._leap_ms = max(settings.wait_ms * LEAP_SHARE, LEAST_LEAP_MS)
        self._leapt_to, self._leapt_at = NO_TIME, 0.0
        self.missed = False  # Kafka has deleted some before they were read
        self._given_up = False  # nothing waits for them until they flow again

    def events_reach(self, event_time: int) -> bool:
        """Whether their time leaps, as in a replay. A probe from a moment before then says nothing of their labels."""
        if leaps := event_time != NO_TIME and abs(event_time - self._leapt_to) > self._leap_ms:
            self._leapt_to, self._leapt_at = event_time, time.monotonic()
            self._ends.hurry()
        return leaps

    def supply(self, join: Journaled, feeds: Mapping[str, Feed], patient: bool = True) -> bool:
        """Whether some have been added."""
        started, seconds, feed = time.monotonic(), 0.0, feeds[LABELS]
        if self._one_table and _is_far_ahead(feed.position, feeds[REQUESTS].position):
            return False
        while True:
            now = time.monotonic()
            # With no word from some partition's leader, the others' labels would seem to be all there are.
            reachable = bool(self._ends.since(now - FRESH_SECONDS))
            if reachable and (messages := feed.read_now(BATCH_RECORDS, seconds)):
                self._add(join, messages)
                return True
            probes, position = self._ends.since(max(now - FRESH_SECONDS, self._leapt_at)), feed.position
            if any(has_reached(position, probe.written) for probe in probes):
                self._flowing()
                return False
            in_open_transaction = probes and has_reached(position, probes[-1].committed)
            if in_open_transaction or self._given_up or not patient:
                return False
            if now - started > PATIENCE_SECONDS:
                self._given_up = True
                log.warning(
                    "%s %s. Requests are answered, but no event is settled until it is read again",
                    *(self._topic, "has labels that do not come" if reachable else "does not answer"),
                )
            seconds = POLL_SECONDS
            if not reachable:
                time.sleep(seconds)

    def close(self) -> None:
        self._ends.close()

    def _flowing(self) -> None:
        if self._given_up:
            self._given_up = False
            log.info("%s is read to its end again", self._topic)

    def _add(self, join: Journaled, messages: list[Message]) -> None:
        if self.missed:
            self.missed = False
            join.note_missed_labels()
        received = self._intake.take(messages, self._opener)
        if self._one_table:  # what is passed over is counted among the requests
            received = _labels_of_table(join, received)
        self._count_passed(received.reasons)
        for part, columns in received.parts():
            self._unopened.saw(columns)
            if unusable := join.add_labels(columns, stamps_of(part.messages)):
                self._refuse([(part.messages[row], error) for row, error in sorted(unusable.items())])


def _labels_of_table(join: Journaled, received: Received) -> Received:
    """A change that cannot be read may have been a label, so it goes on to be refused."""
    rows = real_rows(received.messages)
    changes = log_of(received, rows)
    found: dict[int, object] = dict(zip(*join.labels_in_changes(changes), strict=True))
    assert changes.direct is not None
    unreadable = (place for place, record in enumerate(changes.records) if not isinstance(record, dict))
    found |= {place: changes.records[place] for place in unreadable if not changes.direct[place]}
    places = sorted(found)
    messages, values = [received.messages[rows[at]] for at in places], [received.values[rows[at]] for at in places]
    return Received(messages, values, [found[at] for at in places])


def _is_far_ahead(labels: Position, requests: Position) -> bool:
    """A table's labels may be rare, and a whole backlog would be searched for enough of them before the first event."""
    leads = [offset - requests.get(partition, 0) for partition, offset in labels.items()]
    return min(leads) >= 0 and sum(leads) >= READ_AHEAD
