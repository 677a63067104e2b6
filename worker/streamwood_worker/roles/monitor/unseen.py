"""Which served forest may score which training record: only one that has not learned it."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from streamwood.ensemble import Ensemble
from streamwood_worker.kafka.cluster import Position
from streamwood_worker.roles.served import Served


class HeldForest(NamedTuple):
    forest: Ensemble
    unseen_from: Position  # no shard has learned a record from here on


class RecentForests:
    """The served forest and the one before, for the records that the newer has already learned."""

    def __init__(self) -> None:
        self._newest_first: deque[HeldForest] = deque(maxlen=2)

    def add(self, served: Served) -> None:
        unseen_from: Position = {}
        for position in served.positions.values():
            for partition, offset in position.items():
                unseen_from[partition] = max(offset, unseen_from.get(partition, 0))
        self._newest_first.appendleft(HeldForest(served.forest, unseen_from))

    def share_out(self, places: Iterable[tuple[int, int]]) -> list[tuple[Ensemble, list[int]]]:
        """Give each (partition, offset), by its index, to the newest forest that has not learned it, if any."""
        shares: list[tuple[Ensemble, list[int]]] = [(candidate.forest, []) for candidate in self._newest_first]
        for index, (partition, offset) in enumerate(places):
            for candidate, (_, indices) in zip(self._newest_first, shares, strict=True):
                if offset >= candidate.unseen_from.get(partition, 0):
                    indices.append(index)
                    break
        return [(forest, indices) for forest, indices in reversed(shares) if indices]  # earlier records first
