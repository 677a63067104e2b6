"""After a `rewind`, the labels of the skipped training records are taken out of the entities' sums too."""

import logging
from itertools import groupby

import numpy as np
from confluent_kafka import Message

from streamwood.events.join import Join
from streamwood.events.times import NO_TIME
from streamwood.records.decoder import Payloads, to_columns
from streamwood_worker.kafka.cluster import Cluster, Position
from streamwood_worker.kafka.failures import Denied
from streamwood_worker.kafka.feed import Feed, Input
from streamwood_worker.roles.intake import headers_of
from streamwood_worker.roles.joiner.served import TOLD, TOLD_HEADER
from streamwood_worker.snapshots.join import Revision
from streamwood_worker.snapshots.manifest import TRAIN, ModelVersion, Skip

RECORDS_AT_ONCE = 512  # while a request may wait
log = logging.getLogger(__name__)


class Rewinds:
    """`skips` are those that the entities have followed. The way to others is stored with the join, step by step."""

    def __init__(self, cluster: Cluster, skips: tuple[Skip, ...], revision: Revision | None) -> None:
        self._cluster, self.skips, self.revision = cluster, skips, revision
        self._feed: Feed | None = None

    def step(self, join: Join, served: ModelVersion) -> bool:
        """Whether they have just come to the end of a revision."""
        if self.revision is None:
            if served.setup.skips == self.skips or not (join.settings.entities or join.settings.sources):
                return False
            self.revision = Revision(served.setup.skips, _span(self.skips, served.setup.skips)[0])
        try:
            if not self._read_on(join, served, self.revision):
                return False
            log.info("Joiner: the entities have forgotten the labels of the training records that are skipped")
        except Denied as denial:
            log.error("Joiner: the labels that a rewind has skipped stay in the entities' features. %s", denial)
        self.skips, self.revision = self.revision.skips, None
        self.close()
        return True

    def close(self) -> None:
        if self._feed:
            self._feed.close()
        self._feed = None

    def _read_on(self, join: Join, served: ModelVersion, revision: Revision) -> bool:
        def change(message: Message) -> int:
            was, now = (any(skip.covers(message) for skip in skips) for skips in (self.skips, revision.skips))
            return was - now

        if self._feed is None:
            source = Input(self._cluster.names.train, served.identity.topic_ids[TRAIN], "Start the worker again.")
            self._feed = Feed(self._cluster, source, revision.position)
        for sign, run in groupby(self._feed.read_now(RECORDS_AT_ONCE), change):
            if sign:
                _revise(join, list(run), counted=sign > 0)
        self.revision = Revision(revision.skips, position := self._feed.position)
        return all(position.get(each, end) >= end for each, end in _span(self.skips, revision.skips)[1].items())


def _revise(join: Join, messages: list[Message], counted: bool) -> None:
    marks = (dict(headers_of(message) or ()).get(TOLD_HEADER, b"") for message in messages)
    told, start = np.array([TOLD.unpack(mark)[0] if len(mark) == TOLD.size else NO_TIME for mark in marks]), 0
    for columns in to_columns(Payloads([message.value() for message in messages])):
        join.revise(columns, told[start : (start := start + columns.size)], counted)


def _span(old: tuple[Skip, ...], new: tuple[Skip, ...]) -> tuple[Position, Position]:
    """Of the records on which the two may differ."""
    differing = [skip for skip in (*old, *new) if skip not in old or skip not in new]
    partitions = {partition for skip in differing for partition in skip.ends}
    starts = {each: min(skip.starts.get(each, 0) for skip in differing) for each in partitions}
    return starts, {each: max(skip.ends.get(each, 0) for skip in differing) for each in partitions}
