"""A look at a file's first rows before learning: is the target there, which task is it, what kind is each field?"""

from collections.abc import Mapping, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from streamwood.envelopes.opening import envelope_hint
from streamwood.errors import RecordError
from streamwood.events.finding.items import arrays_in, items_of
from streamwood.records.columns import Columns
from streamwood.records.decoder import Decoder, to_columns
from streamwood.records.looks import foreseen_classes, misread_fields
from streamwood.records.notation import PLAIN, Notation
from streamwood.records.notations import Notations
from streamwood.records.selection import Selection, treatment
from streamwood.records.values import Unusable, plain_number, scalar
from streamwood.records.values_3 import is_placeholder, may_be_no_label
from streamwood.settings import ModelSettings, Task
from streamwood_worker.config.load import Given, Settings
from streamwood_worker.files.dialect import FileError, Record
from streamwood_worker.files.opening import cost_fields
from streamwood_worker.files.source import DataSource
from streamwood_worker.terminal import listing, nearest_names, tell, warn

MOST_NUMBERED_CLASSES = 20
_ITEMS_SEEN = 8  # of each array
EPOCH_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def settings_for(source: DataSource, given: Given, kind: type[Settings], **fallbacks: Any) -> Settings:
    """The settings for learning from `source`, with the task inferred unless it was given. Says what it found."""
    names = field_names(source.head)
    if "target" not in given and "target" not in fallbacks:
        tell(f"{source.path} has the fields {listing(names)}.")
    known = Given({**fallbacks, **given.values})
    for setting in ("target", "weight_field", *cost_fields(known)):
        if known.get(setting) is not None:
            require_field(source, names, setting, known.get(setting))
    if "task" not in known:
        fallbacks["task"] = task_of(source, known)
    settings = given.build(kind, **fallbacks)
    source.notations |= foreseen_classes(next(to_columns(source.head)), settings, source.record_rules)
    if settings.target in source.partition_fields:
        warn(
            f"{source.path} is partitioned by the target, so its rows come sorted by label. A stream forest then "
            "scores too well, and forgets the earlier labels. Use fit, or write the rows in the order of their times."
        )
    warn_of_idle_globs(names, settings)
    describe_fields(source, names, settings)
    return settings


def task_of(source: DataSource, known: Given) -> Task:
    target = known.get("target")
    task, reason = infer_task(
        target, first_values(source, target), known.get("missing"), source.notations.get(target, PLAIN)
    )
    tell(f"Task: {task}, as {reason}. --task overrides this.")
    return task


def first_values(source: DataSource, name: str) -> list[Any]:
    return [value for part in to_columns(source.head) for value in part.values.get(name, [None] * part.size)]


def field_names(records: Sequence[Record]) -> list[str]:
    """Dotted, in the order of the file."""
    try:
        parts = list(to_columns(records))
        if all(len(part.rejected) == part.size for part in parts):
            raise parts[0].rejected[0]
    except RecordError as error:  # or from the names of a table's columns, which all of its rows share
        raise FileError(f"No row can be used. The first: {error}") from None
    return list(dict.fromkeys(name for part in parts for name in part.values))


def item_fields(records: Sequence[Record]) -> dict[str, list[str]]:
    """For each field that holds arrays, the fields of their items, such as `items.product`."""
    found: dict[str, list[str]] = {}
    for columns in to_columns(records):
        for field, values in columns.values.items():
            for name, arrays in arrays_in(Columns(columns.size, {field: values}), [], bool, learning=True).items():
                first_items = items_of(name, [array and array[:_ITEMS_SEEN] for array in arrays], ())
                found[name] = list(dict.fromkeys((*found.get(name, ()), *first_items.columns.values)))
    return found


def fields_with_items(records: Sequence[Record]) -> list[str]:
    return list(dict.fromkeys(chain(field_names(records), *item_fields(records).values())))


def infer_task(
    target: str, values: Sequence[object], missing: Sequence[str], notation: Notation = PLAIN
) -> tuple[Task, str]:
    """The task, and the reason for it."""
    found = (scalar(value, missing) for value in values if not may_be_no_label(value))
    labels = [label for label in found if not isinstance(label, Unusable)]
    if not labels:
        raise FileError(
            f"{target!r} is empty in the first {len(values):,} rows, so they do not tell the task. Give --task."
        )
    for label in labels:
        notation = notation.after(label, times=False)
    read = [notation.read(label, times=False) for label in labels if not isinstance(label, bool)]
    numbers = [number for label in read if (number := plain_number(label)) is not None]
    if len(numbers) <= sum(not is_placeholder(label) for label in labels) / 2:
        _refuse_amounts(target, labels)
        return "classification", f"{target!r} holds names, not numbers"
    distinct = set(numbers)
    few = len(distinct) <= max(2, min(MOST_NUMBERED_CLASSES, len(numbers) / 3))
    if few and all(number.is_integer() for number in distinct):
        return "classification", f"{target!r} holds only {len(distinct)} different whole numbers"
    return "regression", f"{target!r} holds {len(distinct):,} different numbers in {len(values):,} rows"


