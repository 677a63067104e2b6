"""The forest's present blend of its voters, and the votes that it makes of theirs."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streamwood.members.chain import Chain
from streamwood.members.stacking import BaseTracks, Stacker, StackWeights, refresh_span
from streamwood.online.lateness import is_slow
from streamwood.online.model_state import ModelState
from streamwood.online.refit import base_of


class StackedForest:
    """It holds for the tracks as they stand: make another after learning."""

    def __init__(self, state: ModelState) -> None:
        self._state, self._length = state, state.budget.track_length(state.outputs)
        self._voters = [member for member in state.members if member.records]
        self._classifies = state.settings.task == "classification"
        refit = self._voters[0].refit
        self._refit_tracks, self.refitted = (refit.tracks, refit.chain) if refit else ((), None)
        self._care = refit.care if refit and refit.tracks else 0.0

    def span(self, count: int) -> range:
        return refresh_span(count, self._length, self._classifies)

    def present(self) -> StackWeights | None:
        """None if the forest is a plain average of its members."""
        lead = self._voters[0]
        if not self._length:
            return None
        count = lead.track.count
        in_step = all(member.track.count == count for member in self._voters)
        key = self._key(count if not in_step else self.span(count).start, in_step)
        return self._state.blends.get(key) or self._worked_out(self._stacker.count, key)

    def at(self, count: int) -> StackWeights:
        """As it was when that many records had been judged."""
        key = self._key(self.span(count).start, True)
        return self._state.blends.get(key) or self._worked_out(count, key)

    def _key(self, count: int, in_step: bool) -> object:
        return count, in_step, self._state.classes.names, bool(self._refit_tracks), self._care

    def _worked_out(self, count: int, key: object) -> StackWeights:
        blend = self._stacker.blend_at(self.span(count).start)
        self._state.blends = {key: blend}
        return blend

    @cached_property
    def _stacker(self) -> Stacker:
        settings, delay = self._state.settings, self._state.delay
        slow = np.array([is_slow(settings, member.index, delay) for member in self._voters])
        base = BaseTracks([member.track for member in self._voters], slow, self._refit_tracks, self._care)
        return Stacker(base, self._length, self._classifies, settings.interval_level)


def blended(
    blend: StackWeights, members: NDArray[np.float64], refitted: tuple[Chain, NDArray[np.float64]] | None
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
