"""`streamwood predict`: a saved model's answers to a file's rows."""

import sys
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from streamwood_worker.cli.options import DataFile, file_flags, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.terminal import listing, warn

_PROBABILITIES_AT_ONCE = 1 << 16  # each answer names every class


@file_flags
@setting_flags("explain")
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from evaluate, fit or export.")],
    file: DataFile,
    given: Given,
    dialect: Dialect,
) -> None:
    """Answer each row of a file with a saved model, as JSON lines."""
    from streamwood.ensemble import Ensemble
    from streamwood_worker.files.source import Source
    from streamwood_worker.files.survey import field_names
    from streamwood_worker.kernels import load_kernels

    forest = Ensemble.load(model)
    source = Source(file, dialect, forest.settings.id_field)
    load_kernels()
    present = set(field_names(source.head))
    if absent := [name for name, share in forest.importances().items() if share > 0 and name not in present]:
        warn(f"{file} lacks fields that the model uses, so they count as missing: {listing(absent)}.")
    encode_lines = msgspec.json.Encoder().encode_lines
    size = _PROBABILITIES_AT_ONCE // max(len(forest.classes), 1)
    for records in source.batches(progress=not sys.stdout.isatty()):
        for start in range(0, len(records), size):
            answers = forest.answers(records[start : start + size], explain=given.get("explain"))
            sys.stdout.write(encode_lines(answers).decode())
    sys.stdout.flush()
