"""Gather a join's counts from its parts."""

import numpy as np
from numpy.typing import NDArray

from streamwood.events.counts import EVENTS, LABELS, SETTLED, UNKNOWN_BECAUSE, Counts
from streamwood.events.event_time import ODD_TIMES, EventTime
from streamwood.events.labels.label_join import LabelJoin
from streamwood.events.labels.layout import RISK_STEPS
from streamwood.events.serving import Serving
from streamwood.events.times import NO_TIME


def counts_of(
    time: EventTime,
    labels: LabelJoin,
    features: Serving,
    without_entity: dict[str, int],
    not_as_inserted: int,
    ended: bool,
) -> Counts:
    store, watermark = features.store, time.watermark
    state = labels.state_with_late(time.ahead) if ended else labels.state
    return Counts(
        events=by_name(EVENTS, state["events"]),
        odd_times=by_name(ODD_TIMES, time.state[0]["odd_times"]) | {"future": int(state["future"])},
        settled=by_name(SETTLED, state["settled"]),
        unknown=by_name(UNKNOWN_BECAUSE, state["unknown"]),
        labels=by_name(LABELS, state["labels"]),
        without_entity=without_entity,
        lateness=state["lateness"].copy(),
        delays=state["delays"].copy(),
        lateness_seconds=float(state["lateness_seconds"]),
        labels_without_time=int(state["labels_without_time"]),
        labels_unclaimed=int(labels.tables.early.span[0]["waiting"]),
        waiting=int(labels.span["waiting"]),
        overdue=labels.overdue,
        lost=int(state["lost"]),
        not_as_inserted=not_as_inserted,
        labels_stopped=labels.labels_stopped,
        blocked_from=int(state["blocked_from"]) / RISK_STEPS or None,
        watermark=None if watermark == NO_TIME else watermark / 1000,
        entities=store.entities,
        entities_forgotten=int(store.state["forgotten"]),
        entity_bytes=features.size_bytes,
        sources={name: source.counts(watermark) for name, source in features.sources.items()},
    )


def by_name(names: tuple[str, ...], counts: NDArray[np.int64]) -> dict[str, int]:
    return dict(zip(names, counts.tolist(), strict=True))
