"""When a shard writes: often enough to be fresh, and never so often that writing is what it mostly does."""

import math
from collections.abc import Mapping

IDLE_SECONDS = 0.3  # without a record, before a shard counts as idle
IDLE_GAP_SECONDS = 1.0  # between the early writes of a stream that keeps pausing
BYTES_PER_SECOND = 2 << 20  # of each of the two topics, for each shard
COST_SHARE = 0.02  # of a core, for each of the two


def has_passed(position: Mapping[int, int], written: Mapping[int, int]) -> bool:
    """Whether `position` is further on than `written`, and behind it nowhere."""
    return position != written and all(position.get(partition, 0) >= offset for partition, offset in written.items())


class Pace:
    def __init__(self, interval: float, now: float) -> None:
        self._interval = interval
        self._last = now
        self._earned = -math.inf  # when the last write will have been paid for

    def due(self, now: float, idle_for: float) -> bool:
        """Whether to write news now. A shard that goes idle does not wait for the whole interval."""
        wait = min(self._interval, IDLE_GAP_SECONDS) if idle_for >= IDLE_SECONDS else self._interval
        return now >= max(self._last + wait, self._earned)

    def wrote(self, now: float, size_bytes: int, cpu_seconds: float) -> None:
        self._last = now
        self._earned = now + max(size_bytes / BYTES_PER_SECOND, cpu_seconds / COST_SHARE)
