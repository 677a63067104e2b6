"""When an answer is not to be trusted. The messages name fields, and never quote a request's values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.envelopes.opening import envelope_hint
from streamwood.online.model_state import ModelState
from streamwood.records.batch import Batch
from streamwood.records.features import Feature
from streamwood.records.placeholders import holding_placeholders
from streamwood.records.rules import VERSIONS
from streamwood.records.selection import OVERALL_FIELD
from streamwood.records.threshold import threshold_is_unused, threshold_warning
from streamwood.records.vocabulary import Vocabulary

CODES = ("no_known_field", "other_capitals", "not_a_number", "not_a_date", "one_class", "threshold_unused", "no_cost")
_MOST_NAMES = 5

Rows = NDArray[np.bool_]


class Doubt(NamedTuple):
    code: str
    message: str
    rows: Rows


def doubts_about(state: ModelState, batch: Batch) -> Iterator[Doubt]:
    """Of a model that is ready. A rejected row may be among the rows."""
    yield from _without_known_field(state, batch)
    yield from _in_other_capitals(state.vocabulary.fields, batch)
    yield from _of_another_kind(state.vocabulary, batch, VERSIONS[state.record_rules].has_placeholders)
    settings, classes = state.settings, state.classes.names
    if len(classes) == 1:
        message = (
            f"The model has only ever seen the class {classes[0][:40]!r}, so it answers that to everything. "
            "Check that the labels of the other classes reach it."
        )
        yield Doubt("one_class", message, np.ones(batch.size, np.bool_))
    if threshold_is_unused(settings, classes):
        yield Doubt("threshold_unused", str(threshold_warning(settings, classes)), np.ones(batch.size, np.bool_))
    if batch.stakes is not None and (rows := np.isnan(batch.stakes.sum(axis=1))).any():
        fields = " or ".join(repr(own) for own in (settings.miss_cost, settings.false_alarm_cost) if type(own) is str)
        yield Doubt("no_cost", f"The request has no number in {fields}, so its threshold is a half. Send it.", rows)


def _without_known_field(state: ModelState, batch: Batch) -> Iterator[Doubt]:
    settings, known = state.settings, state.vocabulary.fields
    if settings.label_wait:  # the join gives these to every event
        known = {name for name in known if not name.startswith((f"{OVERALL_FIELD}.", f"{settings.time_field}."))}
    given = [column for column, feature in enumerate(batch.features) if feature.field in known]
    rows: Rows = np.logical_and.reduce(np.isnan(batch.matrix.take(given, axis=1)), axis=1)
    if not known or not rows.any():
        return
    if not (remedy := envelope_hint(batch.fields) or envelope_hint(["op", *known])):
        remedy = "Send its fields under the names that it learned."
    names = ", ".join(repr(name[:40]) for name in sorted(known)[:_MOST_NAMES])
    message = f"The request has a value for none of the model's fields, such as {names}, so this answer is the same "
    yield Doubt("no_known_field", f"{message}for any request. {remedy}", rows)


def _in_other_capitals(known: set[str], batch: Batch) -> Iterator[Doubt]:
    if known.issuperset(batch.fields):
        return
    by_folded = {name.casefold(): name for name in sorted(known)}
    for name in batch.fields:
        if name in known or (meant := by_folded.get(name.casefold())) is None:
            continue
        rows = batch.mentions(name) & ~batch.mentions(meant) if meant in batch.fields else batch.mentions(name)
        if rows.any():
            message = f"The request has {meant[:60]!r} in other capitals, so it counts as missing. Spell it as here."
            yield Doubt("other_capitals", message, rows)


def _of_another_kind(vocabulary: Vocabulary, batch: Batch, has_placeholders: bool) -> Iterator[Doubt]:
    unreadable: dict[str, Rows] = {}
    for name, rows in (*batch.arrays.items(), *batch.unread.items()):
        unreadable[name] = rows | unreadable.get(name, False)
    for column, feature in enumerate(batch.features):
        name, usage = feature.field, vocabulary.usage.get(feature)
        if name not in vocabulary.fields or feature.name != name:
            continue
        if vocabulary.is_of_another_kind(feature):
            values = batch.matrix[:, column]
            rows = ~np.isnan(values) & ~np.isin(values, list(usage.names if usage else ()))
            if has_placeholders and feature.categorical:
                rows &= ~holding_placeholders(values, batch.category_names[feature])
            unreadable[name] = rows | unreadable.get(name, False)
    for name, rows in unreadable.items():
        if vocabulary.numbers_or_dates(name) <= vocabulary.values_of(Feature(name, True, name)) or not rows.any():
            continue
        if vocabulary.holds_dates(name):
            code, kind, remedy = "not_a_date", "dates", "Send it as 2026-01-31 or 2026-01-31T14:05:00Z."
        else:
            code, kind, remedy = "not_a_number", "numbers", "Send a plain number, such as 990.5."
        message = (
            f"The model knows {name[:60]!r} as {kind}, and cannot read this value as one, so it counts as missing."
        )
        yield Doubt(code, f"{message} {remedy}", rows)
