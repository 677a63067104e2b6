"""The metrics of a join's tables and streams. Only the settings name those, so no record can add a series."""

from collections.abc import Iterator
from typing import NamedTuple

from streamwood.events.counts import SourceCounts
from streamwood_worker.observability import catalog
from streamwood_worker.observability.catalog import MetricSample, sample


class SourceTopic(NamedTuple):
    is_table: bool
    lag: int | None  # None while it is not known
    readable: bool


def source_counters(name: str, counts: SourceCounts) -> Iterator[MetricSample]:
    for result, rows in counts.rows.items():
        yield sample(catalog.SOURCE_ROWS, rows, source=name, result=result)
    look_ups = {
        "matched": counts.matched,
        "unmatched": counts.asked - counts.matched,
        "no_key": counts.events_without_key,
    }
    for result, count in look_ups.items():
        yield sample(catalog.SOURCE_LOOKUPS, count, source=name, result=result)
    yield sample(catalog.SOURCE_FORGOTTEN, counts.forgotten, source=name)


def source_gauges(name: str, topic: SourceTopic, counts: SourceCounts) -> Iterator[MetricSample]:
    """`counts` are since the join began, so that a new owner knows how often the source used to match."""
    yield sample(catalog.SOURCE_READABLE, topic.readable, source=name)
    yield sample(catalog.SOURCE_AHEAD, counts.ahead, source=name)
    yield sample(catalog.SOURCE_STOPPED, counts.stopped, source=name)
    yield sample(catalog.SOURCE_SIZE, counts.size_bytes, source=name)
    if topic.lag is not None:
        yield sample(catalog.SOURCE_LAG, topic.lag, source=name)
    if look_ups := counts.asked + counts.events_without_key:
        yield sample(catalog.SOURCE_MATCHED, counts.matched / look_ups, source=name)
    if counts.latest is not None:
        yield sample(catalog.SOURCE_LATEST, counts.latest, source=name, kind="table" if topic.is_table else "stream")
