"""The forest that an evaluation starts with: a new one that fits the file, or a saved one."""

from pathlib import Path

import msgspec

from streamwood.ensemble import Ensemble
from streamwood.errors import SettingsError
from streamwood.settings import ModelSettings
from streamwood_worker.config.load import Given
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.files.source import Source
from streamwood_worker.files.survey import settings_for
from streamwood_worker.snapshots.adoption import FREE_TO_CHANGE
from streamwood_worker.terminal import warn


def open_forest_and_source(
    file: Path, dialect: Dialect, given: Given, model: Path | None, delay: int
) -> tuple[Ensemble, ModelSettings, Source]:
    saved = Ensemble.load(model) if model else None
    stored = msgspec.structs.asdict(saved.settings) if saved else {}
    stored = {name: value for name, value in stored.items() if name not in FREE_TO_CHANGE or name not in given}
    if conflicts := [
        f"{name} is {value!r}, not {given.get(name)!r}"
        for name, value in stored.items()
        if name in given and given.get(name) != value
    ]:
        raise SettingsError(
            f"A saved model keeps its settings. In {model}, {'; '.join(conflicts)}. Leave those out, or --model."
        )
    source = Source(file, dialect, stored.get("id_field") or given.get("id_field"))
    if "label_delay" not in given:
        stored.setdefault("label_delay", delay)
    settings = settings_for(source, given, ModelSettings, **stored)

    Ensemble(settings, 0, given.get("shards"))  # refuses the shard counts that a worker would
    if given.get("sharding") == "records" and given.get("shards") > 1:
        warn('this scores one forest that learns every row, as sharding = "trees" does. "records" will score lower.')
    forest = saved or Ensemble(settings)
    forest.threads = given.get("threads")
    return forest, settings, source
