"""A partition without a broker."""

from confluent_kafka import Message

from streamwood_worker.snapshots.search import PartitionLog


def message(offset=0, value=b"{}", key=None, headers=None, partition=0, timestamp=0):
    return Message("topic", partition, offset, key, value, headers, None, (1, timestamp))


class FakePartition:
    def __init__(self):
        self.messages, self.end, self.messages_read = [], 0, 0

    def commit(self, records):
        for record in records:
            self.messages.append(message(self.end, record.value, record.key, record.headers, record.partition))
            self.end += 1
        self.end += 1  # the marker

    def compact(self):
        newest = {each.key(): each for each in self.messages}
        self.messages = [each for each in self.messages if newest[each.key()] is each and each.value() is not None]

    @property
    def log(self):
        def read(start, end):
            found = [each for each in self.messages if start <= each.offset() < end]
            self.messages_read += len(found)
            return found

        return PartitionLog(self.end, read)
