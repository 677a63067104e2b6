"""A look at a file's first rows before learning: is the target there, which task is it, what kind is each field?"""

import difflib
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from streamwood.errors import RecordError
from streamwood.records.decoder import Decoder, to_columns
from streamwood.records.rules import newest_rules
from streamwood.records.selection import Selection, treatment
from streamwood.records.values import Unusable, plain_number, scalar
from streamwood.settings import ModelSettings, Task
from streamwood_worker.config.load import Given, Settings
from streamwood_worker.files.dialect import FileError, Record
from streamwood_worker.files.source import Source
from streamwood_worker.terminal import listing, tell, warn

MOST_NUMBERED_CLASSES = 20


def settings_for(source: Source, given: Given, kind: type[Settings], **fallbacks: Any) -> Settings:
    """The settings for learning from `source`, with the task inferred unless it was given. Says what it found."""
    names = field_names(source.head)
    if "target" not in given and "target" not in fallbacks:
        tell(f"{source.path} has the fields {listing(names)}.")
    known = Given({**fallbacks, **given.values})
    for setting in ("target", "weight_field"):
        if known.get(setting) is not None:
            require_field(source, names, setting, known.get(setting))
    if "task" not in known:
        fallbacks["task"] = task_of(source, known)
    settings = given.build(kind, **fallbacks)
    warn_of_idle_globs(names, settings)
    describe_fields(source.head, names, settings)
    return settings


def task_of(source: Source, known: Given) -> Task:
    target = known.get("target")
    task, reason = infer_task(target, first_values(source, target), known.get("missing"))
    tell(f"Task: {task}, as {reason}. --task overrides this.")
    return task


def first_values(source: Source, name: str) -> list[Any]:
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


def infer_task(target: str, values: Sequence[object], missing: Sequence[str]) -> tuple[Task, str]:
    """The task, and the reason for it."""
    labels = [label for value in values if not isinstance(label := scalar(value, missing), Unusable)]
    if not labels:
        raise FileError(
            f"{target!r} is empty in the first {len(values):,} rows, so they do not tell the task. Give --task."
        )
    numbers = [
        number for label in labels if not isinstance(label, bool) and (number := plain_number(label)) is not None
    ]
    if len(numbers) <= len(labels) / 2:
        return "classification", f"{target!r} holds names, not numbers"
    distinct = set(numbers)
    few = len(distinct) <= max(2, min(MOST_NUMBERED_CLASSES, len(numbers) / 3))
    if few and all(number.is_integer() for number in distinct):
        return "classification", f"{target!r} holds only {len(distinct)} different whole numbers"
    return "regression", f"{target!r} holds {len(distinct):,} different numbers in {len(values):,} rows"


def require_field(source: Source, names: Sequence[str], setting: str, name: str) -> None:
    if name not in names:
        raise FileError(
            f"The {setting} {name!r} is not a field of {source.path}. The nearest are {_nearest(name, names)}. "
            "If those are not names, give --no-header or --delimiter."
        )


def warn_of_idle_globs(names: Sequence[str], settings: ModelSettings) -> None:
    """A misspelt --ignore would leave in the very field that gives the label away."""
    for setting in ("features", "ignore", "numeric", "categorical"):
        for glob in getattr(settings, setting):
            only = Selection.of(settings)._replace(features=(glob,), ignore=(), entities=(), derived=())
            if glob not in names and not any(treatment(name, only) for name in names):
                warn(f"{glob!r} in {setting} matches no field. The nearest are {_nearest(glob, names)}.")


def _nearest(name: str, names: Sequence[str]) -> str:
    ranked = sorted(names, key=lambda each: -difflib.SequenceMatcher(None, each.lower(), name.lower()).ratio())
    return ", ".join(repr(each[:40]) for each in ranked[:5])


def describe_fields(records: Sequence[Record], names: Sequence[str], settings: ModelSettings) -> None:
    kinds: dict[str, set[str]] = {}
    for batch in Decoder(settings, newest_rules()).batches(records, labelled=False):
        for feature in compress(batch.features, np.count_nonzero(~np.isnan(batch.matrix), axis=0)):
            kind = "categorical" if feature.categorical else "numeric" if feature.name == feature.field else "date"
            kinds.setdefault(feature.field, set()).add(kind)
    groups: dict[str, list[str]] = {
        kind: [] for kind in ("numeric", "categorical", "date", "mixed", "entities", "not used")
    }
    for name in names:
        if name not in (settings.target, settings.time_field):
            found = kinds.get(name, {"entities" if name in settings.entities else "not used"})
            groups["mixed" if len(found) > 1 else min(found)].append(name)
    tell(f"Fields in the first {len(records):,} rows:")
    for kind, members in groups.items():
        if members:
            tell(f"  {kind} ({len(members)}): {listing(members)}")
    if groups["mixed"]:
        tell("  A mixed field holds both numbers and text. --numeric, --categorical or --missing can settle it.")
    if not kinds and settings.label_wait is None:
        warn("there is no field to learn from. Check --features, --ignore and --delimiter.")
