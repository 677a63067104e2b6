"""What a request is to the joiner: an event, a question that changes nothing, or neither."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from confluent_kafka import Message

from streamwood.envelopes.opening import opener_of
from streamwood.events.changes.events import Kind, as_event, kinds_if_next
from streamwood.events.event_time import FOLLOWERS
from streamwood.events.join import Join
from streamwood.events.journal import Journaled
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.roles.dry_run import real_rows, without_dry_runs
from streamwood_worker.roles.intake import Intake, Received
from streamwood_worker.roles.joiner.changes import log_of

_CHANGES_PER_EVENT = 4  # that are looked through, to find the events that follow


class Sorted(NamedTuple):
    received: Received  # all that get a prediction
    are_events: list[bool]


class RequestReader:
    def __init__(self, settings: WorkerSettings, intake: Intake, count_passed: Callable[[Iterable[str]], None]) -> None:
        self._intake, self._count_passed, self._one_table = intake, count_passed, settings.one_table
        self._opener = opener_of(settings, "table" if settings.one_table else "events")
        self._are_changes = settings.one_table or settings.envelope == "debezium"
        self.lookahead = FOLLOWERS * (_CHANGES_PER_EVENT if self._are_changes else 1)  # messages

    def sort(self, join: Journaled, messages: list[Message], remembering: bool = True) -> Sorted:
        """It waits for the registry. A standby is not `remembering`, since only the journal may change its copy."""
        received = self._intake.take(messages, self._opener)
        self._count_passed(received.reasons)
        rows, size = real_rows(received.messages), len(received.messages)
        if not self._are_changes:
            events = set(rows)
            return Sorted(received, [row in events for row in range(size)])

        log = log_of(received, rows)
        kinds_of = join.kinds_of_changes if remembering else partial(kinds_if_next, join)
        kinds = dict(zip(rows, kinds_of(log, self._one_table).tolist(), strict=True))
        self._count_passed(Kind(kind).name.lower() for kind in kinds.values() if kind != Kind.EVENT)
        # Where the labels come as updates, a second prediction for a row could already know its outcome.
        assert log.direct is not None
        silent = {row for row, direct in zip(rows, log.direct, strict=True) if not direct} if self._one_table else ()
        answered = [row for row in range(size) if row not in silent or kinds[row] != Kind.UPDATED]
        return Sorted(self._of_rows(join, received, answered), [kinds.get(row) == Kind.EVENT for row in answered])

    def events_among(self, join: Join, following: list[Message]) -> list[Message]:
        """Of messages that have not been read yet. Nothing is changed."""
        following = without_dry_runs(following)
        if not self._are_changes or not following:
            return following
        received = self._intake.take(following, self._opener)
        kinds = kinds_if_next(join, log_of(received, range(len(received.messages))), self._one_table)
        return [message for message, kind in zip(received.messages, kinds, strict=True) if kind == Kind.EVENT]

    def _of_rows(self, join: Join, received: Received, rows: list[int]) -> Received:
        records = received.records
        assert isinstance(records, list)
        return replace(
            received,
            messages=[received.messages[row] for row in rows],
            values=[received.values[row] for row in rows],
            records=[as_event(records[row], join.settings, self._one_table) for row in rows],
        )
