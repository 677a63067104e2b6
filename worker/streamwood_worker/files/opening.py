"""Open a file for a model: with its envelopes taken off, and its fields as the model knows them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from streamwood.ensemble import Ensemble
from streamwood.envelopes.opening import Use, opener_of, rows_opener
from streamwood.settings import COST_SETTINGS, ModelSettings
from streamwood_worker.config.load import Given
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.files.source import DataSource

_OF_ONE_FIELD = ("target", "id_field", "weight_field", "time_field")
_OF_SEVERAL = ("entities", "features", "ignore", "numeric", "categorical")


def named_fields(settings: Mapping[str, Any]) -> frozenset[str]:
    known = Given({"target": None, **settings})
    names = {
        *map(known.get, _OF_ONE_FIELD),
        *known.get("labels").values(),
        *(own for each in _OF_SEVERAL for own in known.get(each)),
        *key_fields(settings),
        *cost_fields(known).values(),
    }
    return frozenset(names - {None})


def cost_fields(known: Given) -> dict[str, str]:
    """By setting."""
    return {name: own for name in COST_SETTINGS if isinstance(own := known.get(name), str)}


def key_fields(settings: Mapping[str, Any], source: str | None = None) -> list[str]:
    """Those that name an entity or a source's row, in the events or in that source. They are read as ids are."""
    known = Given(settings)
    sources = known.get("tables") | known.get("streams")
    wanted = [*known.get("entities"), *(each.event_field for each in sources.values())]
    if source is None:
        return wanted
    added = (name.removeprefix(f"{source}.") for name in wanted if name.startswith(f"{source}."))
    return [sources[source].key, *added]


def open_rows(
    path: Path, dialect: Dialect, settings: ModelSettings, name: str, saved: Ensemble | None = None
) -> DataSource:
    """The file of a side table or a stream."""
    key, *others = key_fields(given := msgspec.structs.asdict(settings), name)
    features = named_fields(given).union(saved.vocabulary.fields if saved else ())
    fields = {own.split(".")[1] for own in features if own.startswith(f"{name}.")}
    expected = frozenset(filter(None, (key, *others, *fields, settings.source_time_field(name))))
    return DataSource(path, replace(dialect, expected_names=expected), key, others, rows_opener(settings, name))


def open_source(
    path: Path, dialect: Dialect, settings: Mapping[str, Any], use: Use = "train", saved: Ensemble | None = None
) -> DataSource:
    """`settings` are as many as are known. The task may not be, since the first rows tell it."""
    known = Given({"target": "(none)", **settings})
    names = named_fields(settings)
    if saved:
        names |= saved.vocabulary.fields
        dialect = replace(dialect, remembered=saved.state.field_notations, record_rules=saved.state.record_rules)
    dialect = replace(dialect, expected_names=names)
    of_envelopes = {name: known.get(name) for name in ("envelope", "target", "id_field", "missing")}
    if use == "labels":
        of_envelopes["id_field"] = known.get("labels").get("id_field", known.get("id_field"))
    opener = opener_of(ModelSettings(task="classification", **of_envelopes), use, {}, dialect.expected_names)
    return DataSource(path, dialect, of_envelopes["id_field"], () if use == "labels" else key_fields(settings), opener)
