"""The entities that a join was told to forget. It remembers their hashes, so that nothing from before brings one back.

Such as the label of an event that was still waiting, a rewind, or a table that is read again.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from streamwood.events.arrays import Flags, Keys, Numbers, Records, Updates
from streamwood.events.keyed.series import entity_keys_of_codes, halves_of
from streamwood.records.keys import NO_KEY, tags_of
from streamwood.records.pseudonyms import Erasure


class Done(msgspec.Struct, frozen=True, array_like=True):
    erasure: Erasure
    number: int  # of the next event then
    time: int  # that the events and the sources had reached


class _Limits(NamedTuple):
    """By hash: the last number or time that is forgotten."""

    hashes: Records  # ascending
    limits: Numbers

    @classmethod
    def of(cls, pairs: Iterable[tuple[int, int]]) -> "_Limits":
        latest = dict(sorted(pairs))
        return cls(np.array(list(latest), np.uint64), np.array(list(latest.values()), np.int64))

    def cover(self, hashes: Records, at: Numbers) -> Flags:
        if not len(self.hashes):
            return np.zeros(hashes.shape, np.bool_)
        places = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
        covered: Flags = (self.hashes[places] == hashes) & (at <= self.limits[places])
        return covered


class Erased:
    """It never changes: `and_also` gives another."""

    def __init__(self, done: Sequence[Done] = ()) -> None:
        self.done = done
        self._by_field: dict[tuple[str, str], _Limits] = {}

    def and_also(self, more: Sequence[Done]) -> "Erased":
        return Erased([*self.done, *more])

    def lacks(self, erasures: Sequence[Erasure]) -> list[Erasure]:
        return [own for own in erasures if own not in self._erasures]

    @property
    def latest_ms(self) -> int:
        return max((own.erasure.at_ms for own in self.done), default=0)

    @property
    def entity_keys(self) -> Keys:
        return np.array([key for own in self.done for key in _entity_keys(own.erasure)], np.uint64)

    def muted(self, updates: Updates) -> Updates:
        """A forgotten entity hears nothing of the events that it had before."""
        if not self.done:
            return updates
        theirs = self._by_number.cover(tags_of(updates.entity_keys), updates.changes["number"][:, np.newaxis])
        return updates._replace(entity_keys=np.where(theirs, np.uint64(NO_KEY), updates.entity_keys))

    def had(self, keys: Keys, times: Numbers, are_pairs: bool = False) -> Flags:
        """Which of these entities, or pairs with one, are forgotten as of those times."""
        parts = halves_of(keys) if are_pairs else [tags_of(keys)]
        found: Flags = np.logical_or.reduce([self._by_time.cover(own, times) for own in parts])
        return found

    def in_source(self, field: str, hash_name: str, hashes: Records, times: Numbers) -> Flags:
        """The same for the rows of a source. `hash_name` is the part of a `Pseudonym` that they hold."""
        if (field, hash_name) not in self._by_field:
            own = (each for each in self.done if each.erasure.field == field)
            limits = _Limits.of((getattr(each.erasure.hashes, hash_name), each.time) for each in own)
            self._by_field[field, hash_name] = limits
        return self._by_field[field, hash_name].cover(np.nan_to_num(hashes).astype(np.uint64), times)

    def hashes_of(self, field: str, hash_name: str) -> Keys:
        own = (each.erasure.hashes for each in self.done if each.erasure.field == field)
        return np.array([getattr(hashes, hash_name) for hashes in own], np.uint64)

    @cached_property
    def _erasures(self) -> set[Erasure]:
        return {own.erasure for own in self.done}

    @cached_property
    def _by_number(self) -> _Limits:
        return self._by_tag([own.number - 1 for own in self.done])

    @cached_property
    def _by_time(self) -> _Limits:
        return self._by_tag([own.time for own in self.done])

    def _by_tag(self, limits: list[int]) -> _Limits:
        return _Limits.of(zip(tags_of(self.entity_keys).tolist(), np.repeat(limits, 2).tolist(), strict=True))


def _entity_keys(erasure: Erasure) -> tuple[int, int]:
    """As an event names it, and as a table does."""
    hashes = erasure.hashes
    return hashes.entity_key, int(entity_keys_of_codes(np.array([float(hashes.code)]), erasure.field)[0])
