"""Records that a task has made, until they are committed in the same transaction as the snapshot that made them.

So a reader of committed records sees each one once, whatever dies. Only a restore that has to fall back to the
snapshot before a damaged one makes some again.
"""

from streamwood_worker.kafka.transactions import Record

HELD_BYTES = 16 << 20  # past this, a snapshot is due at once. At twice as much, the work waits for it
SNAPSHOT_SHARE = 0.25  # of a large snapshot's size, in place of that: it is not worth writing again for less
_OVERHEAD_BYTES = 200  # what Python holds for a record beside its key and value


class Output:
    """For the shard's own thread only."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.snapshot_bytes = 0  # the size of the last one
        self._bytes = 0

    def add(self, record: Record) -> None:
        self.extend([record])

    def extend(self, records: list[Record]) -> None:
        self.records += records
        self._bytes += _size(records)

    @property
    def due(self) -> bool:
        return self._bytes >= self._limit

    @property
    def full(self) -> bool:
        return self._bytes >= 2 * self._limit

    @property
    def _limit(self) -> float:
        return max(HELD_BYTES, self.snapshot_bytes * SNAPSHOT_SHARE)

    def committed(self, count: int) -> None:
        """The oldest `count` records have been stored."""
        self._bytes -= _size(self.records[:count])
        del self.records[:count]


def _size(records: list[Record]) -> int:
    return sum([_OVERHEAD_BYTES + len(record.key or b"") + len(record.value or b"") for record in records])
