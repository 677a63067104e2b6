"""The forest that an evaluation starts with: a new one that fits the file, or a saved one."""

from pathlib import Path
from typing import Any

import msgspec

from streamwood.ensemble import Ensemble
from streamwood.ensemble.answers import set_decision
from streamwood.errors import SettingsError
from streamwood.settings import ModelSettings, with_whole_decision
from streamwood_worker.config.load import Given
from streamwood_worker.files.dialect import Dialect
from streamwood_worker.files.opening import open_source
from streamwood_worker.files.pair import Pair, are_one_table, describe_pair, settings_for_pair
from streamwood_worker.files.side_files import check_key_fields, open_sources
from streamwood_worker.files.source import DataSource
from streamwood_worker.files.survey import settings_for
from streamwood_worker.snapshots.adoption import FREE_TO_CHANGE
from streamwood_worker.terminal import warn


def open_forest_and_source(
    file: Path, dialect: Dialect, given: Given, model: Path | None, delay: int
) -> tuple[Ensemble, ModelSettings, DataSource]:
    saved, stored = _saved(model, given)
    if wait := stored.get("label_wait") or given.get("label_wait"):
        where = "" if "label_wait" in given else f" in {model}"
        raise SettingsError(
            f"label_wait is {wait!r}{where}, so {file} is taken for events whose labels come later. Name their file "
            "with --labels. If each row holds its own label, use a model and settings without label_wait."
        )
    source = open_source(file, dialect, {**given.values, **stored}, "train", saved)
    if "label_delay" not in given:
        stored.setdefault("label_delay", delay)
    settings = settings_for(source, given, ModelSettings, **stored)
    forest = _forest(saved, settings, given, source)
    if saved and delay and "label_delay" not in given:
        forest.follow_delay(delay)
    return forest, settings, source


def open_forest_and_pair(
    events: Path, labels: Path, dialect: Dialect, given: Given, model: Path | None
) -> tuple[Ensemble, ModelSettings, Pair, dict[str, DataSource]]:
    saved, stored = _saved(model, given)
    if saved and saved.settings.label_wait is None:
        raise SettingsError(
            f"{model} was made without label_wait, so it joins no labels. Leave out --model or --labels."
        )
    if saved and saved.settings.time_field is None:
        raise SettingsError(
            f"{model} has no time_field: it takes its times from Kafka's timestamps, which files lack. "
            "Leave out --model to start a new one."
        )
    if not saved and "label_wait" not in given:
        raise SettingsError(
            "--labels needs label_wait: how long an event waits for its label. Give it, as in --label-wait 7d."
        )
    known = {**given.values, **stored}
    one_table = are_one_table(events, labels)
    first = open_source(events, dialect, known, "table" if one_table else "events", saved)
    pair = Pair(first, first if one_table else open_source(labels, dialect, known, "labels", saved))
    settings = settings_for_pair(pair, given, **stored)
    sources = open_sources(given.source_files, dialect, settings, saved)
    check_key_fields(pair.events, sources, settings)
    describe_pair(pair, sources, settings)
    return _forest(saved, settings, given, *pair), settings, pair, sources


def _saved(model: Path | None, given: Given) -> tuple[Ensemble | None, dict[str, Any]]:
    """The model, if one is named, and those of its settings that bind."""
    saved = Ensemble.load(model) if model else None
    stored = msgspec.structs.asdict(saved.settings) if saved else {}
    free = FREE_TO_CHANGE & with_whole_decision(given.values)
    stored = {name: value for name, value in stored.items() if name not in free}
    if conflicts := [
        f"{name} is {_plain(value)!r}, not {_plain(given.get(name))!r}"
        for name, value in stored.items()
        if name in given and given.get(name) != value
    ]:
        raise SettingsError(
            f"A saved model keeps its settings. In {model}, {'; '.join(conflicts)}. Leave those out, or --model."
        )
    return saved, stored


def _plain(setting: Any) -> Any:
    return msgspec.to_builtins(setting) if isinstance(setting, dict) else setting


def _forest(saved: Ensemble | None, settings: ModelSettings, given: Given, *sources: DataSource) -> Ensemble:
    Ensemble(settings, 0, given.get("shards"))  # refuses the shard counts that a worker would
    if given.get("sharding") == "records" and given.get("shards") > 1:
        warn('this scores one forest that learns every row, as sharding = "trees" does. "records" will score lower.')
    if saved and settings.decided_by:
        set_decision(saved.state, msgspec.structs.asdict(settings))
    forest = saved or Ensemble(settings)
    for source in sources:
        source.tell_model(forest)
    forest.threads = given.get("threads")
    return forest
