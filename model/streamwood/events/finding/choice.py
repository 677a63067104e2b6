"""The choice: which of the candidates are served. While there is room, all are. Past that, their use decides.

Use is measured on a sample of recent events.
"""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec import Struct, field

from streamwood.events.arrays import Keys, Numbers, Reals
from streamwood.events.finding.pace import Allowance
from streamwood.events.finding.targets import Heard
from streamwood.events.finding.use import BINS, uses_of
from streamwood.events.keyed.offers import Offers
from streamwood.events.keyed.scales import LONGEST, Life, Scales
from streamwood.events.stored_arrays import Packed, packed, require, unpacked
from streamwood.records.columns import Values
from streamwood.records.keys import NO_KEY
from streamwood.settings import MOST_ENTITIES

# The longer the stream, the better use is known, and the more surely the other candidates only add noise.
MOST_SERVED, LEAST_SERVED = 128, 48
_SERVED_VALUES = 2**20  # events times features
_FOR_NEWCOMERS = 32
MOST_CANDIDATES = 1_024
SAMPLE_ROWS = 8_192
_ROOM_BY_RANK = (1.0, 0.8, 0.6)  # between reviews, so that those which come late still find some
_BESIDE = " "  # in the sample, this begins the names of the features that are served in any case
_LEAST_LABELS = 128
_NEWEST_SHARE = 0.3  # of a measure, in a candidate's use
_INCUMBENT = 2.0  # a forest has learned from it, and would have to start anew with another
_DIGITS = 5

# `owners` has a few bits of each entity's key, so that its events can be forgotten. A stranger's may go with them.
_SAMPLED = np.dtype(
    [("number", "<i8"), ("time", "<i8"), ("told", "<i8"), ("label", "<f4"), ("owners", "<u2", (MOST_ENTITIES,))]
)
_NO_EVENT = np.array((-1, 0, 0, np.nan, 0), _SAMPLED)


class CandidateFeature(Struct, array_like=True):
    rank: int
    life: Life | None
    use: float = 0.0
    is_served: bool = False
    was_seen: bool = True  # since the last review

    @property
    def favour(self) -> float:
        return _INCUMBENT if self.is_served else 1.0


class Chosen(Struct):
    candidates: dict[str, CandidateFeature] = {}  # those that have had a value
    room: int = field(default_factory=lambda: MOST_SERVED)
    samples: bool = False
    sampled: int = 0
    pace: Allowance = field(default_factory=Allowance)


