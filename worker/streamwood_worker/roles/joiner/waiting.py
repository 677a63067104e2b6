"""The waiting log: pages are written as events are answered, and read back `label_wait` later, as they settle."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from confluent_kafka import Message

from streamwood.errors import ModelFileError
from streamwood.events.join import Join
from streamwood.results import Label
from streamwood.settings import Task
from streamwood_worker.kafka.feed import Feed
from streamwood_worker.kafka.transactions import Record
from streamwood_worker.owned.output import Output
from streamwood_worker.roles.joiner.pages import Page
from streamwood_worker.snapshots.join import Void

PAGE_EVENTS = 256  # small batches are gathered up to this, since every page names its fields
PAGE_BATCHES = 32  # or up to this, so that joining them holds up no request
GATHERED_BYTES = 1 << 20
MOST_DROPPED = 1 << 16  # at a time
log = logging.getLogger(__name__)


class PageWriter:
    def __init__(self, topic: str, lineage: str, task: Task) -> None:
        self._topic, self._lineage, self._task = topic, lineage.encode(), task
        self._gathered: list[Page] = []
        self._bytes = 0

    def add(self, page: Page, output: Output) -> None:
        if self._gathered and not page.goes_on_from(self._gathered[-1]):
            self.finish(output)
        self._gathered.append(page)
        self._bytes += sum(map(len, filter(None, page.payloads)))
        events = page.end - self._gathered[0].first
        if events >= PAGE_EVENTS or len(self._gathered) >= PAGE_BATCHES or self._bytes >= GATHERED_BYTES:
            self.finish(output)

    def finish(self, output: Output) -> None:
        """Put all that was added in the output. No two pages have one key, so compaction would lose none."""
        if self._gathered:
            for first, data in Page.joined(self._gathered, self._task).records(self._task):
                output.add(Record(self._topic, 0, b"%b/%d" % (self._lineage, first), data))
        self._gathered, self._bytes = [], 0


class Settled(NamedTuple):
    page: Page
    labels: list[Label | None]
    source: Message


class PageReader:
    """The feed's position stays before a page until all of it is released, so a restored join finds the rest."""

    def __init__(self, topic: str, voids: Sequence[Void]) -> None:
        self._topic, self._voids = topic, voids
        self.lost = 0  # settled events whose page was gone
        self._offset = -1
        self._page: Page | None = None  # the one at that offset

    def release(self, join: Join, feed: Feed, most: int) -> Settled | None:
        """The oldest settled events, if their page has been committed and fetched."""
        while join.releasable and (messages := feed.read_now(1)):
            page = self._read(messages[0])
            if page is None or page.end <= join.first_unreleased:
                continue
            if page.first > join.first_unreleased:
                self.lost += len(join.release(min(page.first - join.first_unreleased, MOST_DROPPED)).labels)
                feed.put_back(messages[0])
                continue
            first, labels = join.release(min(most, page.end - join.first_unreleased))
            if first + len(labels) < page.end:
                feed.put_back(messages[0])
            return Settled(page.between(first, first + len(labels)), labels, messages[0])
        return None

    def _read(self, message: Message) -> Page | None:
        offset = message.offset() or 0
        if offset != self._offset:
            self._offset, self._page = offset, None
            try:
                page = Page.from_bytes(message.value() or b"")
            except ModelFileError as error:
                log.error("Skipping offset %d of %s: %s. Only the joiner may write there", offset, self._topic, error)
            else:
                void = any(offset < each.before_offset and page.first >= each.from_number for each in self._voids)
                self._page = None if void else page
        return self._page
