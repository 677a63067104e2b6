"""A scorer's scores, as samples."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Literal

from streamwood.scoring.classification import OTHER_CLASSES
from streamwood.scoring.scorer import Scorer
from streamwood.scoring.scores import ClassScores, Scores
from streamwood_worker.observability import catalog
from streamwood_worker.observability.catalog import MetricSample, sample

View = Literal["shard", "served", "answered"]
MOST_CLASSES = 20
MOST_CONFUSED_CLASSES = 10  # the series are their square


def quality_samples(scorer: Scorer, view: View) -> Iterator[MetricSample]:
    scores = scorer.recent()
    yield sample(catalog.WINDOW, scores.records, view=view)
    for name, value in scores.values.items():
        yield sample(catalog.SCORES[name], value, view=view)
    for name, value in scores.baselines.items():
        yield sample(catalog.BASELINES[scorer.headline], value, view=view, baseline=name)

    # Ranked over all time, so that the set of series settles.
    ranked = _foremost(scorer.cumulative().classes, scores.positive_class)
    for name in scores.classes.keys() & ranked[:MOST_CLASSES]:
        recent = scores.classes[name]
        for metric, share in ((catalog.PRECISION, recent.precision), (catalog.RECALL, recent.recall)):
            if share is not None:
                yield sample(metric, share, view=view, **{"class": name})

    threshold = scorer.threshold if scores.mean_threshold is None else scores.mean_threshold
    if scores.positive_class is not None and (view == "answered" or threshold is not None):
        own = scores.classes.get(scores.positive_class, ClassScores(0, None, None))
        for metric, figure in (
            (catalog.WINDOW_POSITIVES, own.records),
            (catalog.POSITIVE_PRECISION, own.precision),
            (catalog.POSITIVE_RECALL, own.recall),
            (catalog.THRESHOLD, threshold),
        ):
            if figure is not None:
                yield sample(metric, figure, view=view, **{"class": scores.positive_class})


class ConfusionCounters:
    """A class that has been given series keeps them, and the others stay pooled, so that no counter ever falls."""

    def __init__(self) -> None:
        self._named: set[str] = set()
        self._pooled: set[str] = set()

    def samples(self, total: Scores, view: View) -> Iterator[MetricSample]:
        for name in _foremost(total.classes, total.positive_class):
            if name not in self._named and name not in self._pooled:
                (self._named if len(self._named) < MOST_CONFUSED_CLASSES else self._pooled).add(name)
        # Zeros too, or increase() would miss the first count of each pair.
        counts = Counter(dict.fromkeys(product(sorted(self._named), repeat=2), 0))
        for truth, answers in total.confusion.items():
            for answer, count in answers.items():
                counts[self._shown(truth), self._shown(answer)] += count
        for (truth, answer), count in counts.items():
            yield sample(catalog.CONFUSION, count, view=view, actual=truth, predicted=answer)

    def _shown(self, name: str) -> str:
        return name if name in self._named else OTHER_CLASSES


def _foremost(classes: dict[str, ClassScores], positive_class: str | None) -> list[str]:
    return sorted(classes, key=lambda name: (name != positive_class, -classes[name].records))
