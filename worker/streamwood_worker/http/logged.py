"""With a join, a caller gets its answers once Kafka has its events, each with what it was served with."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from confluent_kafka import KafkaError

from streamwood.errors import CacheError
from streamwood.events.journal import Journaled
from streamwood_worker.http.description import ANSWER_SECONDS, MAX_RECORDS
from streamwood_worker.http.from_copy import FromCopy
from streamwood_worker.http.refusal import Refusal
from streamwood_worker.http.request_log import RequestLog
from streamwood_worker.http.wishes import Wishes
from streamwood_worker.roles.role import Context

LOCK_SECONDS = 0.005  # that the event loop waits for the join, before it sees to its connections again
RETRY_SECONDS = 0.02  # while there is no copy


@dataclass
class _Call:
    records: list[bytes]
    wishes: Wishes
    logged: "asyncio.Future[None]"
    answers: list[bytes] = field(default_factory=list)
    unlogged: int = 0  # events that Kafka has not acknowledged


class Logged:
    """As without a join, the requests that have come together are predicted together."""

    def __init__(self, context: Context) -> None:
        self._supervisor, self._copy = context.supervisor, FromCopy(context)
        self._log = RequestLog(context.cluster, is_users=bool(context.settings.topics.requests))
        self._waiting: deque[_Call] = deque()  # while it holds any, `_take_turn` is due

    def start(self) -> None:
        self._supervisor.spawn("http events", self._log.take_reports)
        self._supervisor.spawn("http probe", self._log.probe)

    def unready(self) -> list[str]:
        if self._copy.join is None:
            return ["restoring the join"]
        return [] if self._log.takes_events else ["Kafka is not taking events"]

    async def ask(self, records: list[bytes], wishes: Wishes) -> list[bytes]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_later(0, self._take_turn)  # after the loop has looked for more requests
        self._waiting.append(call := _Call(records, wishes, loop.create_future()))
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await call.logged
        except TimeoutError:
            cause = "Kafka did not take the event" if call.answers else "This worker's copy of the join was not ready"
            raise _unavailable(f"{cause} within {ANSWER_SECONDS:g} s") from None
        return call.answers

    def close(self) -> None:
        self._log.close()

    def _take_turn(self) -> None:
        waiting, join = self._waiting, self._copy.join
        while waiting and waiting[0].logged.done():  # it was refused meanwhile
            waiting.popleft()
        if waiting and join is not None and join.lock.acquire(timeout=LOCK_SECONDS):
            join.lock.release()  # its thread is between two calls. It need not wait while the forest is asked
            calls = self._next_batch()
            try:
                self._answer(join, calls)
            except Exception as error:  # or the callers would hear of a time-out
                self._fail(calls, error, join)
        if waiting:
            asyncio.get_running_loop().call_later(RETRY_SECONDS if join is None else 0, self._take_turn)

    def _fail(self, calls: list[_Call], error: Exception, join: Journaled) -> None:
        if not self._copy.holds(join):  # it was dropped meanwhile, so they wait for the next
            self._waiting.extendleft(reversed(calls))
            return
        for call in calls:
            _settle(call, _unavailable("This worker's cache is damaged") if isinstance(error, CacheError) else error)

    def _next_batch(self) -> list[_Call]:
        """Of one kind, and few enough that the joiner does not wait long for the lock."""
        waiting, calls, size = self._waiting, list[_Call](), 0
        dry_run = waiting[0].wishes.dry_run
        while waiting and waiting[0].wishes.dry_run == dry_run and size < MAX_RECORDS:
            calls.append(waiting.popleft())
            size += len(calls[-1].records)
        return calls

    def _answer(self, join: Journaled, calls: list[_Call]) -> None:
        values, wishes = zip(*((record, call.wishes) for call in calls for record in call.records), strict=True)
        predicted = iter(self._copy.predict(join, list(values), wishes))
        for call in calls:
            own = list(islice(predicted, len(call.records)))
            call.answers, events = [each.answer for each in own], [each.event for each in own if each.event]
            call.unlogged = len(events)
            for event in events:
                self._log.send(event, partial(_reported, call))
            if not events:
                _settle(call, None)


def _reported(call: _Call, error: KafkaError | None) -> None:
    """Kafka's acknowledgements all come on one thread."""
    if error is None:
        call.unlogged -= 1
    if error or not call.unlogged:
        with suppress(RuntimeError):  # the server has stopped
            call.logged.get_loop().call_soon_threadsafe(_settle, call, _refusal_for(error) if error else None)


def _settle(call: _Call, error: Exception | None) -> None:
    if not call.logged.done():
        call.logged.set_exception(error) if error else call.logged.set_result(None)


def _refusal_for(error: KafkaError) -> Refusal:
    if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
        return Refusal(413, "too_large", "An event is too large for the request topic. Send less.")
    return _unavailable(f"Kafka did not take the event ({error.name()})")


def _unavailable(cause: str) -> Refusal:
    remedy = "The event may or may not be logged. Send it again with the same id: it is learned only once."
    return Refusal(503, "unavailable", f"{cause}. {remedy}")
