"""Scores for predicted classes."""

import numpy as np
from numpy.typing import NDArray

from streamwood.results import Outcomes
from streamwood.scoring.baselines import Guesses, MajorityAndLast
from streamwood.scoring.ranking import BINS, areas, score_bins
from streamwood.scoring.scores import ClassScores, Scores

# A monitor meets labels that no model has accepted. Those past this many share the last place in per-class scores.
MAX_CLASSES = 1024
OTHER_CLASSES = "(others)"
LEAST_PROBABILITY = 1e-15  # keeps log loss finite
POSITIVE_NAMES = ("true", "1", "yes")

# All that the scores need to know of one record. Classes are places in `ClassMarker.places`.
MARK = np.dtype(
    [
        ("truth", np.int16),
        ("predicted", np.int16),
        ("score_bin", np.int16),  # of the probability given to the ranked class
        ("loss", np.float64),
        ("right", np.bool_),
        ("majority", np.bool_),  # whether this baseline was right
        ("last_label", np.bool_),
    ]
)
RANKED = 0  # the place of `positive_class` if it is set, else of the first class seen


class ClassMarker:
    """Marks each prediction against the truth. Classes are matched by name, as batches may number them differently."""

    def __init__(self, positive_class: str | None) -> None:
        self.positive_class = positive_class
        self.places: dict[str, int] = {} if positive_class is None else {positive_class: RANKED}
        self._naive = MajorityAndLast(MAX_CLASSES)

    def reveal(self, outcomes: Outcomes) -> Guesses:
        return self._naive.reveal(self._places_of(outcomes)[outcomes.truth.astype(np.intp)])

    def mark(self, outcomes: Outcomes, guesses: Guesses | None) -> NDArray[np.void]:
        places, probabilities = self._places_of(outcomes), outcomes.predictions.values
        truth, predicted = outcomes.truth.astype(np.intp), probabilities.argmax(axis=1)
        true_places = places[truth]
        majority, last = (self._naive.reveal(true_places)[:-1] if guesses is None else guesses).T

        marks = np.empty(len(truth), MARK)
        marks["truth"], marks["predicted"], marks["right"] = true_places, places[predicted], truth == predicted
        marks["majority"], marks["last_label"] = true_places == majority, true_places == last
        probabilities = np.nan_to_num(probabilities) if not outcomes.predictions.ready.all() else probabilities
        marks["loss"] = -np.log(np.maximum(probabilities[np.arange(len(truth)), truth], LEAST_PROBABILITY))
        marks["score_bin"] = score_bins(probabilities[:, places == RANKED].sum(axis=1))
        return marks

    def new_tally(self) -> "ClassTally":
        return ClassTally(self)

    def _places_of(self, outcomes: Outcomes) -> NDArray[np.int16]:
        names = outcomes.predictions.classes
        for name in names:
            if name not in self.places:
                full = len(self.places) >= MAX_CLASSES - 1
                self.places.setdefault(OTHER_CLASSES if full else name, len(self.places))
        return np.array([self.places.get(name, MAX_CLASSES - 1) for name in names], np.int16)


class ClassTally:
    """Sums of marks."""

    def __init__(self, marker: ClassMarker) -> None:
        self._marker = marker
        self._confusion = np.zeros((0, 0), np.int64)  # [true, predicted]
        self._ranking = np.zeros((2, BINS), np.int64)  # [is of the ranked class, score bin]
        self._sums = dict.fromkeys(("loss", "right", "majority", "last_label"), 0.0)

    def add(self, marks: NDArray[np.void]) -> None:
        if grown := len(self._marker.places) - len(self._confusion):
            self._confusion = np.pad(self._confusion, (0, grown))
        truth = marks["truth"].astype(np.intp)
        np.add.at(self._confusion.reshape(-1), truth * len(self._confusion) + marks["predicted"], 1)
        np.add.at(self._ranking.reshape(-1), (truth == RANKED) * BINS + marks["score_bin"], 1)
        for name in self._sums:
            self._sums[name] += float(marks[name].sum())

    def scores(self) -> Scores:
        records = int(self._confusion.sum())
        if not records:
            return Scores(0)
        names = list(self._marker.places)
        occurred, predicted, right = self._confusion.sum(1), self._confusion.sum(0), self._confusion.diagonal()
        values = {
            "accuracy": self._sums["right"] / records,
            "balanced_accuracy": float(np.mean(right[occurred > 0] / occurred[occurred > 0])),
        }
        chance = float((occurred / records) @ (predicted / records))
        if chance < 1:
            values["kappa"] = (values["accuracy"] - chance) / (1 - chance)
        values["log_loss"] = self._sums["loss"] / records
        positive_class, aucs = self._ranking_scores(names, occurred)

        confusion: dict[str, dict[str, int]] = {}
        for row, column in zip(*self._confusion.nonzero(), strict=True):
            confusion.setdefault(names[row], {})[names[column]] = int(self._confusion[row, column])
        classes = {
            names[place]: ClassScores(
                int(occurred[place]), _share(right[place], predicted[place]), _share(right[place], occurred[place])
            )
            for place in np.flatnonzero(occurred + predicted)
        }
        baselines = {name: self._sums[name] / records for name in ("majority", "last_label")}
        return Scores(records, values | aucs, baselines, classes, confusion, positive_class)

    def _ranking_scores(self, names: list[str], occurred: NDArray[np.int64]) -> tuple[str | None, dict[str, float]]:
        others, ranked = self._ranking
        if self._marker.positive_class is None:
            if len(occurred) != 2:
                return None, {}
            # Of two classes, the one that sounds positive, else the rarer. The second's scores mirror the first's.
            if min((0, 1), key=lambda place: (names[place].lower() not in POSITIVE_NAMES, occurred[place])) != RANKED:
                return names[1], areas(others[::-1], ranked[::-1])
        return names[RANKED], areas(ranked, others)


def _share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
