"""What a join would give its metrics."""

import numpy as np

from streamwood.events.counts import LATENESS_BOUNDS, SOURCE_ROWS, Counts, SourceCounts
from streamwood.results import Outcomes, Predictions
from streamwood.settings import ModelSettings
from streamwood_worker.observability.metrics import Metrics

SETTINGS = ModelSettings(target="fraud", task="classification", label_wait="1000s", threshold=0.2)


def counts(joined=0, clock=0.0, unclaimed=0, **labels):
    """Every matched label came at half the wait."""
    lateness = np.zeros(len(LATENESS_BOUNDS) + 1, np.int64)
    lateness[LATENESS_BOUNDS.index(0.5)] = labels.get("matched", 0)
    nothing = Counts.nothing()
    return nothing._replace(
        events=nothing.events | {"joined": joined},
        labels=nothing.labels | labels,
        lateness=lateness,
        lateness_seconds=500.0 * lateness.sum(),
        waiting=joined,
        watermark=clock,
        entities=3,
        entity_bytes=300,
        labels_unclaimed=unclaimed,
    )


def refunds(taken=0, **others):
    return {"refunds": SourceCounts(dict.fromkeys(SOURCE_ROWS, 0) | {"taken": taken}, **others)}


def outcomes(classes, probabilities, truth, stakes=None):
    predictions = Predictions(tuple(classes), np.array(probabilities, float), np.ones(len(truth), bool), stakes=stakes)
    return Outcomes(np.arange(len(truth)), predictions, np.array(truth, float))


def busy_join(priced=False):
    """Of four frauds three are caught, with three false alarms."""
    metrics = Metrics("m", SETTINGS, shards=1)
    join = metrics.join(SETTINGS)
    odd = {"blocked_from": 0.3, "without_entity": {"customer": 2}}
    join.note(
        counts(joined=5000, matched=45, late=5)._replace(**odd, sources=refunds(9, asked=80, matched=7, latest=0))
    )
    join.source("refunds", is_table=False, lag=4, readable=True)
    fraud = np.array([0.9, 0.3, 0.2, 0.1, 0.25, 0.25, 0.25, *[0.01] * 5000])
    stakes = np.tile([0.2, 4.0, 1.0], (len(fraud), 1)) if priced else None
    join.score(outcomes(("false", "true"), np.c_[1 - fraud, fraud], np.arange(len(fraud)) < 4, stakes))
    return metrics, join
