"""The choice: which of the candidates are served. While there is room, all are. Past that, their use decides.

Use is how much of the labels' variance a candidate explains alone, beyond chance, on a sample of recent events.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np
from msgspec import Struct, field

from streamwood.events.arrays import Numbers, Reals, Records
from streamwood.events.finding.pace import Pace
from streamwood.events.finding.targets import Heard
from streamwood.events.keyed.offers import Offers
from streamwood.events.keyed.scales import LONGEST, Life, Scales
from streamwood.events.stored_arrays import Packed, packed, require, unpacked
from streamwood.records.columns import Values

import os
MOST_SERVED = int(os.environ.get("MS",128))
OOT = os.environ.get("OOT")
MOST_CANDIDATES = 1_024
SAMPLE_ROWS = 8_192
_ROOM_BY_RANK = (1.0, 0.8, 0.6)  # between reviews, so that those which come late still find some
_BINS = 8
_LEAST_LABELS = 128
_NEWEST_SHARE = 0.5  # of a measure, in a candidate's use
_SIBLING = 0.6  # a candidate's use is multiplied by this for each better one of its family
_INCUMBENT = 2.0  # a forest has learned from it, and would have to start anew with another
_DIGITS = 5

_SAMPLED = np.dtype([("number", "<i8"), ("time", "<i8"), ("label", "<f4")])


class Candidate(Struct, array_like=True):
    rank: int
    family: str
    life: Life | None
    use: float = 0.0
    is_served: bool = False
    was_seen: bool = True  # since the last review


class Chosen(Struct):
    candidates: dict[str, Candidate] = {}  # those that have had a value
    samples: bool = False
    sampled: int = 0
    pace: Pace = field(default_factory=Pace)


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

    def take(self, offers: Offers, is_wanted: Callable[[str], bool], numbers: Numbers, moments: Numbers) -> None:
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
            fits = served < _ROOM_BY_RANK[rank] * MOST_SERVED
            known[name], served = Candidate(rank, offers[name].family, offers[name].life, is_served=fits), served + fits
        if self._chosen.samples:
            self._add_to_sample(offers, numbers, moments)

    def serve(self, offers: Offers) -> dict[str, Values]:
        """In the order of their names."""
        served = {name: offers[name] for name in sorted(self.served) if name in offers}
        inexact = [name for name, offer in served.items() if not offer.is_exact]
        rounded = dict(zip(inexact, _rounded(np.array([served[name].values for name in inexact])), strict=True))
        return {
            name: offer.naming(offer.values) if offer.naming else rounded.get(name, offer.values)
            for name, offer in served.items()
        }

    def hear(self, heard: Heard) -> None:
        if len(events := self._sample[""]) and len(heard.numbers):
            order = events["number"].argsort(kind="stable")
            places = order[events["number"][order].searchsorted(heard.numbers).clip(max=len(order) - 1)]
            own = events["number"][places] == heard.numbers
            events["label"][places[own]] = heard.new[own, 0]

    def review(self, scales: Scales, settled_before: int) -> None:
        """Only the events before that time are judged: the labels that come first are no fair sample."""
        chosen, sample = self._chosen, self._sample
        chosen.candidates = known = {
            name: own
            for name, own in chosen.candidates.items()
            if own.was_seen and (own.life is None or own.life == LONGEST or own.life in scales.lives(own.life.scale))
        }
        chosen.samples = len(known) > _ROOM_BY_RANK[-1] * MOST_SERVED
        self._sample = sample = {name: own for name, own in sample.items() if name in known or not name}
        if len(known) > MOST_SERVED:
            judged = (~np.isnan(sample[""]["label"]) & (sample[""]["time"] < settled_before)).nonzero()[0]
            judged = judged[sample[""]["number"][judged].argsort()]
            for name in (name for name in sample if name and len(judged) >= _LEAST_LABELS):
                use = _use_of(sample[name][judged], sample[""]["label"][judged])
                known[name].use += _NEWEST_SHARE * (use - known[name].use)
        for place, name in enumerate(_best_first(known)):
            known[name].is_served, known[name].was_seen = place < MOST_SERVED, False

    def _add_to_sample(self, offers: Offers, numbers: Numbers, moments: Numbers) -> None:
        chosen, sample = self._chosen, self._sample
        rows = chosen.pace.admit(moments, (numbers >= 0).astype(np.int64), SAMPLE_ROWS // 2, self._wait).nonzero()[0]
        if not len(rows):
            return
        if not len(sample[""]):
            sample[""] = np.array([(-1, 0, np.nan)] * SAMPLE_ROWS, _SAMPLED)
        places, events = (chosen.sampled + np.arange(len(rows))) % SAMPLE_ROWS, sample[""]
        events["number"][places], events["time"][places], events["label"][places] = numbers[rows], moments[rows], np.nan
        chosen.sampled += len(rows)
        for name in chosen.candidates:
            if len(sample.get(name, ())) < SAMPLE_ROWS:
                sample[name] = np.full(SAMPLE_ROWS, np.nan, np.float16)
            offer = offers.get(name)
            # Only their order matters. A category's code falls into one of the bins.
            own = np.nan if offer is None else offer.values[rows] % _BINS if offer.naming else offer.values[rows]
            sample[name][places] = np.arcsinh(own)


def _best_first(known: dict[str, Candidate]) -> list[str]:
    """Where no use has been shown, those that are served stay."""
    siblings, worths = Counter[str](), {}
    uses = {name: own.use * (_INCUMBENT if own.is_served else 1) for name, own in known.items()}
    for name in sorted(known, key=lambda name: (-uses[name], name)):
        worths[name] = uses[name] * _SIBLING ** siblings[known[name].family]
        siblings[known[name].family] += 1
    return sorted(known, key=lambda name: (-worths[name], not known[name].is_served, known[name].rank, name))


def _use_of(values: Records, labels: Records) -> float:
    """The share of the variance between its bins, less what chance would give. A missing value is a bin of its own."""
    values, centred = values.astype(np.float32), labels.astype(np.float64)
    centred -= centred.mean()
    if not len(held := np.sort(values[~np.isnan(values)])) or not (total := float((centred * centred).sum())):
        return 0.0
    edges = np.unique(held[np.arange(1, _BINS) * len(held) // _BINS])
    bins = np.where(np.isnan(values), 2 * _BINS, edges.searchsorted(values) + edges.searchsorted(values, side="right"))
    if OOT:
        half, size = len(bins) // 2, 2 * _BINS + 1
        means = []
        for part in (slice(half), slice(half, None)):
            own = centred[part] - centred[part].mean()
            counts = np.bincount(bins[part], minlength=size)
            means.append((np.bincount(bins[part], own, size) / np.maximum(counts, 1), counts))
        weights = np.minimum(means[0][1], means[1][1])
        shared = 2 * float((means[0][0] * means[1][0] * weights).sum()) / total
        return round(max(shared - 4 * int(np.count_nonzero(weights)) ** 0.5 / len(values), 0.0), 6)
    counts, sums = np.bincount(bins), np.bincount(bins, centred)
    freedom = int(np.count_nonzero(counts)) - 1
    explained = float((sums * sums / np.maximum(counts, 1)).sum()) / total
    return round(max(explained - (freedom + 3 * (2 * freedom) ** 0.5) / len(values), 0.0), 6)


def _rounded(values: Reals) -> Reals:
    """So that no tree splits on the last bits of a sum, and records stay short. What has all but decayed is 0."""
    size = np.where(np.isfinite(values), abs(values), np.nan)
    shift = _DIGITS - 1 - np.floor(np.log10(np.maximum(size, 1e-12)))
    up, down = 10.0 ** np.maximum(shift, 0), 10.0 ** np.maximum(-shift, 0)
    rounded = np.where(size < 1e-12, 0.0, np.rint(values * up / down) / up * down + 0.0)
    return np.where(np.isnan(size), np.nan, rounded)  # a NaN has a sign too, which would reach the stored model
