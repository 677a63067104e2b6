"""`streamwood predict`: a saved model's answers to a file's rows."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from streamwood.settings import DECISION_SETTINGS
from streamwood_worker.cli.options import DataFile, file_flags, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.terminal import listing, warn

if TYPE_CHECKING:
    from streamwood.ensemble import Ensemble
    from streamwood.events.join import Join

_PROBABILITIES_AT_ONCE = 1 << 16  # each answer names every class


@file_flags
@setting_flags("explain", *DECISION_SETTINGS, "positive_class", "envelope", "cache_dir")
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from evaluate, fit or export.")],
    file: DataFile,
    given: Given,
    dialect: Dialect,
) -> None:
    """Predict each row of a file with a saved model, as JSON lines."""
    from streamwood.ensemble import Ensemble
    from streamwood.ensemble.answers import set_decision
    from streamwood.events.join import JOIN_KEY, Join
    from streamwood.records.review_budget import ReviewBudget
    from streamwood.records.threshold import threshold_warning
    from streamwood.replaying import with_features
    from streamwood_worker.files.opening import open_source
    from streamwood_worker.files.survey import fields_with_items
    from streamwood_worker.kernels import load_kernels

    forest = Ensemble.load(model)
    if forest.settings.decided_by or any(name in given for name in DECISION_SETTINGS):
        set_decision(forest.state, given.values)
    settings = forest.settings
    if doubt := threshold_warning(forest.settings, forest.classes):
        warn(doubt)
    source = open_source(file, dialect, {**msgspec.structs.asdict(settings), **given.values}, "requests", forest)
    source.tell_model(forest)
    load_kernels(settings.task, joins=settings.label_wait is not None)
    join = None if settings.label_wait is None else Join.of(forest)
    if (settings.entities or settings.sources) and JOIN_KEY not in forest.state.extra:
        warn(f"{model} holds no history of its entities or sources, so each key counts as new.")

    present = fields_with_items(source.head)
    if absent := [name for name in _fields_used(forest, join) if name not in present]:
        warn(f"{file} lacks fields that the model uses, so they count as missing: {listing(absent)}.")
    encode_lines = msgspec.json.Encoder().encode_lines
    size = _PROBABILITIES_AT_ONCE // max(len(forest.classes), 1)
    doubts, budget = Counter[str](), join.budget if join else ReviewBudget()
    for records in source.batches(progress=not sys.stdout.isatty()):
        for start in range(0, len(records), size):
            for part in with_features(join, records[start : start + size]):
                answers = forest.answers(part, given.get("explain"), budget)
                doubts.update(each["message"] for answer in answers for each in answer.get("warnings", ()))
                sys.stdout.write(encode_lines(answers).decode())
    sys.stdout.flush()
    for message, count in doubts.items():
        if message != doubt:
            warn(f"{count:,} answer(s) carry this warning: {message}")


def _fields_used(forest: "Ensemble", join: "Join | None") -> list[str]:
    """Those that a row has to bring: the join works out the others."""
    from streamwood.events.contributions import kind_of
    from streamwood_worker.files.side_files import keys_named

    settings = forest.settings
    used = [key.field for key in keys_named(settings) if key.table is None] + [settings.time_field]
    for name in (name for name, share in forest.importances().items() if share > 0):
        if origin := join and join.origin_of(name):
            used.append(origin if kind_of(origin, settings) == "field" else None)
        elif name.rpartition(".")[0] != settings.time_field:
            used.append(name)
    return list(dict.fromkeys(filter(None, used)))
