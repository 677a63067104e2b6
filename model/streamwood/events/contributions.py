"""What each table, stream, entity, array and text has added to a forest."""

from collections.abc import Mapping
from typing import Literal, NotRequired, TypedDict

from streamwood.ensemble import Ensemble
from streamwood.events.counts import Counts
from streamwood.events.join import Join
from streamwood.records.report import FieldReport
from streamwood.records.selection import OVERALL_FIELD
from streamwood.settings import ModelSettings

Kind = Literal["table", "stream", "entity", "field"]  # the last is an array or a text of the events'


class Contribution(TypedDict):
    kind: Kind
    features: list[str]  # those that the trees use, the most important first
    importance: float  # their share of the forest's
    rows: NotRequired[dict[str, int]]  # of a table or a stream, by what became of them
    lookups: NotRequired[int]
    matched_share: NotRequired[float | None]  # of the look-ups; None if there was none


def contributions(
    join: Join, importances: dict[str, float], counts: Counts, unread: Mapping[str, int]
) -> dict[str, Contribution]:
    """The most important first. Whatever the settings name is listed, even if it has added nothing.

    `unread` counts the rows that lie too far past the last event for the join to have asked for them.
    """
    settings = join.settings
    origins = (*settings.sources, *settings.entities, *map(join.origin_of, (*join.feature_names, *importances)))
    found = {name: Contribution(kind=kind_of(name, settings), features=[], importance=0.0) for name in origins if name}
    for feature, share in importances.items():
        if share > 0 and (origin := join.origin_of(feature)):
            found[origin]["features"].append(feature)
            found[origin]["importance"] += share
    for name, own in counts.sources.items():
        found[name]["rows"] = own.rows | {"ahead": own.ahead, "unread": unread.get(name, 0)}
        found[name]["lookups"] = own.asked
        found[name]["matched_share"] = own.matched / own.asked if own.asked else None
    return dict(sorted(found.items(), key=lambda each: -each[1]["importance"]))


def field_reports(forest: Ensemble, join: Join | None) -> list[FieldReport]:
    """The forest takes an array, or a text that never repeats, for a loss. It is none if the join reads that field."""
    return [
        report._replace(note=None) if join and is_read_by(join, report.name) and report.kind != "mixed" else report
        for report in forest.fields()
    ]


def is_read_by(join: Join, field: str) -> bool:
    return join.origin_of(f"{field}.") == field and kind_of(field, join.settings) == "field"


def kind_of(origin: str, settings: ModelSettings) -> Kind:
    if origin in settings.sources:
        return "table" if origin in settings.tables else "stream"
    is_entity = origin in (*settings.entities, OVERALL_FIELD) or set(origin.split("+")) <= set(settings.entities)
    return "entity" if is_entity else "field"
