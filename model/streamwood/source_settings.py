"""The settings of a side table or a second stream: `[tables.X]` and `[streams.X]`."""

import difflib
import re
from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from streamwood.errors import SettingsError

SOURCE_KINDS = ("tables", "streams")
MOST_SOURCES = 16
TOPIC_NAME = r"^[A-Za-z0-9._-]{1,200}\Z"
_NAME = re.compile(r"[A-Za-z0-9_-]{1,48}")  # it begins its features' names, and ends its topic's
_KEYS = ("key", "on", "time_field", "file", "topic")

FieldName = Annotated[str, Meta(min_length=1)]


class Source(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    key: FieldName  # the source's field
    on: FieldName | None = None  # the event's field, if it has another name
    time_field: FieldName | None = None  # by default the events'
    topic: Annotated[str, Meta(pattern=TOPIC_NAME)] | None = None

    @property
    def event_field(self) -> str:
        return self.on or self.key


def parsed_sources(kind: str, given: Any) -> dict[str, Source]:
    """A source's `file` is no part of a model, and is left out."""
    if not isinstance(given, Mapping):
        raise SettingsError(f"{kind} must name each source: a line [{kind}.NAME], then its key.")
    return {name: _parsed(f"[{kind}.{name}]", own) for name, own in given.items()}


def _parsed(where: str, given: Any) -> Source:
    if isinstance(given, Source):
        return given
    if not isinstance(given, Mapping):
        raise SettingsError(f"{where} must be a table: that line, then the source's key.")
    for name in sorted(given.keys() - set(_KEYS)):
        meant = difflib.get_close_matches(name, _KEYS, n=1)
        remedy = f"Did you mean {meant[0]!r}?" if meant else f"Give {', '.join(_KEYS)}; other settings stand above it."
        raise SettingsError(f"There is no setting {name!r} under {where}. {remedy}")
    if "key" not in given:
        raise SettingsError(f'{where} has no key. Name the field that its rows are found by: key = "customer".')
    try:
        source = msgspec.convert({name: value for name, value in given.items() if name != "file"}, Source)
    except msgspec.ValidationError as error:
        raise SettingsError(f"{where} cannot be used: {str(error).replace('`', '')}.") from None
    return msgspec.structs.replace(source, on=None) if source.on == source.key else source


def check_sources(tables: Mapping[str, Source], streams: Mapping[str, Source], entities: Collection[str]) -> None:
    for name in (*tables, *streams):
        if not _NAME.fullmatch(name):
            raise SettingsError(f"A source is called {name!r}. Use up to 48 letters, digits, underscores and hyphens.")
        if name == "overall" or (name in streams and (name in tables or name in entities)):
            raise SettingsError(f"The source {name!r} would share its features' names with another. Rename it.")
    if len(tables) + len(streams) > MOST_SOURCES:
        raise SettingsError(f"There are {len(tables) + len(streams)} tables and streams. Name up to {MOST_SOURCES}.")
    lookup_order(tables)


def table_of(field: str, tables: Collection[str]) -> str | None:
    """The table that adds this field, if one does."""
    name, dot, _ = field.partition(".")
    return name if dot and name in tables else None


def lookup_order(tables: Mapping[str, Source]) -> list[str]:
    """Each table comes after the one that holds its key."""
    return list(_ordered({name: parent_of(name, tables) for name in sorted(tables)}))


def parent_of(name: str, tables: Mapping[str, Source]) -> str | None:
    """`[tables.card]` may be on `card.id`: that is the event's own field."""
    parent = table_of(tables[name].event_field, tables)
    return None if parent == name else parent


def _ordered(parents: Mapping[str, str | None]) -> tuple[str, ...]:
    try:
        return tuple(TopologicalSorter({name: [own] if own else [] for name, own in parents.items()}).static_order())
    except CycleError as error:
        raise SettingsError(
            f"The tables form a cycle: {' -> '.join(error.args[1])}. Give one of them a field of the event as `on`."
        ) from None
