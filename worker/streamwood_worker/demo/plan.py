"""What a demo learns from, and with which settings."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import msgspec

from streamwood.errors import SettingsError
from streamwood_worker.config.load import Given
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.demo import payments, sources
from streamwood_worker.demo.stream import TARGETS, drifting_records
from streamwood_worker.files.dialect import Dialect, Record
from streamwood_worker.files.opening import open_source
from streamwood_worker.files.survey import settings_for
from streamwood_worker.terminal import tell, warn

FLIP_EVERY = 12_000
JOIN_SNAPSHOT_SECONDS = 0.5  # settled events reach the trainer with the join's snapshots
MOST_MEMORY_MB = 8.0  # a published model must fit in the 5 MiB that the built-in cluster keeps of a partition


def with_late_labels(given: Given) -> tuple[WorkerSettings, Iterator[payments.Happening]]:
    if fixed := [name for name in ("target", "task", "time_field", "tables", "streams") if name in given]:
        raise SettingsError(f"--events has a stream of its own, which decides {fixed[0]}. Leave out one or the other.")
    settings = given.build(WorkerSettings, name="demo", **sources.SETTINGS)
    tell(
        f"Answering made-up payments, with a table of {sources.TABLE} and a stream of {sources.STREAM}. A fraud's "
        f"chargeback comes days later, and each payment is learned after {settings.label_wait}."
    )
    return _fitted(settings, given), sources.payments_with_sources(settings.seed)


def generated(given: Given) -> tuple[WorkerSettings, Iterator[Record]]:
    _refuse_join(given)
    task = given.values.get("task", "classification")
    if given.values.get("target", TARGETS[task]) != TARGETS[task]:
        raise SettingsError(f"target is {given.get('target')!r}, but there is no FILE. Name one, or leave target out.")
    settings = given.build(WorkerSettings, name="demo", task=task, target=TARGETS[task])
    tell(f"Learning {settings.target!r} from made-up payments, whose rule flips every {FLIP_EVERY:,} records.")
    return _fitted(settings, given), drifting_records(task, FLIP_EVERY, settings.seed)


def from_file(file: Path, dialect: Dialect, given: Given) -> tuple[WorkerSettings, Iterator[Record]]:
    _refuse_join(given)
    source = open_source(file, dialect, given.values)
    settings = settings_for(source, given, WorkerSettings, name="demo")
    return _fitted(settings, given), chain.from_iterable(source.batches(progress=False))


def _refuse_join(given: Given) -> None:
    if given.get("label_wait"):
        raise SettingsError(
            "label_wait is set, but these rows hold their own labels. Leave it out, or give --events for a made-up "
            "stream. For your own two files, run `streamwood evaluate EVENTS --labels LABELS`."
        )


def _fitted(settings: WorkerSettings, given: Given) -> WorkerSettings:
    """The model is the user's. How the worker runs is the demo's, whatever a settings file says."""
    if "model_memory_mb" in given and settings.model_memory_mb > MOST_MEMORY_MB:
        warn(f"the built-in cluster is small, so the demo keeps the model within {MOST_MEMORY_MB:g} MiB.")
    model = msgspec.structs.asdict(settings.model_settings())
    model["model_memory_mb"] = min(settings.model_memory_mb, MOST_MEMORY_MB)
    return WorkerSettings(
        **model,
        name=settings.name,
        explain=settings.explain,
        threads=settings.threads,
        requests_from="earliest",
        publish_seconds=0.5,
        snapshot_seconds=JOIN_SNAPSHOT_SECONDS if settings.label_wait else settings.snapshot_seconds,
    )
