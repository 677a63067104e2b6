"""Records that a task has made, until they are committed in the same transaction as the snapshot that made them.

So a reader of committed records sees each one once, whatever dies. Only a restore that has to fall back to the
snapshot before a damaged one makes some again.
"""

from streamwood_worker.kafka.transactions import Record

HELD_BYTES = 16 << 20  # past this, a snapshot is due at once, and the work waits for it
_OVERHEAD_BYTES = 200  # what Python holds for a record beside its key and value


class Output:
    """For the shard's own thread only."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self._bytes = 0

    def add(self, record: Record) -> None:
        self.records.append(record)
        self._bytes += _size(record)

    @property
    def full(self) -> bool:
        return self._bytes >= HELD_BYTES

    def committed(self, count: int) -> None:
        """The oldest `count` records have been stored."""
        self._bytes -= sum(map(_size, self.records[:count]))
        del self.records[:count]


def _size(record: Record) -> int:
    return _OVERHEAD_BYTES + len(record.key) + len(record.value or b"")
