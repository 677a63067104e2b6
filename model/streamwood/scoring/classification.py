"""Scores for predicted classes."""

import numpy as np
from numpy.typing import NDArray

from streamwood.records.threshold import POSITIVE_NAMES, answered_classes, class_name, evident_positive
from streamwood.results import FALSE_ALARM_COST, MISS_COST, THRESHOLD, Outcomes
from streamwood.scoring.baselines import Guesses, MajorityAndLast
from streamwood.scoring.ranking import Ranking, levels_beside, score_bins
from streamwood.scoring.scores import ClassScores, Scores, ThresholdScores, share
from streamwood.settings import ModelSettings

# A monitor meets labels that no model has accepted. Those past this many share the last place in per-class scores.
MAX_CLASSES = 1024
OTHER_CLASSES = "(others)"
LEAST_PROBABILITY = 1e-15  # keeps log loss finite
# Which class is positive may show only later, and the first to come may be a mistyped label. So several are ranked.
MOST_RANKED = 4
STRAY_SHARE = 0.01  # a stream has two classes while all others hold no more than this, or one record

# All that the scores need to know of one record. Classes are places in `ClassMarker.places`.
MARK = np.dtype(
    [
        ("truth", np.int16),
        ("predicted", np.int16),
        ("score_bins", np.int16, MOST_RANKED),  # of the probability given to each of `ClassMarker.ranked`
        ("levels_reached", np.int8, MOST_RANKED),  # how many of `ClassMarker.levels` that probability reaches
        ("loss", np.float64),
        ("right", np.bool_),
        # Under a budget or costs, and otherwise 0
        ("flagged", np.bool_),
        ("threshold", np.float64),  # if it is flagged
        ("priced", np.bool_),
        ("cost", np.float64),
        ("cost_without_flags", np.float64),
        ("majority", np.bool_),  # whether this baseline was right
        ("last_label", np.bool_),
    ]
)
_COSTS = ("cost", "cost_without_flags")
_SUMMED = ("loss", "right", "majority", "last_label", "flagged", "threshold", "priced", *_COSTS)


