"""When a shard writes: often enough to be fresh, and never so often that writing is what it mostly does."""

import math

from streamwood_worker.snapshots.manifest import Positions

IDLE_SECONDS = 0.3  # without a record, before a shard counts as idle
IDLE_GAP_SECONDS = 1.0  # between the early writes of a stream that keeps pausing
BYTES_PER_SECOND = 2 << 20  # for the snapshots of each shard, and for each of its views
COST_SHARE = 0.02  # of a core, for each of those


def has_passed(positions: Positions, written: Positions) -> bool:
    """Whether `positions` are further on than `written`, and behind them nowhere."""
    return positions != written and all(
        positions.get(source, {}).get(partition, 0) >= offset
        for source, position in written.items()
        for partition, offset in position.items()
    )


def has_reached(positions: Positions, written: Positions) -> bool:
    """In the partitions that both have: after a change of shards, a shard may read others than it did."""
    return all(
        positions.get(source, {}).get(partition, offset) >= offset
        for source, position in written.items()
        for partition, offset in position.items()
    )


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
