"""A scorer's recent scores, as samples."""

from collections.abc import Iterator
from typing import Literal

from streamwood.scoring.scorer import Scorer
from streamwood_worker.observability import catalog
from streamwood_worker.observability.catalog import Sample, sample

MOST_CLASSES = 20


def quality_samples(scorer: Scorer, view: Literal["shard", "served"]) -> Iterator[Sample]:
    scores = scorer.recent()
    yield sample(catalog.WINDOW, scores.records, view=view)
    for name, value in scores.values.items():
        yield sample(catalog.SCORES[name], value, view=view)
    for name, value in scores.baselines.items():
        yield sample(catalog.BASELINES[scorer.headline], value, view=view, baseline=name)

    # Ranked over all time, so that the set of series settles.
    all_time = scorer.cumulative().classes
    ranked = sorted(all_time, key=lambda name: (name != scores.positive_class, -all_time[name].records))
    for name in scores.classes.keys() & ranked[:MOST_CLASSES]:
        recent = scores.classes[name]
        for metric, share in ((catalog.PRECISION, recent.precision), (catalog.RECALL, recent.recall)):
            if share is not None:
                yield sample(metric, share, view=view, **{"class": name})
