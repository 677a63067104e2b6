"""The forest's present blend of its voters, and the votes that it makes of theirs."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streamwood.members.blend import Blend, Judge, Panel, refresh_span
from streamwood.members.chain import Chain
from streamwood.online.contents import Contents
from streamwood.online.lateness import is_slow
from streamwood.online.refit import base_of


class Blender:
    """It holds for the tracks as they stand: make another after learning."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self._length = contents, contents.budget.track_length(contents.outputs)
        self._voters = [member for member in contents.members if member.records]
        self._classifies = contents.settings.task == "classification"
        refit = self._voters[0].refit
        self._refit_tracks, self.refitted = (refit.tracks, refit.chain) if refit else ((), None)
        self._care = refit.care if refit and refit.tracks else 0.0

    def span(self, count: int) -> range:
        return refresh_span(count, self._length, self._classifies)

    def present(self) -> Blend | None:
        """None if the forest is a plain average of its members."""
        lead = self._voters[0]
        if not self._length:
            return None
        count = lead.track.count
        in_step = all(member.track.count == count for member in self._voters)
        key = self._key(count if not in_step else self.span(count).start, in_step)
        return self._contents.blends.get(key) or self._worked_out(self._judge.count, key)

    def at(self, count: int) -> Blend:
        """As it was when that many records had been judged."""
        key = self._key(self.span(count).start, True)
        return self._contents.blends.get(key) or self._worked_out(count, key)

    def _key(self, count: int, in_step: bool) -> object:
        return count, in_step, self._contents.classes.names, bool(self._refit_tracks), self._care

    def _worked_out(self, count: int, key: object) -> Blend:
        blend = self._judge.blend_at(self.span(count).start)
        self._contents.blends = {key: blend}
        return blend

    @cached_property
    def _judge(self) -> Judge:
        settings, delay = self._contents.settings, self._contents.delay
        slow = np.array([is_slow(settings, member.index, delay) for member in self._voters])
        panel = Panel([member.track for member in self._voters], slow, self._refit_tracks, self._care)
        return Judge(panel, self._length, self._classifies, settings.interval_level)


def blended(
    blend: Blend, members: NDArray[np.float64], refitted: tuple[Chain, NDArray[np.float64]] | None
) -> NDArray[np.float64]:
    """[rows, outputs], from the members' votes, and the refitted trees with theirs."""
    # For a number the weights add up to one. Adding up differences then keeps it exact where all the voters agree.
    origin = 0.0 if blend.of_classes else members[0][:, :-1]
    total = np.zeros((members.shape[1], members.shape[2] - 1))
    for weighted in blend.members[:, None, None] * (members[:, :, :-1] - origin):
        total += weighted  # one by one, since numpy's order of adding would depend on the number of rows
    if refitted is not None:
        total += blend.refitted * (refitted[1] - origin) + blend.base * (base_of(refitted[0]) - origin)
    return total + origin
