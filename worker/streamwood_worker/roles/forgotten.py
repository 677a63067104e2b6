"""A forgotten entity's earlier records are not learned, whether they were still to come or come again in a rewind."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from streamwood.records.decoder import to_columns
from streamwood.records.keys import SOURCE_KEY, read_keys
from streamwood.records.pseudonyms import Erasure
from streamwood.settings import ModelSettings
from streamwood_worker.kafka.plan import ample_retention
from streamwood_worker.roles.intake import Received
from streamwood_worker.snapshots.manifest import Setup


def skipped_until(erasure: Erasure, settings: ModelSettings) -> int:
    """By Kafka's timestamps. With a join, an earlier event may be written for as long as the waiting log keeps it."""
    return erasure.at_ms + (ample_retention(settings) if settings.label_wait else 0)


class Forgotten:
    def __init__(self, setup: Setup) -> None:
        self._until: dict[str, dict[int, int]] = defaultdict(dict)  # by field and key
        for erasure in setup.forgotten:
            self._until[erasure.field][erasure.hashes.source_key] = skipped_until(erasure, setup.settings)
        self._last = max((max(own.values()) for own in self._until.values()), default=None)

    def left_out_of(self, received: Received) -> tuple[Received, list[int]]:
        """The other records, and the rows of theirs."""
        if self._last is None:
            return received, []
        stamps = np.array([message.timestamp()[1] for message in received.messages], np.int64)
        theirs, start = np.zeros(len(stamps), np.bool_), 0
        for columns in to_columns(received.records) if (stamps <= self._last).any() else ():
            rows = slice(start, start := start + columns.size)
            for field in self._until.keys() & columns.values.keys():
                keys = read_keys(columns.values[field], (), SOURCE_KEY).tolist()
                theirs[rows] |= stamps[rows] <= [self._until[field].get(key, -2) for key in keys]
        if not theirs.any():
            return received, []
        others = received.only((~theirs).nonzero()[0].tolist())
        return replace(others, passed=received.passed, unread=received.unread), theirs.nonzero()[0].tolist()
