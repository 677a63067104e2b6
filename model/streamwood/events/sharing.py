"""How the shards of a join share its work. Each takes every event, so that its features are those of the whole stream.

Only the shard that an event's id picks predicts it, keeps its record, and has it learned.
"""

from typing import NamedTuple

from streamwood.events.arrays import Flags, Keys

_LOW_BITS = 32  # `let_through` draws from these, and thinning from the highest


class Share(NamedTuple):
    shard: int
    shards: int

    def owns(self, keys: Keys) -> Flags:
        """An event without an id has the key 0, and so goes to the first shard."""
        owned: Flags = (keys >> _LOW_BITS) % self.shards == self.shard
        return owned

    @property
    def reports(self) -> bool:
        """All the shards meet each label and each row, and one speaks for them."""
        return self.shard == 0

    def tells_of(self, loss: str) -> bool:
        """By its code. Only records are lost by one shard alone."""
        return self.reports or loss == "lost"

    def serial(self, number: int) -> int:
        """For an event's number in this shard, one that no other shard gives."""
        return number * self.shards + self.shard


WHOLE = Share(0, 1)
