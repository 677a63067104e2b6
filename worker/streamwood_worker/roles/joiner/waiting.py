"""The waiting log: pages are written as events are served, and read back as their outcomes become known."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from confluent_kafka import Message

from streamwood.errors import ModelFileError
from streamwood.events.arrays import Records
from streamwood.events.join import Join
from streamwood.events.pages import PAGE_EVENTS, Page
from streamwood.events.sharing import Share
from streamwood.events.waiting import WaitingRecords
from streamwood.settings import Task
from streamwood_worker.kafka.feed import Feed
from streamwood_worker.roles.joiner.output import Output
from streamwood_worker.snapshots.join import Void, is_notes, page_record

PAGE_BATCHES = 32  # small batches are gathered up to this too, so that joining them holds up no request
GATHERED_BYTES = 1 << 20
PAGES_AT_ONCE = 32  # that are read while a request may wait
log = logging.getLogger(__name__)


class PageWriter:
    def __init__(self, topic: str, shard: int, lineage: str, task: Task) -> None:
        self._topic, self._shard, self._lineage, self._task = topic, shard, lineage, task
        self._gathered: list[Page] = []
        self._bytes = 0

    def add(self, page: Page, output: Output) -> None:
        if self._gathered and not page.goes_on_from(self._gathered[-1]):
            self.finish(output)
        self._gathered.append(page)
        self._bytes += sum(map(len, filter(None, page.payloads)))
        events = sum(len(own.events) for own in self._gathered)
        if events >= PAGE_EVENTS or len(self._gathered) >= PAGE_BATCHES or self._bytes >= GATHERED_BYTES:
            self.finish(output)

    def finish(self, output: Output) -> None:
        """Put all that was added in the output."""
        if self._gathered:
            for first, data in Page.joined(self._gathered, self._task).records(self._task):
                output.add(page_record(self._topic, self._shard, self._lineage, first, data))
        self._gathered, self._bytes = [], 0


class Released(NamedTuple):
    outcomes: Records
    pages: list[tuple[list[int], Page]]  # places in `outcomes`, with those events. The rest are others', or lost
    offset: int  # in the log, of the oldest page that was held


class PageReader:
    """It holds the pages from that of the oldest open event to that of the newest outcome.

    The feed's position stays before them, so a restored join reads them again.
    """

    def __init__(self, topic: str, share: Share, voids: Sequence[Void]) -> None:
        self._topic, self._share, self._voids = topic, share, voids
        self._records = WaitingRecords()
        self.is_behind = False  # more pages are to be read at once

    def release(self, join: Join, feed: Feed, most: int) -> Released:
        """The next outcomes, as far as their pages have been committed and fetched. Another shard's need none."""
        due, first_open, records = join.outcomes[:most], join.first_open, self._records
        owned = self._share.owns(due["key"])
        wanted, read = max(int(due["number"].max(initial=0)), first_open), 0
        while records.end <= wanted and read < PAGES_AT_ONCE and (messages := feed.read_now(1)):
            if not is_notes(messages[0].key()):
                self._add(messages[0])
            read += 1
        self.is_behind = read == PAGES_AT_ONCE
        unread = owned & (due["number"] >= records.end)
        due = due[: unread.argmax()] if unread.any() else due
        released = Released(due, list(records.gather(due["number"])), records.first_offset or 0)
        join.release(len(due), lost=int(owned[: len(due)].sum()) - sum(len(places) for places, _ in released.pages))
        records.drop_before(join.first_open)
        feed.held_from = {} if (oldest := records.first_offset) is None else {self._share.shard: oldest}
        return released

    def _add(self, message: Message) -> None:
        offset = message.offset() or 0
        try:
            page = Page.from_bytes(message.value() or b"")
        except ModelFileError as error:
            log.error("Skipping offset %d of %s: %s. Only the joiner may write there", offset, self._topic, error)
            return
        if page.first >= self._records.end and not any(void.covers(offset, page) for void in self._voids):
            self._records.add(page, offset)