def _refuse_amounts(target: str, labels: Sequence[object]) -> None:
    """Text with digits that hardly repeats is some amount, and would give a class for each."""
    amounts = {label for label in labels if isinstance(label, str) and any(map(str.isdigit, label))}
    if len(amounts) > max(MOST_NUMBERED_CLASSES, len(labels) / 3):
        raise FileError(
            f"{target!r} holds {len(amounts):,} different values such as {min(amounts)[:40]!r}, which cannot be read "
            "as numbers in one unit. Write them as plain numbers, or name the decimal mark with --decimal. "
            "If each is a class, give --task classification."
        )


def require_field(source: DataSource, names: Sequence[str], setting: str, name: str) -> None:
    if name not in names:
        usual = "If those are not names, give --no-header or --delimiter." if source.is_delimited else "Name one."
        raise FileError(
            f"The {setting} {name!r} is not a field of {source.path}. The nearest are {nearest_names(name, names)}. "
            f"{envelope_hint(names) or usual}"
        )


def warn_of_idle_globs(names: Sequence[str], settings: ModelSettings, made: tuple[str, ...] = ()) -> None:
    """A misspelt --ignore would leave in the very field that gives the label away.

    `made` is how the names begin of the features that a join may make.
    """
    for setting in ("features", "ignore", "numeric", "categorical"):
        for glob in getattr(settings, setting):
            only = Selection.of(settings)._replace(features=(glob,), ignore=(), entities=(), derived=(), sources=())
            if glob not in names and not glob.startswith(made) and not any(treatment(name, only) for name in names):
                warn(f"{glob!r} in {setting} matches no field. The nearest are {nearest_names(glob, names)}.")


def warn_of_misreads(source: DataSource, settings: ModelSettings, notations: Mapping[str, Notation]) -> None:
    columns = next(to_columns(source.head))
    if settings.envelope != "debezium" and (hint := envelope_hint(columns.values)):
        warn(hint)
    for message in misread_fields(columns, settings, notations, dates=False):  # the reader has named those
        warn(message)


def describe_fields(source: DataSource, names: Sequence[str], settings: ModelSettings) -> None:
    records, notations = source.head, Notations(dict(source.notations))
    decoder = Decoder(settings, source.record_rules, notations)
    for _ in decoder.batches(records, labelled=False, noting=True):
        pass  # so that the first rows are described as the later ones will be read
    kinds: dict[str, set[str]] = {}
    for batch in decoder.batches(records, labelled=False):
        for feature in compress(batch.features, np.count_nonzero(~np.isnan(batch.matrix), axis=0)):
            kind = "categorical" if feature.categorical else "numeric" if feature.name == feature.field else "date"
            kinds.setdefault(feature.field, set()).add(kind)
    if settings.label_wait is not None:
        keys = [*settings.entities, *settings.features, *(each.event_field for each in settings.sources.values())]
        for name in item_fields(records):
            if treatment(name, Selection.of(settings)) or any(f"{key}.".startswith(f"{name}.") for key in keys):
                kinds[name] = {"arrays"}
    groups: dict[str, list[str]] = {
        kind: [] for kind in ("numeric", "categorical", "date", "mixed", "arrays", "entities", "not used")
    }
    for name in names:
        if name not in (settings.target, settings.time_field):
            found = kinds.get(name, {"entities" if name in settings.entities else "not used"})
            if (own := notations.by_field.get(name, PLAIN)).epoch and found == {"date", "numeric"}:
                found = (
                    {"numeric"} if own.epoch == "none" or own.number == "as_sent" else {"date"} if own.number else found
                )
            groups["mixed" if len(found) > 1 else min(found)].append(name)
    tell(f"Fields in the first {len(records):,} rows:")
    for kind, members in groups.items():
        if members:
            tell(f"  {kind} ({len(members)}): {listing(members)}")
    if groups["mixed"]:
        tell("  A mixed field holds both numbers and text. --numeric, --categorical or --missing can settle it.")
    for name, notation in notations.by_field.items():
        if notation.epoch not in (None, "none"):
            read_as = "numbers, and also as times" if notation.number else "times"
            tell(
                f"  {name!r} is read as {read_as}, in {EPOCH_UNITS[notation.epoch]} since 1970. --numeric undoes this."
            )
        if notation.unit:
            tell(f"  {name!r} is read as numbers, without the unit {notation.unit!r}. --categorical undoes this.")
    warn_of_misreads(source, settings, notations.by_field)
    if not kinds and settings.label_wait is None:
        warn("there is no field to learn from. Check --features, --ignore and --delimiter.")
