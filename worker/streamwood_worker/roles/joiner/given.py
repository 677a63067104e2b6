"""What a standby has served while it stood in, kept for when it becomes the owner. No Kafka call is made here."""

from collections.abc import Mapping

from confluent_kafka import Message

from streamwood_worker.roles.joiner.receipts import Receipt

MOST_BYTES = 64 << 20
_ENTRY_BYTES = 512  # of Python's objects, beside the features


class StandbyReceipts:
    """Receipts by partition and offset. A request for which there was no room is predicted again by the next owner."""

    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self._receipts: dict[tuple[int, int], Receipt] = {}
        self._room = most_bytes

    def __len__(self) -> int:
        return len(self._receipts)

    def add(self, request: Message, receipt: Receipt) -> None:
        if (size := _size_of(receipt)) <= self._room and (place := _place_of(request)) not in self._receipts:
            self._receipts[place] = receipt
            self._room -= size

    def pop(self, request: Message) -> Receipt | None:
        return self._pop(_place_of(request))

    def drop_before(self, position: Mapping[int, int]) -> None:
        """An owner has logged those itself."""
        for place in [place for place in self._receipts if place[1] < position.get(place[0], 0)]:
            self._pop(place)

    def clear(self) -> None:
        for place in list(self._receipts):
            self._pop(place)

    def _pop(self, place: tuple[int, int]) -> Receipt | None:
        if (receipt := self._receipts.pop(place, None)) is not None:
            self._room += _size_of(receipt)
        return receipt


def _place_of(request: Message) -> tuple[int, int]:
    return request.partition() or 0, request.offset() or 0


def _size_of(receipt: Receipt) -> int:
    """A batch shares its names, but it may be of one."""
    credits = len(receipt.decision.credits) + _ENTRY_BYTES if receipt.decision else 0
    return _ENTRY_BYTES + credits + 2 * len(receipt.numbers) + 64 * (len(receipt.texts) + len(receipt.values))
