"""How much say the quick members, the slow ones and the refitted trees have, going by their track records."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.arithmetic import total_of
from streamwood.members.intervals import WINDOW, Spread, spread_of
from streamwood.members.track import CLAIMED, MARK, MARKS, WEIGHT, Track
from streamwood.members.weighing import rough_losses, weigh_classes, weigh_numbers

LONGEST_TRACK = 2_304  # records
_HALF_AGE = 1_000  # a record this old counts half, and one twice as old a third
# The refitted trees' share before any is judged, and how many records' worth of evidence that counts as.
_STRONG_SHARE, _STRONG_PULL = 0.5, 50.0
_WEAK_SHARE, _WEAK_PULL = 0.95, 800.0  # with a weak signal, Hoeffding trees are poor, and a short track is mostly luck
_FAR_BETTER = 0.25  # of the refitted trees' loss: members that save this much get the strong signal's terms
# Many classes are scored by their errors. Log loss would shun a voter that is mostly right, for a few sure mistakes.
# Where the signal is weak no voter is, and the floor would only make the blend too sure of itself.
_FLOOR = 0.1
_HEAVIEST = 2_000  # times the median weight
_ENOUGH_FOR_INTERVALS = 32  # records


class StackWeights(NamedTuple):
    of_classes: bool
    members: NDArray[np.float64]  # [voting members]; what each one's vote is multiplied by
    refitted: float = 0.0
    base: float = 0.0  # the weight of the answer that ignores the features
    spread: Spread | None = None  # regression: of the blend's errors, once there are enough


class BaseTracks(NamedTuple):
    """The voters' tracks."""

    members: Sequence[Track]  # by index
    slow: NDArray[np.bool_]  # [members]
    refit: tuple[Track, Track] | tuple[()]  # the refitted trees' and the base's; they are in step with the first member
    care: float = 0.0  # with which those trees were grown: from 0 for a strong signal to 1 for a weak one


def refresh_span(count: int, length: int, classifies: bool) -> range:
    """The counts of judged records that share a blend with this one: few at first, then 128 or 256."""
    longest = min(max(length // 9, 1), 256 if classifies else 128)
    size = min(1 << max(count.bit_length() - 4, 0), 1 << longest.bit_length() - 1)
    return range(count - count % size, count - count % size + size)


class Stacker:
    """Gives the blend as of any count that the tracks still cover."""

    def __init__(self, base: BaseTracks, length: int, classifies: bool, level: float) -> None:
        self._classifies, self._level, self._window = classifies, level, length - length // 9
        lead = base.members[0]
        # Shards that are far apart, or that learn from different records, cannot be compared. The first then decides.
        heard = np.array([_in_step(track, lead) for track in base.members])
        tracks = [*(track for track, is_heard in zip(base.members, heard, strict=True) if is_heard), *base.refit]
        self.count = min(track.count for track in tracks)
        self._first = min(max(track.first for track in tracks), self.count)
        apart = (heard & base.slow).any() and (heard & ~base.slow).any()
        self._groups = [~base.slow, base.slow] if apart else [np.ones(len(heard), np.bool_)]

        notes = lead.between(self._first, self.count)
        by_voter = []
        for group in self._groups:
            own = [base.members[index].between(self._first, self.count) for index in (group & heard).nonzero()[0]]
            by_voter.append(sum(own[1:], own[0]) / np.float32(len(own)))
        self._claimed = sum((own[:, CLAIMED] for own in by_voter), np.zeros(len(notes))) / len(by_voter)
        by_voter += [track.between(self._first, self.count) for track in base.refit]
        self._errors, self._weights = (
            np.stack([own[:, :CLAIMED] for own in by_voter], axis=1),
            notes[:, WEIGHT].astype(np.float64),
        )
        self._decay = 1 / (1 + np.arange(self._window)[::-1] / _HALF_AGE)
        self._care, self._has_refit = base.care, bool(base.refit)
        self._losses = rough_losses(self._errors, classifies)

    def blend_at(self, count: int) -> StackWeights:
        stop = max(min(count, self.count) - self._first, 0)
        window = slice(max(stop - self._window, 0), stop)
        errors, spread = self._errors[window], None
        weights, pull = self._prior(window)
        if len(errors) and self._classifies:
            floor = _FLOOR * max(1 - 2 * self._care, 0.0) if errors.shape[2] > 2 else 0.0
            weights = weigh_classes(errors, self._counts(window), weights, pull, floor)
        elif len(errors):
            weights = weigh_numbers(errors, self._counts(window), weights, pull)
            if len(errors) >= _ENOUGH_FOR_INTERVALS:
                misses = (errors[-WINDOW:, :, 0] * weights).sum(axis=1)
                spread = spread_of(misses, self._claimed[window][-WINDOW:], self._level)
        members = np.zeros(len(self._groups[0]))
        for group, weight in zip(self._groups, weights.tolist(), strict=False):
            members[group] = weight / np.count_nonzero(group)
        refitted, base = [*weights[len(self._groups) :].tolist(), 0.0, 0.0][:2]
        return StackWeights(self._classifies, members, refitted, base, spread)

    def _prior(self, window: slice) -> tuple[NDArray[np.float64], float]:
        """The weights before any evidence, and how many records they count as."""
        care = self._care
        if care:
            # Members that do far better than the refitted trees show that the sample was not noisy, but out of date.
            *members, refitted = (max(total_of(own[window]), 0.0) for own in self._losses[: len(self._groups) + 1])
            if (best := min(members)) < refitted:
                care *= max(1 - (1 - best / refitted) / _FAR_BETTER, 0.0)
        share = _STRONG_SHARE + care * (_WEAK_SHARE - _STRONG_SHARE) if self._has_refit else 0.0
        prior = [(1 - share) * group.mean() for group in self._groups] + [share, 0.0] * self._has_refit
        return np.array(prior), _STRONG_PULL + care * (_WEAK_PULL - _STRONG_PULL)

    def _counts(self, window: slice) -> NDArray[np.float64]:
        weights = self._weights[window]
        decay = self._decay[len(self._decay) - len(weights) :]
        if weights.min() == weights.max():
            return decay
        weights = np.minimum(weights, _HEAVIEST * np.median(weights))
        return decay * weights / (weights.mean() or 1.0)


def _in_step(track: Track, lead: Track) -> bool:
    """Whether they share half of the records that the lead remembers."""
    start, stop = max(track.first, lead.first), min(track.count, lead.count)
    if 2 * (stop - start) < len(lead.last):
        return False
    own, leading = (each.between(start, stop)[:, MARK] for each in (track, lead))
    return np.array_equal(own, leading) or np.array_equal(own % MARKS, leading % MARKS)  # the first is far quicker
