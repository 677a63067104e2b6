"""The files of a job's tables and streams, and a look at their first rows: can each be joined to the events?"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from streamwood.ensemble import Ensemble
from streamwood.errors import SettingsError
from streamwood.events.replay_sources import check_source
from streamwood.events.times import NO_TIME, read_times
from streamwood.settings import ModelSettings
from streamwood.source_settings import parent_of, table_of
from streamwood_worker.files.dialect import Dialect, FileError
from streamwood_worker.files.opening import open_rows
from streamwood_worker.files.pair import warn_of_serials
from streamwood_worker.files.source import DataSource
from streamwood_worker.files.survey import field_names, fields_with_items, first_values, item_fields, require_field
from streamwood_worker.terminal import tell, warn


class Key(NamedTuple):
    setting: str  # in words
    field: str
    table: str | None  # that adds the field


def open_sources(
    files: Mapping[str, Path], dialect: Dialect, settings: ModelSettings, saved: Ensemble | None
) -> dict[str, DataSource]:
    sources = {}
    for name in settings.sources:
        section = _section(name, settings)
        if name in files:
            try:
                sources[name] = source = open_rows(files[name], dialect, settings, name, saved)
            except FileError as error:
                place = "" if files[name].exists() else " It is looked for from the folder of the settings file."
                raise FileError(f"{error} That is the file of {section}.{place}") from None
            check_source(settings, name, source.head, str(source.path))
            _tell_of_time(source, name, settings)
        elif saved:
            warn(f"{section} has no file in --config, so only the rows that the model holds are used.")
        else:
            raise SettingsError(f'{section} has no file, so evaluate has no rows for it. Add file = "{name}.csv".')
    return sources


def keys_named(settings: ModelSettings) -> Iterator[Key]:
    """Each is a field of the events, one inside an array of theirs, or one that a table adds."""
    yield from (Key("entity", field, table_of(field, settings.tables)) for field in settings.entities)
    for name, source in settings.sources.items():
        field = source.event_field
        table = parent_of(name, settings.tables) if name in settings.tables else table_of(field, settings.tables)
        yield Key(f"{_section(name, settings)} `on` field", field, table)


def check_key_fields(events: DataSource, sources: Mapping[str, DataSource], settings: ModelSettings) -> None:
    in_events = fields_with_items(events.head)
    for what, field, table in keys_named(settings):
        if table is None:
            _refuse_unread_array(events, in_events, field)
            require_field(events, in_events, what, field)
        elif table in sources and field not in in_events:
            require_field(sources[table], [f"{table}.{own}" for own in field_names(sources[table].head)], what, field)


def _refuse_unread_array(events: DataSource, names: Sequence[str], field: str) -> None:
    outer = field.rpartition(".")[0]
    if events.is_delimited and field not in names and outer in names and outer not in item_fields(events.head):
        raise FileError(
            f"{field!r} would be inside the column {outer!r} of {events.path}, whose cells are not JSON arrays. "
            'Write them as [{"a": 1}], with double quotes, or save the events as JSON Lines or Parquet.'
        )


def _tell_of_time(source: DataSource, name: str, settings: ModelSettings) -> None:
    time = str(settings.source_time_field(name))
    if time in field_names(source.head):
        times = read_times(first_values(source, time)).starts
        warn_of_serials(source, time, times[times != NO_TIME])
    elif not any(getattr(row, "made_at", None) for row in source.head):
        tell(
            f"{source.path} has no {time!r}, so its rows count as known from the start. If they have changed since "
            f"the first event, the scores flatter: give {_section(name, settings)} their history, and its time_field."
        )


def _section(name: str, settings: ModelSettings) -> str:
    return f"[{'tables' if name in settings.tables else 'streams'}.{name}]"
