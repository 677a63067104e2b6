"""A look at the first rows of a file of events and a file of their labels: can the two be joined, and how?"""

import filecmp
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamwood.envelopes.opening import envelope_hint
from streamwood.events.times import NO_TIME, read_times
from streamwood.records.selection import OVERALL_FIELD
from streamwood.settings import ModelSettings
from streamwood_worker.config.load import Given
from streamwood_worker.files.dialect import FileError
from streamwood_worker.files.opening import cost_fields
from streamwood_worker.files.source import DataSource
from streamwood_worker.files.survey import (
    describe_fields,
    field_names,
    first_values,
    item_fields,
    require_field,
    task_of,
    warn_of_idle_globs,
)
from streamwood_worker.terminal import listing, tell, warn

USUAL_TIME_FIELD = "time"
SERIAL_DAYS = (25_569, 73_051)


class Pair(NamedTuple):
    events: DataSource
    labels: DataSource

    @property
    def is_one_table(self) -> bool:
        return self.events is self.labels


def are_one_table(events: Path, labels: Path) -> bool:
    """The same file, or a copy of it."""
    if events.resolve() == labels.resolve():
        return True
    try:
        return filecmp.cmp(events, labels, shallow=False)
    except OSError:  # its reader will say why
        return False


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
    if pair.is_one_table:
        in_labels = _of_table(pair.labels, known)
    require_field(labels, in_labels, "target", target)
    if known.get("time_field") is None:
        fallbacks["time_field"] = _usual_time_field(pair, in_events)
        known = Given({**fallbacks, **given.values})
    for setting in ("id_field", "time_field"):
        require_field(events, in_events, setting, known.get(setting))
        if (name := known.get("labels").get(setting, known.get(setting))) not in in_labels:
            raise FileError(
                f"The {setting} {name!r} is not a field of {labels.path}, which has {listing(in_labels)}. Rename the "
                f'column, or name it in the --config file: under [labels], {setting} = "...".'
            )
    for setting in ("weight_field", *cost_fields(known)):
        if known.get(setting) is not None:
            require_field(events, in_events, setting, known.get(setting))
    if target in in_events and not pair.is_one_table:
        tell(f"{events.path} has a field {target!r} too. It is not used: labels come from {labels.path} alone.")
    if "task" not in known:
        fallbacks["task"] = task_of(labels, known)
    settings = given.build(ModelSettings, **fallbacks)
    _check_times(pair, settings)
    return settings


def describe_pair(pair: Pair, sources: Mapping[str, DataSource], settings: ModelSettings) -> None:
    in_events, arrays = field_names(pair.events.head), item_fields(pair.events.head)
    names = [name for name in in_events if name not in arrays] + [own for each in arrays.values() for own in each]
    names += (f"{name}.{own}" for name, source in sources.items() for own in field_names(source.head))
    # A glob may also be meant for the features that the join makes from those.
    made = [*names, OVERALL_FIELD, *settings.streams, *(settings.tables.keys() - sources.keys())]
    names += (*arrays, *(f"{name}.length" for name in arrays), *(f"{name}.count" for name in settings.entities))
    warn_of_idle_globs(names, settings, tuple(name + mark for name in made for mark in ".+=*"))
    describe_fields(pair.events, in_events, settings)
    in_labels = field_names(pair.labels.head)
    if not pair.is_one_table and settings.envelope != "debezium" and (hint := envelope_hint(in_labels)):
        warn(hint)


def _of_table(table: DataSource, known: Given) -> list[str]:
    """Its fields. Those of its label may first come with an update, long after the first rows."""
    if known.get("labels").get("id_field", known.get("id_field")) != known.get("id_field"):
        raise FileError(
            f"{table.path} holds both the events and their labels, so a row has one id. Remove id_field under [labels]."
        )
    names = field_names(table.head)
    return (
        names
        if table.is_delimited or "task" not in known
        else [*names, known.get("target"), *known.get("labels").values()]
    )


def _usual_time_field(pair: Pair, in_events: list[str]) -> str:
    if USUAL_TIME_FIELD in in_events:
        return USUAL_TIME_FIELD
    raise FileError(
        "Give --time-field: the field that says when each event happened, and when each label became known. "
        f"{pair.events.path} has {listing(in_events)}."
    )


def _check_times(pair: Pair, settings: ModelSettings) -> None:
    """Says where each file starts, since a number that is no epoch time passes for one."""
    starts, names = [], [settings.time_field] if pair.is_one_table else [settings.time_field, settings.label_time_field]
    for source, name in zip(pair, names, strict=False):
        values = first_values(source, str(name))
        times = read_times(values).starts
        unread = [value for value, time in zip(values, times, strict=True) if time == NO_TIME and value is not None]
        usable = times[times != NO_TIME]
        if len(unread) >= len(usable):
            found = f"holds {str(unread[0])[:40]!r}, which is not a time" if unread else "is empty"
            raise FileError(
                f"In {source.path}, the time_field {name!r} {found}. Write times as 2026-01-31T14:05:00Z or as "
                "seconds since 1970, give --date-format, or name another field with --time-field."
            )
        warn_of_serials(source, str(name), usable)
        starts.append(np.datetime_as_string(np.datetime64(int(usable[0]), "ms"), "s", "UTC"))
    tell(f"Times: the first event is dated {', and the first label '.join(starts)}.")


def warn_of_serials(source: DataSource, name: str, times: NDArray[np.int64]) -> None:
    """A spreadsheet counts days from 1900. These would be its years 1970 to 2099."""
    if len(times) and SERIAL_DAYS[0] <= times.min() / 1000 and times.max() / 1000 < SERIAL_DAYS[1]:
        warn(
            f"in {source.path}, {name!r} holds numbers such as {times[0] / 1000:g}, which are read as seconds "
            "since 1970. If they are a spreadsheet's serial dates, format that column as dates and save it again."
        )
