"""What a role gives the runner: its names, its inputs, a codec for its state, and the work of one shard."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from streamwood_worker.kafka.feed import Feed, Input
from streamwood_worker.kafka.names import TaskNames
from streamwood_worker.kafka.ownership import Lease
from streamwood_worker.snapshots.generations import Frozen
from streamwood_worker.snapshots.manifest import Manifest, ModelVersion, Positions
from streamwood_worker.snapshots.reader import StateReader
from streamwood_worker.snapshots.restore import Restored

State = TypeVar("State")


@dataclass(frozen=True)
class Codec(Generic[State]):
    new: Callable[[int], State]  # for a shard that has never been stored
    encode: Callable[[State], bytes]
    decode: Callable[[bytes], State]
    records: Callable[[State], int]  # how many it has taken in; for the manifest and the log


@dataclass(frozen=True)
class View(Generic[State]):
    """A form of the state that others read from a compacted topic, such as the published model. It never goes back."""

    topic: str
    seconds: float  # between two writes, while records keep coming
    encode: Callable[[State], bytes]


class Work(ABC, Generic[State]):
    """One shard's work, from one takeover to its end. `flush` and the two after it run on another thread."""

    @abstractmethod
    def reads(self, source: str, partition: int) -> bool:
        """Whether this shard takes in that partition of the named input."""

    @abstractmethod
    def step(self, state: State, feeds: Mapping[str, Feed]) -> bool:
        """Read from any of the feeds, and say whether records came.

        Once it returns, the state may be stored with the feeds' positions. So whatever it has read must be in it
        by then, or be put there by `before_snapshot`.
        """

    def before_snapshot(self, state: State) -> None:
        """Between two steps."""

    def check_stored(self, stored: ModelVersion) -> None:
        """A chance to name the conflict, before the runner refuses a version that is not the task's."""

    def restored(self, state: State, seconds: float, snapshot: Manifest | None, fell_back: bool) -> None:
        """The state is ready. A new shard has no snapshot."""

    def gap(self, source: str, partition: int, records: int) -> None:
        """Kafka deleted records before they were read."""

    def flush(self) -> None:
        """Wait for whatever was sent outside the transaction and must be stored before a position is."""

    def wrote(self, topic: str, manifest: Manifest | None, seconds: float) -> None:
        """A snapshot or a view was stored; or, with no manifest, was not and will be tried again."""

    def snapshot_stored(self, frozen: Frozen) -> None:
        """Just after `wrote`, with the snapshot itself."""

    def close(self) -> None:
        """Called however the work ended."""


@dataclass(frozen=True, kw_only=True)
class Task(Generic[State]):
    names: TaskNames
    model_version: ModelVersion
    inputs: Mapping[str, Input]  # by the names that positions are stored under
    origin: Positions  # where a new shard starts
    codec: Codec[State]
    snapshot_seconds: float
    views: Sequence[View[State]] = ()
    # A shard as a command has ordered it to be under this version. It takes the place of an earlier version's snapshot.
    ordered: Callable[[int, StateReader], Restored[State] | None] = lambda shard, reader: None
    work: Callable[[Lease], Work[State]]
