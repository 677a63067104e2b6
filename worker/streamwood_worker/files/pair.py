"""A look at the first rows of a file of events and a file of their labels: can the two be joined, and how?"""

from typing import Any, NamedTuple

import numpy as np

from streamwood.events.naming import feature_names
from streamwood.events.times import NO_TIME, read_times
from streamwood.settings import ModelSettings
from streamwood_worker.config.load import Given
from streamwood_worker.files.dialect import FileError
from streamwood_worker.files.source import Source
from streamwood_worker.files.survey import (
    describe_fields,
    field_names,
    first_values,
    require_field,
    task_of,
    warn_of_idle_globs,
)
from streamwood_worker.terminal import listing, tell

USUAL_TIME_FIELD = "time"


class Pair(NamedTuple):
    events: Source
    labels: Source


def settings_for_pair(pair: Pair, given: Given, **fallbacks: Any) -> ModelSettings:
    """The settings for joining the two, with the task and the time field inferred unless they were given."""
    events, labels = pair
    in_events, in_labels = field_names(events.head), field_names(labels.head)
    known = Given({**fallbacks, **given.values})
    if "target" not in known:
        tell(f"{labels.path} has the fields {listing(in_labels)}.")
    target = known.get("target")
    if target in in_events and target not in in_labels:
        raise FileError(
            f"The target {target!r} is in {events.path}, but not in {labels.path}. Are the two swapped? "
            "Give the events first: evaluate EVENTS --labels LABELS."
        )
    require_field(labels, in_labels, "target", target)
    if known.get("time_field") is None:
        fallbacks["time_field"] = _usual_time_field(pair, in_events, in_labels)
        known = Given({**fallbacks, **given.values})
    for source, names in ((events, in_events), (labels, in_labels)):
        for setting in ("id_field", "time_field"):
            require_field(source, names, setting, known.get(setting))
    for entity in known.get("entities"):
        require_field(events, in_events, "entity", entity)
    if known.get("weight_field") is not None:
        require_field(events, in_events, "weight_field", known.get("weight_field"))
    if target in in_events:
        tell(f"{events.path} has a field {target!r} too. It is not used: labels come from {labels.path} alone.")
    if "task" not in known:
        fallbacks["task"] = task_of(labels, known)
    settings = given.build(ModelSettings, **fallbacks)
    _check_times(pair, known.get("time_field"))
    # A glob may also be meant for the features that the join adds.
    warn_of_idle_globs([*in_events, *feature_names(settings, in_events)], settings)
    describe_fields(events, in_events, settings)
    return settings


def _usual_time_field(pair: Pair, in_events: list[str], in_labels: list[str]) -> str:
    if USUAL_TIME_FIELD in in_events and USUAL_TIME_FIELD in in_labels:
        return USUAL_TIME_FIELD
    raise FileError(
        "Give --time-field: the field that says when each event happened, and when each label became known. It needs "
        f"the same name in both files. {pair.events.path} has {listing(in_events)}; "
        f"{pair.labels.path} has {listing(in_labels)}."
    )


def _check_times(pair: Pair, name: str) -> None:
    """Says where each file starts, since a number that is no epoch time passes for one."""
    starts = []
    for source in pair:
        values = first_values(source, name)
        times = read_times(values)
        unread = [value for value, time in zip(values, times, strict=True) if time == NO_TIME and value is not None]
        usable = times[times != NO_TIME]
        if len(unread) >= len(usable):
            found = f"holds {str(unread[0])[:40]!r}, which is not a time" if unread else "is empty"
            raise FileError(
                f"In {source.path}, the time_field {name!r} {found}. Write times as 2026-01-31T14:05:00Z or as "
                "seconds since 1970, give --date-format, or name another field with --time-field."
            )
        starts.append(np.datetime_as_string(np.datetime64(int(usable[0]), "ms"), "s", "UTC"))
    tell(f"Times: by the field {name!r}, the events start at {starts[0]} and the labels at {starts[1]}.")
