"""How `entity_memory_mb` is shared out: by weighted max-min fairness, on what each part holds and a margin.

That is done anew at fixed counts of events and of each source's rows. So a replay forgets the same keys, whatever its
batches are.
"""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from msgspec import Struct

MOST_TEXTS = 16  # fields whose words have a model

# The weights count only once the memory is full. What was sent or counted then comes before what is derived from it.
ENTITIES = SOURCE = 128
HISTORY, EFFECTS, WAITING_KEYS, TEXT = 3, 2, 2, 1

_MARGINS, _WIDEST_MARGINS = 128, 16  # in the whole
_BYTES_A_STEP = 2_048  # that an event or a row may add to a part, for a period's growth to fit in one margin
_SHORTEST_PERIOD = 256
_UNBORN = ""  # the share of the models that come before the next sharing


class MemoryUser(Protocol):
    @property
    def size_bytes(self) -> int: ...

    def limit(self, most_bytes: int) -> None: ...


class Claim(NamedTuple):
    part: MemoryUser
    weight: int
    spare: float = 0.0  # a further margin, as a share of its size
    fixed: float = 0.0  # if it must know its room ahead, it needs this share of the whole, and takes no more


class Allotted(Struct):
    """In bytes."""

    whole: int = 0
    by_name: dict[str, int] = {}


class Memory:
    def __init__(self, allotted: Allotted) -> None:
        self._allotted, self._claims = allotted, dict[str, Claim]()

    @property
    def period(self) -> int:
        """The events, or the rows of one source, from one sharing to the next."""
        return max(self._allotted.whole // _MARGINS // _BYTES_A_STEP, _SHORTEST_PERIOD)

    def follow(self, whole: int, claims: Mapping[str, Claim], models: Mapping[str, Claim]) -> None:
        """The shares stay as they are, unless the limit or the `claims` are new."""
        allotted, self._claims = self._allotted, {**claims, **models}
        if whole != allotted.whole or not claims.keys() <= allotted.by_name.keys() or _UNBORN not in allotted.by_name:
            allotted.whole = whole
            self.share_out()
        else:
            self._set_limits()

    def share_out(self) -> None:
        whole, claims = self._allotted.whole, self._claims
        needs = {_UNBORN: whole // _MARGINS} | {name: self._need(own) for name, own in claims.items()}
        shares = fair_shares(whole, needs, {_UNBORN: TEXT} | {name: own.weight for name, own in claims.items()})
        growing, free = {_UNBORN, *(name for name in claims if not claims[name].fixed)}, whole - sum(shares.values())
        self._allotted.by_name = {name: own + (name in growing) * free // len(growing) for name, own in shares.items()}
        self._set_limits()

    def _need(self, claim: Claim) -> int:
        """Under a small limit, a period adds more than the usual margin. The weightiest parts then get a wider one."""
        whole, growth = self._allotted.whole, self.period * _BYTES_A_STEP * claim.weight // ENTITIES
        margin = min(max(growth, whole // _MARGINS), whole // _WIDEST_MARGINS)
        return int(whole * claim.fixed) or int(claim.part.size_bytes * (1 + claim.spare)) + margin

    def _set_limits(self) -> None:
        shares = self._allotted.by_name
        for name, claim in self._claims.items():
            claim.part.limit(shares.get(name, shares[_UNBORN] // MOST_TEXTS))


def fair_shares(whole: int, needs: Mapping[str, int], weights: Mapping[str, int]) -> dict[str, int]:
    """Each gets what it needs, or its weight's share of what the more modest ones have left."""
    shares, weight = {}, sum(weights.values())
    for name in sorted(needs, key=lambda name: (needs[name] / weights[name], name)):
        shares[name] = min(needs[name], whole * weights[name] // weight)
        whole, weight = whole - shares[name], weight - weights[name]
    return shares
