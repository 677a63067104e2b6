"""Without a join, this worker's served forest answers. Kafka has no part in it."""

import asyncio
import time
from typing import NamedTuple

from streamwood.envelopes.opening import Passed, opener_of
from streamwood.errors import RecordError
from streamwood.records.decoder import Payloads, Sent
from streamwood.records.wire import decode_all
from streamwood_worker.http.wishes import Wishes
from streamwood_worker.roles.replies import Replies
from streamwood_worker.roles.role import Context

NO_REQUEST = RecordError("no_row", "The change is a delete or holds no row, so there is nothing to answer.")


class _Asked(NamedTuple):
    records: list[bytes]
    wishes: Wishes
    answers: "asyncio.Future[list[bytes]]"


class Direct:
    """A batch costs little more than one record does, so the requests that have come together are answered together."""

    def __init__(self, context: Context) -> None:
        self._context, self._replies = context, Replies(context.settings, context.answered)
        self._opener = opener_of(context.settings, "requests")
        self._metrics = context.metrics.predictor()
        self._waiting: list[_Asked] = []

    def start(self) -> None:
        pass

    def unready(self) -> list[str]:
        return []

    async def ask(self, records: list[bytes], wishes: Wishes) -> list[bytes]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_later(0, self._answer_all)  # after the loop has looked for more requests
        self._waiting.append(asked := _Asked(records, wishes, loop.create_future()))
        return await asked.answers

    def close(self) -> None:
        pass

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
        answers = self._replies.answers(self._opened(values), headers, served)
        encoded, statuses = self._replies.encoded(answers, values, served)
        self._metrics.warned(answers)
        self._metrics.answered(statuses, time.perf_counter() - started)
        return encoded

    def _opened(self, values: list[bytes]) -> Sent:
        if self._opener is None:
            return Payloads(values)
        records, refused = decode_all(values)
        rows = (self._opener.open(refused.get(row, record)) for row, record in enumerate(records))
        return [NO_REQUEST if isinstance(row, Passed) else row for row in rows]
