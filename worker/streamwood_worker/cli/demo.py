"""`streamwood demo`: the real roles, in this process, on librdkafka's built-in cluster."""

import json
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from streamwood.errors import SettingsError
from streamwood_worker.cli.options import MODEL_SETTINGS, JsonFlag, file_flags, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.files.dialect import Dialect, FileError

# For the generated stream: slow enough to watch the score fall at a flip, and recover.
SECONDS = 20.0
RATE = 2000.0


@setting_flags(*MODEL_SETTINGS, "name", "explain", "threads")
@file_flags
def demo(
    given: Given,
    dialect: Dialect,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Your data, in place of made-up payments.")
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(metavar="N", help=f"Stop after this long.  [default: {SECONDS:g}, or at the file's end]"),
    ] = None,
    rate: Annotated[
        float | None, typer.Option(metavar="N", help=f"Records a second.  [default: {RATE:g}; no limit for a file]")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Watch the whole pipeline learn and answer. Needs no Kafka."""
    for flag, value in (("--seconds", seconds), ("--rate", rate)):
        if value is not None and not value > 0:
            raise SettingsError(f"{flag} is {value:g}. Give a number above 0.")

    from streamwood.ensemble import Ensemble
    from streamwood_worker.demo import plan
    from streamwood_worker.demo.pipeline import Pipeline
    from streamwood_worker.demo.summary import summary_lines, summary_object
    from streamwood_worker.demo.view import watch
    from streamwood_worker.kafka.builtin import BuiltInCluster
    from streamwood_worker.kernels import load_kernels
    from streamwood_worker.observability.logs import configure_logging
    from streamwood_worker.runtime import Worker

    settings, records = plan.from_file(file, dialect, given) if file else plan.generated(given)
    if not file:
        seconds, rate = seconds or SECONDS, rate or RATE
    Ensemble(settings.model_settings())  # refuses impossible settings before the wait for the kernels
    load_kernels()
    configure_logging(level="error")

    with (
        BuiltInCluster(settings) as cluster,
        Worker(cluster, roles=("train", "predict")) as worker,
        closing(Pipeline(cluster, worker)) as pipeline,
    ):
        pipeline.wait_until_ready()
        started = time.monotonic()
        with suppress(KeyboardInterrupt):  # the first Ctrl-C still gets the summary
            watch(pipeline, pipeline.stream(records, seconds, rate))
        pipeline.finish()
        elapsed = time.monotonic() - started
        if not pipeline.total("records_learned_total"):
            raise FileError(f"None of the {pipeline.sent:,} rows could be learned. `streamwood evaluate` says why.")
        print(json.dumps(summary_object(pipeline, elapsed)) if as_json else "\n".join(summary_lines(pipeline, elapsed)))
