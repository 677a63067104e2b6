"""Without a join, this worker's served forest answers. Kafka has no part in it."""

import asyncio
import time
from typing import NamedTuple

from streamwood.ensemble.answers import Prediction
from streamwood.envelopes.opening import Passed, opener_of
from streamwood.errors import RecordError
from streamwood.records.decoder import Payloads, Sent
from streamwood.records.wire import decode_all
from streamwood_worker.http.wishes import Wishes
from streamwood_worker.roles.replies import Replies
from streamwood_worker.roles.role import Context
from streamwood_worker.roles.served import Served

NO_REQUEST = RecordError("no_row", "The change is a delete or holds no row, so there is nothing to answer.")


class _Asked(NamedTuple):
    records: list[bytes]
    wishes: Wishes
    answers: "asyncio.Future[list[bytes]]"


class Direct:
    """A lone request is answered at once. Those that come together share a batch, which costs each of them less."""

    def __init__(self, context: Context) -> None:
        self._context, self._replies = context, Replies(context.settings, context.answered)
        self._opener = opener_of(context.settings, "requests")
        self._metrics = context.metrics.predictor()
        self._waiting: list[_Asked] = []
        self._is_busy = False  # a request has come in this turn of the event loop

    def start(self) -> None:
        pass

    def unready(self) -> list[str]:
        return []

    async def ask(self, records: list[bytes], wishes: Wishes) -> list[bytes]:
        loop, is_first = asyncio.get_running_loop(), not self._is_busy
        if is_first:
            self._is_busy = True
            loop.call_soon(self._end_turn)
            if (encoded := self._at_once(records, wishes)) is not None:
                return encoded
        if not self._waiting:
            loop.call_later(0, self._answer_all)  # after the loop has looked for more requests
        self._waiting.append(asked := _Asked(records, wishes, loop.create_future()))
        return await asked.answers

    def close(self) -> None:
        pass

    def _end_turn(self) -> None:
        self._is_busy = False

    def _at_once(self, records: list[bytes], wishes: Wishes) -> list[bytes] | None:
        started, served = time.perf_counter(), self._context.served.current
        headers = [wishes.headers or None] * len(records)
        answers = served and self._replies.quick_answers(self._opened(records), headers, served)
        return self._encoded(answers, records, served, started) if answers else None

    def _answer_all(self) -> None:
        waiting, self._waiting = self._waiting, []
        try:
            encoded, start = self._answers_to(waiting), 0
        except Exception as error:  # or the callers would wait for ever
            for asked in waiting:
                if not asked.answers.done():
                    asked.answers.set_exception(error)
            return
        for asked in waiting:
            own = encoded[start : (start := start + len(asked.records))]
            if not asked.answers.done():
                asked.answers.set_result(own)

    def _answers_to(self, waiting: list[_Asked]) -> list[bytes]:
        started, served = time.perf_counter(), self._context.served.current
        values = [record for asked in waiting for record in asked.records]
        headers = [own for asked in waiting for own in [asked.wishes.headers or None] * len(asked.records)]
        return self._encoded(self._replies.answers(self._opened(values), headers, served), values, served, started)

    def _encoded(
        self, answers: list[Prediction], values: list[bytes], served: Served | None, started: float
    ) -> list[bytes]:
        encoded, statuses = self._replies.encoded(answers, values, served)
        self._metrics.note(answers, served.forest if served else None)
        self._metrics.answered(statuses, time.perf_counter() - started)
        return encoded

    def _opened(self, values: list[bytes]) -> Sent:
        if self._opener is None:
            return Payloads(values)
        records, refused = decode_all(values)
        rows = (self._opener.open(refused.get(row, record)) for row, record in enumerate(records))
        return [NO_REQUEST if isinstance(row, Passed) else row for row in rows]
