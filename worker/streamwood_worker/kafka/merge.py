"""Merge partitions by time, so that a backlog is learned in the order in which it happened."""

import heapq
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from streamwood.events.times import NO_TIME
from streamwood_worker.kafka.receiving import BATCH_BYTES

PATIENCE_SECONDS = 5.0  # with a partition that has records and sends none: an open transaction, or no leader
MESSAGE_OVERHEAD_BYTES = 300  # what Python holds for a message beside its value
LOOKAHEAD_RECORDS = 16  # a shorter run of records that are dated in the future holds up no partition

TimesOf = Callable[[Sequence[Any]], list[int]]  # each message's own time; NO_TIME where it has none


@dataclass
class ReorderBuffer:
    """One partition's records, fetched and not yet handed on."""

    fetched: int  # the next offset to come from the broker
    end: int | None = None  # the partition's end as last heard; None before the first fetch
    excused: bool = False  # has kept the others waiting too long, and is not waited for until it sends again
    messages: deque[Any] = field(default_factory=deque)
    value_bytes: int = 0  # of those messages

    def add(self, messages: Sequence[Any]) -> None:
        self.messages.extend(messages)
        self.value_bytes += sum(map(len, messages))
        self.skip_to(messages[-1].offset() + 1)

    def skip_to(self, offset: int) -> None:
        """There is nothing more to learn before `offset`: only markers, or aborted or expired records."""
        self.fetched = max(self.fetched, offset)
        self.excused = False

    @property
    def position(self) -> int:
        return self.messages[0].offset() if self.messages else self.fetched

    @property
    def held_bytes(self) -> int:
        return self.value_bytes + len(self.messages) * MESSAGE_OVERHEAD_BYTES

    @property
    def awaited(self) -> bool:
        """Whether its next record is known to exist and has not come. An idle partition holds nobody up."""
        return not self.messages and not self.excused and (self.end is None or self.fetched < self.end)

    @property
    def next_time(self) -> int:
        """Where its first message stands among those of the other partitions."""
        return int(self.messages[0].timestamp()[1])


class EventTimeBuffer(ReorderBuffer):
    """A buffer whose records say themselves when they happened, and may be wrong."""

    def __init__(self, fetched: int, times_of: TimesOf) -> None:
        super().__init__(fetched)
        self._times_of = times_of
        self._times: deque[int] = deque()
        self._reached = NO_TIME + 1  # the latest time of a message that was handed on
        self._first_time = NO_TIME  # the first message's, if enough were held to believe it
        self._untimed = 0  # the newest messages. Times are read only if there is another buffer to compare with

    def add(self, messages: Sequence[Any]) -> None:
        super().add(messages)
        self._untimed += len(messages)

    @property
    def awaited(self) -> bool:
        """Also while too few are held to tell whether the first one's time is to be believed."""
        coming = self.end is None or self.fetched < self.end
        return coming and not self.excused and len(self.messages) <= LOOKAHEAD_RECORDS

    @property
    def next_time(self) -> int:
        """No later than the records some way behind it. Two are asked, since one may be misdated.

        One that is earlier than the buffer has reached tells nothing: it has no time, or is an old row's update.
        """
        times, held = self._times, len(self.messages)
        if self._untimed:
            times.extend(self._times_of(list(islice(self.messages, max(0, held - self._untimed), None))))
            self._untimed = 0
        while len(times) > held:
            times.popleft()
            self._reached = max(self._reached, self._first_time)
        time = times[0]
        if held <= LOOKAHEAD_RECORDS or times[LOOKAHEAD_RECORDS] < max(time, self._reached):  # seldom, in a backlog
            telling = [own for own in islice(times, LOOKAHEAD_RECORDS + 1) if own >= self._reached]
            time = min(time, max(telling[-2:], default=time))
        self._first_time = time if held > LOOKAHEAD_RECORDS else NO_TIME
        return time


class Merge:
    def __init__(self, patience_seconds: float = PATIENCE_SECONDS) -> None:
        self.buffers: dict[int, ReorderBuffer] = {}
        self._patience_seconds = patience_seconds
        self._blocked_since: float | None = None

    def has_batch(self, limit: int) -> bool:
        """Whether `take` would fill a batch from what is held, so that fetching more would only use memory."""
        buffers = self.buffers.values()
        enough = sum(len(buffer.messages) for buffer in buffers) >= limit
        enough |= sum(buffer.value_bytes for buffer in buffers) >= BATCH_BYTES
        return enough and not any(buffer.awaited for buffer in buffers)

    def take(self, limit: int, now: float) -> list[Any]:
        """The oldest records, up to BATCH_BYTES or the point where an awaited partition might hold an older one."""
        holding = [buffer for buffer in self.buffers.values() if buffer.messages]
        awaited = [buffer for buffer in self.buffers.values() if buffer.awaited]
        if any(buffer is not other for buffer in awaited for other in holding):
            self._blocked_since = now if self._blocked_since is None else self._blocked_since
            if now - self._blocked_since < self._patience_seconds:
                return []
            for buffer in self.buffers.values():
                buffer.excused = True
        self._blocked_since = None
        return _first_of(holding[0], limit) if len(holding) == 1 else _oldest_first(holding, limit)


def _first_of(buffer: ReorderBuffer, limit: int) -> list[Any]:
    batch = list(islice(buffer.messages, limit))
    while (size := sum(map(len, batch))) > BATCH_BYTES and len(batch) > 1:
        del batch[len(batch) // 2 :]
    if len(batch) == len(buffer.messages):
        buffer.messages.clear()
    else:
        for _ in batch:
            buffer.messages.popleft()
    buffer.value_bytes -= size
    return batch


def _oldest_first(buffers: list[ReorderBuffer], limit: int) -> list[Any]:
    heads = [(buffer.next_time, index) for index, buffer in enumerate(buffers)]
    heapq.heapify(heads)
    batch: list[Any] = []
    room = BATCH_BYTES
    while heads and len(batch) < limit and room > 0:
        index = heads[0][1]
        buffer = buffers[index]
        batch.append(buffer.messages.popleft())
        size = len(batch[-1])
        buffer.value_bytes -= size
        room -= size
        if len(buffer.messages) <= LOOKAHEAD_RECORDS and buffer.awaited:
            break
        if buffer.messages:
            heapq.heapreplace(heads, (buffer.next_time, index))
        else:
            heapq.heappop(heads)
    return batch
