"""Time scales. Each kind of series is read at half-lives that suit the usual gap between a key's records."""

from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from streamwood.durations import SECOND, rounded
from streamwood.events.arrays import Reals
from streamwood.events.keyed.series import HALF_LIVES

_TOP = len(HALF_LIVES) - 1
# From the usual gap to a thousand gaps. At still longer half-lives, a count would only tell the stream's age.
_STEPS = (0, 1, 2, 4)
_HIGHEST_BASE = _TOP - len(_STEPS) + 1
_BOUNDS = np.sqrt(np.array(HALF_LIVES[:-1], float) * HALF_LIVES[1:]) / SECOND  # between the rungs
_LEAST_GAPS = 32
_SETTLED = (0.35, 0.65)  # the base stays while it is between these quantiles of the gaps


class Life(NamedTuple):
    scale: str
    rung: int

    @property
    def text(self) -> str:
        return _TEXTS[self.rung]


_TEXTS = [rounded(life)[1] for life in HALF_LIVES]
LONGEST = Life("", _TOP)  # it belongs to no scale


@lru_cache(maxsize=1024)
def _lives_from(scale: str, base: int) -> tuple[Life, ...]:
    return tuple(Life(scale, min(base + step, _TOP)) for step in _STEPS)


class Scale(Struct):
    base: Annotated[int, Meta(ge=0, le=_HIGHEST_BASE)] | None  # until enough gaps have been seen
    gaps: Annotated[list[int], Meta(min_length=len(HALF_LIVES), max_length=len(HALF_LIVES))]  # by the nearest rung


class Scales:
    def __init__(self, wait: int, by_name: dict[str, Scale]) -> None:
        """Until a scale's gaps are known, `wait` stands among its half-lives."""
        self.by_name = by_name
        self._first_base = min(max(int(_BOUNDS.searchsorted(wait / SECOND)) - 1, 0), _HIGHEST_BASE)

    def lives(self, name: str) -> tuple[Life, ...]:
        """Four, shortest first."""
        base = scale.base if (scale := self.by_name.get(name)) and scale.base is not None else self._first_base
        return _lives_from(name, base)

    def is_known(self, name: str) -> bool:
        return name in self.by_name and self.by_name[name].base is not None

    def note(self, name: str, gaps: Reals) -> None:
        if len(gaps := gaps[gaps > 0]):
            scale = self.by_name.get(name) or self.by_name.setdefault(name, Scale(None, [0] * len(HALF_LIVES)))
            for rung, count in enumerate(np.bincount(_BOUNDS.searchsorted(gaps)).tolist()):
                scale.gaps[rung] += count

    def review(self) -> None:
        for scale in self.by_name.values():
            if (total := sum(scale.gaps)) >= _LEAST_GAPS:
                low, high = np.cumsum(scale.gaps).searchsorted(np.multiply(_SETTLED, total)).tolist()
                scale.base = min(max(high if scale.base is None else scale.base, low), high, _HIGHEST_BASE)
                scale.gaps = [count // 2 for count in scale.gaps]