class Choice:
    def __init__(self, chosen: Chosen, wait: int, stored: Packed | None) -> None:
        self._chosen, self._wait, like = chosen, wait, {"": np.zeros(0, _SAMPLED)}
        self._sample = like if stored is None else unpacked(stored, like)  # a ring. The events are under ""
        require(set(map(len, self._sample.values())) <= {0, SAMPLE_ROWS} and chosen.sampled >= 0)

    def stored(self, keep_records: bool) -> Packed:
        return packed(self._sample if keep_records else {"": self._sample[""][:0]})

    @property
    def served(self) -> list[str]:
        return [name for name, own in self._chosen.candidates.items() if own.is_served]

    def take(self, offers: Offers, is_wanted: Callable[[str], bool]) -> None:
        """A candidate is served from its first value on, if there is room."""
        known, new = self._chosen.candidates, []
        for name, offer in offers.items():
            candidate = known.get(name)
            if (candidate is None or not candidate.was_seen) and (held := ~np.isnan(offer.values)).any():
                if candidate is not None:
                    candidate.was_seen = True
                elif is_wanted(name):
                    new.append((int(held.argmax()), offer.rank, name))
        served = len(self.served) if new else 0
        for _, rank, name in sorted(new)[: MOST_CANDIDATES - len(known)]:
            fits = served < _ROOM_BY_RANK[rank] * self._chosen.room
            known[name], served = CandidateFeature(rank, offers[name].life, is_served=fits), served + fits

    def make_room(self) -> None:
        """So that a source or an entity that has just been added need not wait for a review."""
        self._chosen.room = max(self._chosen.room, min(len(self.served) + _FOR_NEWCOMERS, MOST_SERVED))

    def keep_only(self, is_wanted: Callable[[str], bool]) -> None:
        self._chosen.candidates = {name: own for name, own in self._chosen.candidates.items() if is_wanted(name)}

    def serve(self, offers: Offers) -> dict[str, Values]:
        """In the order of their names."""
        served = {name: offers[name] for name in sorted(self.served) if name in offers}
        inexact = [name for name, offer in served.items() if not offer.is_exact]
        rounded = dict(zip(inexact, _rounded(np.array([served[name].values for name in inexact])), strict=True))
        return {
            name: offer.naming(offer.values) if offer.naming else rounded.get(name, offer.values)
            for name, offer in served.items()
        }

    def forget(self, keys: Keys) -> None:
        theirs = np.isin(self._sample[""]["owners"], _short_tags(keys)).any(axis=1)
        for name, values in self._sample.items():
            values[theirs] = np.nan if name else _NO_EVENT

    def hear(self, heard: Heard) -> None:
        if len(events := self._sample[""]) and len(heard.numbers):
            order = events["number"].argsort(kind="stable")
            places = order[events["number"][order].searchsorted(heard.numbers).clip(max=len(order) - 1)]
            own = events["number"][places] == heard.numbers
            events["label"][places[own]], events["told"][places[own]] = heard.new[own, 0], heard.times[own]

    def review(self, scales: Scales, moment: int, unsettled: int, events: int) -> None:
        """The events of the last `unsettled` milliseconds are not judged: labels that come first are no fair sample."""
        chosen, sample = self._chosen, self._sample
        chosen.candidates = known = {
            name: own
            for name, own in chosen.candidates.items()
            if own.was_seen and (own.life is None or own.life == LONGEST or own.life in scales.lives(own.life.scale))
        }
        chosen.room = min(max(_SERVED_VALUES // events, LEAST_SERVED), MOST_SERVED)
        chosen.samples = len(known) > _ROOM_BY_RANK[-1] * chosen.room
        self._sample = sample = {name: own for name, own in sample.items() if name in known or name[:1] in _BESIDE}
        is_known = ~np.isnan(sample[""]["label"]) & (sample[""]["told"] < moment)
        judged = (is_known & (sample[""]["time"] < moment - unsettled)).nonzero()[0]
        if chosen.samples and len(judged) >= _LEAST_LABELS:
            judged = judged[sample[""]["number"][judged].argsort()]
            columns = {name: own[judged] for name, own in sample.items() if name}
            uses = uses_of(columns, sample[""]["label"][judged], {name: own.favour for name, own in known.items()})
            for name, own in known.items():
                own.use += _NEWEST_SHARE * (uses[name] - own.use)
        for place, name in enumerate(_best_first(known)):
            known[name].is_served, known[name].was_seen = place < chosen.room, False

    def sample(
        self, offers: Offers, beside: Mapping[str, Values], numbers: Numbers, moments: Numbers, owners: Keys
    ) -> None:
        """`beside` are the features that are served in any case."""
        chosen, sample = self._chosen, self._sample
        if not chosen.samples:
            return
        rows = chosen.pace.admit(moments, (numbers >= 0).astype(np.int64), SAMPLE_ROWS // 2, self._wait).nonzero()[0]
        if not len(rows):
            return
        if not len(sample[""]):
            sample[""] = np.full(SAMPLE_ROWS, _NO_EVENT)
        places, events = (chosen.sampled + np.arange(len(rows))) % SAMPLE_ROWS, sample[""]
        events["number"][places], events["time"][places], events["label"][places] = numbers[rows], moments[rows], np.nan
        events["owners"][places, : owners.shape[1]] = _short_tags(owners[rows])
        chosen.sampled += len(rows)
        # Only their order matters. A category's code falls into one of the bins.
        held = {
            name: own.values % BINS if own.naming else own.values
            for name, own in offers.items()
            if name in chosen.candidates
        }
        held |= {_BESIDE + name: own for name, own in beside.items() if isinstance(own, np.ndarray)}
        for name in (sample.keys() - {""}) | held.keys():
            own = np.arcsinh(held[name][rows]) if name in held else np.full(len(rows), np.nan)
            if name not in sample and not np.isnan(own).all():
                sample[name] = np.full(SAMPLE_ROWS, np.nan, np.float16)
            if name in sample:
                sample[name][places] = np.where(np.isnan(own), np.nan, own)


def _short_tags(keys: Keys) -> Keys:
    tags: Keys = (keys % np.uint64(0xFFFF) + np.uint64(1)) * (keys != NO_KEY)
    return tags


def _best_first(known: dict[str, CandidateFeature]) -> list[str]:
    """Where no use has been shown, those that are served stay."""

    def place(name: str) -> tuple[float, bool, int, str]:
        own = known[name]
        return -own.use * own.favour, not own.is_served, own.rank, name

    return sorted(known, key=place)


def _rounded(values: Reals) -> Reals:
    """So that no tree splits on the last bits of a sum, and records stay short. What has all but decayed is 0."""
    size = np.where(np.isfinite(values), abs(values), np.nan)
    shift = _DIGITS - 1 - np.floor(np.log10(np.maximum(size, 1e-12)))
    up, down = 10.0 ** np.maximum(shift, 0), 10.0 ** np.maximum(-shift, 0)
    rounded: Reals = np.rint(values * up / down) / up * down + 0.0
    rounded[size < 1e-12] = 0.0
    rounded[np.isnan(size)] = np.nan  # a NaN has a sign too, which would reach the stored model
    return rounded
