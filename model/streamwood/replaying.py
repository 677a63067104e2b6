"""A forest with a join, as its callers meet it: the data that goes in, and the result of a replay."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from streamwood.ensemble import Ensemble
from streamwood.errors import SettingsError, StreamwoodError
from streamwood.events.contributions import Contribution, contributions
from streamwood.events.counts import Counts
from streamwood.events.join import JOIN_KEY, Join
from streamwood.events.pages import Page
from streamwood.events.replay import Replay, Replayed
from streamwood.events.replay_sources import Batches, check_source
from streamwood.events.served import Served, as_texts
from streamwood.events.waiting import RECORDS_KEY, stored_records
from streamwood.records import inputs
from streamwood.records.decoder import Records, to_columns
from streamwood.records.threshold import answered_classes
from streamwood.results import joined_predictions

_ROWS_AT_ONCE = 4096


class Fates(TypedDict):
    """What became of one replay's events and labels, as plain data. `Counts` explains each."""

    events: dict[str, int]
    odd_times: dict[str, int]
    settled: dict[str, int]
    unknown: dict[str, int]
    labels: dict[str, int]
    labels_without_time: int
    labels_unclaimed: int
    waiting: int
    overdue: int
    lost: int
    entities: int
    entities_forgotten: int


@dataclass(frozen=True, repr=False)
class ReplayResult:
    """Each array has a row for every event, in the order given. A missing class is None, and a number NaN."""

    predictions: NDArray[Any]
    probabilities: NDArray[np.float64] | None  # classification: [events, classes]
    intervals: NDArray[np.float64] | None  # regression: [events, 2]
    labels: NDArray[Any]  # of the events that were learned
    counts: Fates
    sources: dict[str, Contribution]  # what each table, stream, entity, array and text added
    features: Served | None  # as they were served, if they were asked for

    def __repr__(self) -> str:
        return f"<ReplayResult for {len(self.predictions):,} events>"


def fates_of(counts: Counts) -> Fates:
    return cast(Fates, {name: getattr(counts, name) for name in Fates.__annotations__})


def save(forest: Ensemble, path: str | os.PathLike[str], waiting: Iterable[Page] | None, **more: Any) -> None:
    """If the `waiting` events are given, the file keeps its records, and theirs too."""
    if (whole := (extra := forest.state.extra).get(JOIN_KEY)) is None:
        return forest.save(path, keep_records=waiting is not None, **more)
    if waiting is None:
        extra[JOIN_KEY] = Join.of(forest).to_bytes(keep_records=False)
    else:
        join = Join.of(forest)
        extra[RECORDS_KEY] = stored_records(waiting, join.open_numbers(), forest.settings.task, join.decoder.pseudonyms)
    try:
        return forest.save(path, keep_records=waiting is not None, **more)
    finally:
        extra[JOIN_KEY] = whole
        extra.pop(RECORDS_KEY, None)


def in_batches(data: inputs.Data) -> Iterator[Sequence[object]]:
    """An iterator is never held whole."""
    if isinstance(data, Iterator):
        while rows := list(islice(data, _ROWS_AT_ONCE)):
            yield inputs.requests(rows)
    else:
        yield from _in_parts(inputs.requests(data))


def source_batches(sources: Mapping[str, inputs.Data], forest: Ensemble) -> dict[str, Batches]:
    """The caller's tables and streams, checked against the settings by their first rows."""
    named, batches = forest.settings.sources, dict[str, Batches]()
    if not isinstance(sources, Mapping):
        raise StreamwoodError(f'sources is a {type(sources).__name__}. Give a dict: sources={{"products": rows}}.')
    if unknown := [name for name in sources if name not in named]:
        raise SettingsError(
            f"sources has {unknown[0]!r}, and this forest's tables and streams are: {', '.join(named) or 'none'}. "
            f'Name it in the settings, as in Forest(..., tables={{{unknown[0]!r}: {{"key": "customer"}}}}).'
        )
    for name in named:
        if name in sources:
            rest = in_batches(sources[name])
            if head := next(rest, None):
                check_source(forest.settings, name, head, f"sources[{name!r}]")
            batches[name] = chain([head] if head else [], rest)
        elif JOIN_KEY in forest.state.extra:
            warnings.warn(f"sources has no {name!r}, so only the rows that the forest holds are used.", stacklevel=3)
        else:
            raise SettingsError(
                f"The settings name the source {name!r}, and its rows are not given. Python reads no `file`: "
                f"call replay(events, labels, sources={{{name!r}: rows}})."
            )
    return batches


def with_features(join: Join | None, requests: Sequence[object]) -> Iterator[Records]:
    """Each request as if it were the next event. Without a join, they stay as they are."""
    if join is None:
        yield requests
    else:
        yield from (join.peek(columns) for part in _in_parts(requests) for columns in to_columns(part))


def result_of(
    replay: Replay, parts: Sequence[Replayed], forest: Ensemble, classes: Sequence[str], counts: Counts
) -> ReplayResult:
    """`classes` orders the columns of the probabilities. A change that is no event keeps its place."""
    size = sum(len(part.source_rows) for part in parts)
    if replay.changes:
        size, places = replay.changes.size, replay.changes.event_rows
        parts = [replace(part, source_rows=places[part.source_rows]) for part in parts]
    features = _features_of(parts, size) if replay.keep_features else None
    about = fates_of(counts), contributions(replay.join, forest.importances(), counts, replay.sources.unread), features
    if forest.settings.task == "regression":
        values, widths, labels = np.full((3, size), np.nan)
        for part in parts:
            ready = part.predictions.ready
            rows = part.source_rows[part.rows[ready]]
            assert part.predictions.half_widths is not None
            values[rows], widths[rows] = part.predictions.values[ready, 0], part.predictions.half_widths[ready]
            labels[part.source_rows[part.outcomes.rows]] = part.outcomes.truth
        return ReplayResult(values, None, np.column_stack([values - widths, values + widths]), labels, *about)

    def spelt(names: Sequence[str]) -> NDArray[Any]:
        return np.array([forest.label(name) for name in names], object)

    answers, truths = np.full((2, size), None, object)
    shares = np.full((size, len(classes)), np.nan)
    for part in parts:
        if (ready := part.predictions.ready).any():
            rows = part.source_rows[part.rows[ready]]
            answers[rows] = spelt(part.predictions.classes)[answered_classes(part.predictions, forest.settings)[ready]]
            in_order = joined_predictions([part.predictions], tuple(classes), "classification")
            shares[rows] = in_order.values[ready, : len(classes)]
        settled = part.outcomes
        truths[part.source_rows[settled.rows]] = spelt(settled.predictions.classes)[settled.truth.astype(np.intp)]
    return ReplayResult(answers, shares, None, truths, *about)


def _features_of(parts: Sequence[Replayed], size: int) -> Served:
    features: Served = {}
    for name in dict.fromkeys(name for part in parts for name in part.features):
        held = [(part.source_rows, part.features[name]) for part in parts if name in part.features]
        has_text = any(values.dtype == object for _, values in held)
        features[name] = column = np.full(size, None if has_text else np.nan)
        for rows, values in held:
            column[rows] = as_texts(values) if has_text else values
    return features


def _in_parts(records: Sequence[object]) -> Iterator[Sequence[object]]:
    return (records[start : start + _ROWS_AT_ONCE] for start in range(0, len(records), _ROWS_AT_ONCE))
