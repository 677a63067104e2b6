"""Records that the joiner has made, until they are committed with the entry of the journal that made them.

So a reader of committed records sees each one once, whatever dies.
"""

from streamwood_worker.kafka.transactions import Record

_OVERHEAD_BYTES = 200  # what Python holds for a record beside its key and value


class Output:
    """For the shard's own thread only."""

    def __init__(self) -> None:
        self._records: list[Record] = []
        self.size_bytes = 0

    def add(self, record: Record) -> None:
        self.extend([record])

    def extend(self, records: list[Record]) -> None:
        self._records += records
        self.size_bytes += sum([_OVERHEAD_BYTES + len(each.key or b"") + len(each.value or b"") for each in records])

    def drain(self) -> list[Record]:
        records, self._records, self.size_bytes = self._records, [], 0
        return records