class ClassMarker:
    """Marks each prediction against the truth. Classes are matched by name, as batches may number them differently."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._named = evident_positive(settings)  # by the settings alone
        self._evident = self._named  # among the latest batch's classes
        self._occurred = np.zeros(MAX_CLASSES, np.int64)
        self._naive = MajorityAndLast(MAX_CLASSES)
        self.places: dict[str, int] = {} if self._named is None else {self._named: 0}
        self.ranked = list(self.places)
        self.levels = levels_beside(settings.threshold)

    @property
    def threshold(self) -> float | None:
        return None if self._evident is None else self._settings.threshold

    def reveal(self, outcomes: Outcomes) -> Guesses:
        return self._naive.reveal(self._places_of(outcomes)[outcomes.truth.astype(np.intp)])

    def mark(self, outcomes: Outcomes, guesses: Guesses | None) -> NDArray[np.void]:
        predictions, places = outcomes.predictions, self._places_of(outcomes)
        truth, predicted = outcomes.truth.astype(np.intp), answered_classes(predictions, self._settings)
        true_places = places[truth]
        np.add.at(self._occurred, true_places, 1)
        majority, last = (self._naive.reveal(true_places)[:-1] if guesses is None else guesses).T

        marks = np.zeros(len(truth), MARK)
        marks["truth"], marks["predicted"], marks["right"] = true_places, places[predicted], truth == predicted
        marks["majority"], marks["last_label"] = true_places == majority, true_places == last
        probabilities = predictions.values if predictions.ready.all() else np.nan_to_num(predictions.values)
        marks["loss"] = -np.log(np.maximum(probabilities[np.arange(len(truth)), truth], LEAST_PROBABILITY))
        for slot, name in enumerate(self.ranked):
            if name in predictions.classes:  # else its probability is 0, as the marks have it
                own = probabilities[:, predictions.classes.index(name)]
                marks["score_bins"][:, slot] = score_bins(own)
                marks["levels_reached"][:, slot] = self.levels.searchsorted(own, side="right")
        if predictions.stakes is not None and self._evident in predictions.classes:
            positive = predictions.classes.index(self._evident)
            _mark_stakes(marks, predictions.stakes, truth == positive, predicted == positive)
        return marks

    def new_tally(self) -> "ClassTally":
        return ClassTally(self)

    def positive_class(self, occurred: NDArray[np.int64]) -> str | None:
        """The class that the scores of some records are about, if any. `occurred` counts those records by place."""
        if self._named is not None or (self._evident is not None and self._settings.decided_by):
            return self._evident if self._evident in self.ranked else None
        if not (pair := self._two_classes()):
            return None
        default = None if self._settings.default_label is None else class_name(self._settings.default_label)
        # Not the one that silence means; the one that sounds positive; the rarer.
        name = min(pair, key=lambda one: (one == default, one.lower() not in POSITIVE_NAMES, occurred[pair[one]]))
        return name if name in self.ranked else None

    def _two_classes(self) -> dict[str, int]:
        """The two commonest classes and their places, if any others are so few that they may be mistyped."""
        names, occurred = list(self.places), self._occurred[: len(self.places)]
        commonest = np.lexsort((np.array([name != self._evident for name in names]), -occurred))[:2]
        strays = occurred.sum() - occurred[commonest].sum()
        if len(names) < 2 or strays > max(1, STRAY_SHARE * occurred.sum()):
            return {}
        return {names[place]: place for place in sorted(commonest.tolist())}

    def _places_of(self, outcomes: Outcomes) -> NDArray[np.int16]:
        names = outcomes.predictions.classes
        self._evident = evident_positive(self._settings, names) or self._evident
        for name in names:
            if name not in self.places:
                full = len(self.places) >= MAX_CLASSES - 1
                self.places.setdefault(OTHER_CLASSES if full else name, len(self.places))
                room = MOST_RANKED - (name != self._evident)  # the last slot is kept for an evident class
                if (self._named is None or name == self._evident) and not full and len(self.ranked) < room:
                    self.ranked.append(name)
        return np.array([self.places.get(name, MAX_CLASSES - 1) for name in names], np.int16)


def _mark_stakes(
    marks: NDArray[np.void], stakes: NDArray[np.float64], is_positive: NDArray[np.bool_], flagged: NDArray[np.bool_]
) -> None:
    known = np.nan_to_num(stakes)
    marks["flagged"], marks["threshold"] = flagged, flagged * known[:, THRESHOLD]
    marks["priced"] = priced = ~np.isnan(stakes[:, MISS_COST] + stakes[:, FALSE_ALARM_COST])
    marks["cost_without_flags"] = missed = priced * is_positive * known[:, MISS_COST]
    marks["cost"] = np.where(flagged, priced * ~is_positive * known[:, FALSE_ALARM_COST], missed)


class ClassTally:
    """Sums of marks."""

    def __init__(self, marker: ClassMarker) -> None:
        self.records = 0
        self._marker = marker
        self._confusion = np.zeros((0, 0), np.int64)  # [true, predicted]
        self._rankings: dict[str, Ranking] = {}
        self._sums = dict.fromkeys(_SUMMED, 0.0)

    def add(self, marks: NDArray[np.void]) -> None:
        self._meet_new_classes()
        truth = marks["truth"].astype(np.intp)
        np.add.at(self._confusion.reshape(-1), truth * len(self._confusion) + marks["predicted"], 1)
        for slot, (name, ranking) in enumerate(self._rankings.items()):
            is_positive = truth == self._marker.places[name]
            ranking.add(is_positive, marks["score_bins"][:, slot], marks["levels_reached"][:, slot])
        for name in self._sums:
            self._sums[name] += float(marks[name].sum())
        self.records += len(marks)

    def absorb(self, other: "ClassTally") -> None:
        self._meet_new_classes()
        other._meet_new_classes()
        self._confusion += other._confusion
        for name, ranking in self._rankings.items():
            ranking.absorb(other._rankings[name])
        for name in self._sums:
            self._sums[name] += other._sums[name]
        self.records += other.records

    def rare_records(self) -> int:
        """The positives, or the negatives if they are fewer. With no positive class, all but the commonest class."""
        name = self._positive_class()
        occurred = self._confusion.sum(1)
        own = int(occurred.max(initial=0) if name is None else occurred[self._marker.places[name]])
        return self.records - own if name is None else min(own, self.records - own)

    def thresholds(self) -> list[ThresholdScores]:
        name = self._positive_class()
        return [] if name is None or not self.records else self._rankings[name].thresholds()

    def scores(self) -> Scores:
        if not (records := self.records):
            return Scores(0)
        names, positive_class = list(self._marker.places), self._positive_class()
        occurred, predicted, right = self._confusion.sum(1), self._confusion.sum(0), self._confusion.diagonal()
        values = {
            "accuracy": self._sums["right"] / records,
            "balanced_accuracy": float(np.mean(right[occurred > 0] / occurred[occurred > 0])),
        }
        chance = float((occurred / records) @ (predicted / records))
        if chance < 1:
            values["kappa"] = (values["accuracy"] - chance) / (1 - chance)
        values["log_loss"] = self._sums["loss"] / records
        if positive_class is not None:
            values |= self._rankings[positive_class].areas()
        if priced := self._sums["priced"]:
            values |= {name: self._sums[name] / priced for name in _COSTS}
        threshold = self._sums["threshold"] / self._sums["flagged"] if self._sums["flagged"] else None

        confusion: dict[str, dict[str, int]] = {}
        for row, column in zip(*self._confusion.nonzero(), strict=True):
            confusion.setdefault(names[row], {})[names[column]] = int(self._confusion[row, column])
        classes = {
            names[place]: ClassScores(
                int(occurred[place]), share(right[place], predicted[place]), share(right[place], occurred[place])
            )
            for place in np.flatnonzero(occurred + predicted)
        }
        baselines = {name: self._sums[name] / records for name in ("majority", "last_label")}
        return Scores(records, values, baselines, classes, confusion, positive_class, threshold)

    def _positive_class(self) -> str | None:
        self._meet_new_classes()
        return self._marker.positive_class(self._confusion.sum(1))

    def _meet_new_classes(self) -> None:
        if grown := len(self._marker.places) - len(self._confusion):
            self._confusion = np.pad(self._confusion, (0, grown))
        for name in self._marker.ranked[len(self._rankings) :]:
            self._rankings[name] = Ranking(self._marker.levels, earlier=self.records)
