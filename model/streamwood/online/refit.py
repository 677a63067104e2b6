"""Boosted trees that are fitted again and again to a sample of past records. A forest's first member carries them.

Fits start and end at record counts that follow from the records alone. A large one is grown a few trees at a time on
the way, so that learning never pauses for long. Unfinished trees are not stored: growing them again gives the same.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.boosted.boosting import Boosting, Labelled
from streamwood.boosted.predicting import AskedRows, boosted_votes, follow
from streamwood.members.chain import LOGITS, Chain, chain_bytes, chain_of, trees_of, with_classes, with_columns
from streamwood.members.track import Track
from streamwood.online.lateness import period_at
from streamwood.online.sample import MAX_ROWS, TARGET, Owners, Sample, rows_within
from streamwood.trees.collapse import collapse
from streamwood.trees.layout import NODE
from streamwood.trees.sparse import dense
from streamwood.trees.statistics import summarised

FIRST_FIT = 200  # records
# Of the records at a fit, the share that comes before the next: if the leaves hold still, and if they follow freely.
_STILL_GROWTH, _FOLLOWING_GROWTH = 0.2, 1.0
_UNDER_DELAY = 0.3  # of the leaves' boldness: what they would chase may be over before its labels come
_SHORTEST_WAIT, _LONGEST_WAIT = 100, 2 * MAX_ROWS
_MATURE = 40_000  # records
_MOST_CLASSES_HASTENED = 32
_FITTED_AT_ONCE = 8_192  # rows
_THINNED_TO = 7 / 8
_REFILLED = 0.75  # of a sample that was left behind, before trees are fitted again


class RefitConfig(NamedTuple):
    link: int
    outputs: int
    seed: int
    delay: int
    sample_bytes: int
    tree_bytes: int  # of one fit
    entities: int = 0

    def room(self, width: int) -> int:
        """In rows of the sample."""
        return rows_within(self.sample_bytes, width, self.outputs, self.entities)

    @property
    def max_nodes(self) -> int:
        return self.tree_bytes // (NODE.itemsize + 8 * self.outputs)

    @property
    def is_hastened(self) -> bool:
        """With many classes each has few records at first, so new ones teach much. Under a delay only fits gain by it.

        With very many classes, more fits would cost too much.
        """
        return bool(self.delay) and 2 < self.outputs <= _MOST_CLASSES_HASTENED


@dataclass
class Schedule:
    """In records learned."""

    since: int  # when the sample began
    start: int  # of the next fit, or of the one under way
    end: int = 0  # of the one under way
    rows: int = 0  # that it is fitted to: the oldest in the sample
    least_rows: int = 0  # for the next fit, after the sample was left behind: trees from a few would be worse

    def without_sample(self, rows: int) -> "Schedule":
        """A fit that was under way is given up."""
        least_rows = max(self.least_rows, int(_REFILLED * rows))
        return replace(self, start=self.end or self.start, end=0, rows=0, least_rows=least_rows)


@dataclass
class Refit:
    schedule: Schedule
    sample: Sample = field(default_factory=Sample.empty)
    chain: Chain | None = None  # its first tree is the base: a bare root. Learning moves its leaves' values in place
    earlier: Chain | None = None  # under a delay: the copy of it that is being judged
    tracks: tuple[Track, Track] | tuple[()] = ()  # the chain's, and the base's
    boosting: Boosting | None = None  # the fit under way, if it has been begun
    rounded_from: int = 0  # records judged, after which the base's votes are rounded in its track
    care: float = 0.0  # with which the chain was grown
    looseness: float = 0.0  # of its leaves; with none, they stay as they were fitted

    @classmethod
    def beginning(cls, records: int) -> "Refit":
        return cls(Schedule(records, records + FIRST_FIT))

    @property
    def size_bytes(self) -> int:
        trees = sum(chain_bytes(chain) for chain in (self.chain, self.earlier) if chain is not None)
        sample = self.sample.rows.nbytes + self.sample.owners[: self.sample.size].nbytes
        return trees + sample + sum(track.last.nbytes for track in self.tracks)

    @property
    def next_event(self) -> int:
        """No stretch of records may pass this count."""
        return self.schedule.end or self.schedule.start

    def summarised_chain(self) -> Chain:
        """With current statistics on the inner nodes."""
        assert self.chain is not None
        return chain_of([summarised(tree) for tree in trees_of(self.chain)], like=self.chain)

    def own_copy(self) -> "Refit":
        tracks = (replace(self.tracks[0]), replace(self.tracks[1])) if self.tracks else ()
        sample, chain = self.sample.copy(), self.chain and _with_own_values(self.chain)
        return replace(self, schedule=replace(self.schedule), sample=sample, chain=chain, tracks=tracks, boosting=None)

    def learn(
        self, given: Labelled, asked: AskedRows, records: int, config: RefitConfig
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Judge the chain on the rows and have it `follow` them, having learned `records` before."""
        chain, rows = self.chain, len(given.targets)
        assert chain is not None
        looseness = self.looseness * self._boldness(config)
        if not config.delay:
            votes, answers = follow(chain, config.link, given, asked, looseness)
            self.note(chain, given, votes, config.link)
            return votes, answers
        parts, start = [], 0
        while start < rows:
            period = period_at(records + start, config.delay)
            stop, earlier = min(rows, period.stop - records), self.earlier or _with_own_values(chain)
            judged = start + period.judged(records + start, records + stop)
            self.note(earlier, Labelled(*(array[judged] for array in given)), None, config.link)
            self.earlier = earlier if records + stop < period.stop else None
            own = slice(*asked.moments.searchsorted([start, stop]))
            part = Labelled(*(array[start:stop] for array in given))
            parts.append(
                follow(chain, config.link, part, AskedRows(asked.matrix[own], asked.moments[own] - start), looseness)
            )
            start = stop
        return np.concatenate([votes for votes, _ in parts]), np.concatenate([answers for _, answers in parts])

    def note(self, chain: Chain, given: Labelled, votes: NDArray[np.float64] | None, link: int) -> None:
        votes = boosted_votes(chain, link, given.matrix) if votes is None else votes
        base = np.repeat(base_of(chain)[np.newaxis], len(votes), axis=0)
        if link != LOGITS and self.tracks:  # the errors of a known constant would give away the targets
            rows = slice(max(self.rounded_from - self.tracks[0].count, 0), None)
            base[rows] = votes[rows] + _to_four_bits(base[rows] - votes[rows])
        for track, own in zip(self.tracks, (votes, base), strict=True):
            track.add(own, given.targets, given.weights, link == LOGITS)

    def remember(self, given: Labelled, records: int, config: RefitConfig, owners: Owners | None = None) -> None:
        """Add rows to the sample, having learned `records` before them."""
        sample, start = self.sample, 0
        owners = np.zeros((len(given.targets), 0), np.uint32) if owners is None else owners
        while start < len(given.targets):
            if not (fitting := sample.fitting(given.matrix[start:])):
                sample.widen(given.matrix[start])
                self.fit_in(records + start, config)
                continue
            if not (room := config.room(sample.width)):
                return
            if sample.size == room:
                self._thin(int(_THINNED_TO * room), records + start, config)
            stop = start + min(fitting, room - sample.size)
            sample.add(Labelled(*(array[start:stop] for array in given)), owners[start:stop], room)
            start = stop

    def advance(self, records: int, judged: int, categorical: NDArray[np.bool_], config: RefitConfig) -> None:
        """Do the fitting that is due, now that `records` are learned and `judged` of them judged."""
        schedule = self.schedule
        if records >= schedule.start and not schedule.end:
            room = config.room(self.sample.width)
            if (lacking := min(schedule.least_rows, room // 2) - self.sample.size) > 0 and self.chain is not None:
                schedule.start = records + lacking
                return
            span = min(self._wait(records, config) * self.sample.size // (2 * MAX_ROWS), room // 8)
            span *= self.sample.size > _FITTED_AT_ONCE
            # Where rows are too wide for all to be kept, the newest must not outweigh the rest.
            crowded = room < min(records - schedule.since, MAX_ROWS)
            self._thin(int(_THINNED_TO * room) if crowded else room - span, records, config)
            schedule.start, schedule.end, schedule.rows = records, records + span, self.sample.size
        if not schedule.end:
            return
        if self.boosting is None and schedule.rows:
            given = self.sample.oldest(schedule.rows, config.link == LOGITS)
            seed = config.seed * 1_000_003 + 1_009 * schedule.start
            self.boosting = Boosting(given, categorical, config.link == LOGITS, config.max_nodes, seed)
        if records >= schedule.end:
            self.adopt(self.boosting, schedule.start, records, judged, config)
        elif self.boosting is not None:
            self.boosting.grow((records - schedule.start) / (schedule.end - schedule.start))

    def adopt(self, fit: Boosting | None, begun: int, records: int, judged: int, config: RefitConfig) -> None:
        """Answer with the trees of a fit that was `begun` at that count, and plan the next."""
        if fit is not None:
            self.chain, self.care, self.looseness = fit.finished(config.outputs), fit.care, fit.looseness
            self.tracks = self.tracks or (Track.empty(config.outputs, judged), Track.empty(config.outputs, judged))
        start = max(begun + self._wait(begun, config), records + 1)
        self.boosting, self.schedule = None, Schedule(self.schedule.since, start)

    def fit_in(self, records: int, config: RefitConfig) -> None:
        """More classes or columns leave room for fewer rows and trees."""
        room = config.room(self.sample.width)
        if self.sample.size > room:
            self._thin(int(_THINNED_TO * room), records, config)
        if self.chain is not None and self.chain.sizes.sum() > config.max_nodes:
            kept = max(int(np.searchsorted(self.chain.sizes.cumsum(), config.max_nodes, side="right")), 1)
            self.chain = chain_of(trees_of(self.chain)[:kept], like=self.chain)

    def drop_rows(self, unwanted: NDArray[np.bool_]) -> int:
        """Of the sample. A fit under way starts again without them. Returns how many they were."""
        if count := int(unwanted.sum()):
            self.boosting, self.schedule.rows = None, int((~unwanted[: self.schedule.rows]).sum())
            self.sample.keep((~unwanted).nonzero()[0])
        return count

    def set_classes(self, sources: NDArray[np.intp], before: int, link: int) -> None:
        if not np.array_equal(sources[:before], np.arange(before)):
            known = np.isin(self.sample.rows[: self.schedule.rows, TARGET], sources)
            self.sample, self.schedule.rows = self.sample.with_classes(sources, before), int(known.sum())
        if self.chain is not None and self.tracks:
            self.chain = with_classes(self.chain, sources, link)
            self.tracks = self.tracks[0].with_classes(sources), self.tracks[1].with_classes(sources)
        self.earlier = self.boosting = None

    def set_columns(self, columns: NDArray[np.intp]) -> None:
        """Splits on features that have gone (-1) are collapsed."""
        self.sample, self.earlier, self.boosting = self.sample.with_columns(columns), None, None
        if self.chain is not None:
            gone = (columns < 0).nonzero()
            whole = trees_of(self.summarised_chain())
            trees = [dense(collapse(tree, np.isin(tree.nodes["feature"], gone))) for tree in whole]
            self.chain = with_columns(chain_of(trees, like=self.chain), columns)

    def _thin(self, most: int, records: int, config: RefitConfig) -> None:
        if self.sample.size > most:
            span = min(records - self.schedule.since, MAX_ROWS)
            self.sample.thin(most, config.link == LOGITS, (config.seed + records) % 2**63, span)
            # A fit under way has left room for what comes meanwhile, unless the rows have grown wider.
            self.boosting, self.schedule.rows = None, min(self.schedule.rows, self.sample.size)

    def _boldness(self, config: RefitConfig) -> float:
        """From 0 to 1: how freely the leaves follow new records. With a weak signal they would follow noise."""
        return 0.0 if config.is_hastened else (1 - self.care) * (_UNDER_DELAY if config.delay else 1.0)

    def _wait(self, records: int, config: RefitConfig) -> int:
        """The less the leaves follow, the sooner the trees are stale."""
        age = records - self.schedule.since
        growth = _STILL_GROWTH + self._boldness(config) * (_FOLLOWING_GROWTH - _STILL_GROWTH)
        if config.is_hastened:
            growth *= min(max(age / _MATURE, 1 / min(config.outputs, 5)), 1.0)
        return min(max(int(growth * age), _SHORTEST_WAIT), _LONGEST_WAIT)


def _with_own_values(chain: Chain) -> Chain:
    return chain._replace(values=chain.values.copy())


def _to_four_bits(values: NDArray[np.float64]) -> NDArray[np.float64]:
    fractions, exponents = np.frexp(values)
    rounded: NDArray[np.float64] = np.ldexp(np.round(16 * fractions) / 16, exponents)
    return rounded


def base_of(chain: Chain) -> NDArray[np.float64]:
    """[outputs]: the answer that ignores the features."""
    return chain.values[0, 0]  # type: ignore[no-any-return]
