"""`streamwood demo`: the real roles, in this process, on librdkafka's built-in cluster."""

import json
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import takewhile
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
    events: Annotated[
        bool, typer.Option("--events", help="Made-up payments with late chargebacks, a table and a second stream.")
    ] = False,
    seconds: Annotated[
        float | None,
        typer.Option(metavar="N", help=f"Stop after this long.  [default: {SECONDS:g}, or at the file's end]"),
    ] = None,
    rate: Annotated[
        float | None, typer.Option(metavar="N", help=f"Records a second.  [default: {RATE:g}; no limit for a file]")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Watch the whole pipeline learn and predict. Needs no Kafka."""
    for flag, value in (("--seconds", seconds), ("--rate", rate)):
        if value is not None and not value > 0:
            raise SettingsError(f"{flag} is {value:g}. Give a number above 0.")
    if events and file:
        raise SettingsError("--events makes up its own stream. For your files, run `streamwood evaluate --labels`.")

    from streamwood.ensemble import Ensemble
    from streamwood_worker.demo import plan
    from streamwood_worker.demo.joined import JoinedPipeline
    from streamwood_worker.demo.pipeline import Pipeline
    from streamwood_worker.demo.summary import summary_lines, summary_object
    from streamwood_worker.demo.view import watch
    from streamwood_worker.kafka.builtin import BuiltInCluster
    from streamwood_worker.kernels import load_kernels
    from streamwood_worker.observability.logs import configure_logging
    from streamwood_worker.runtime import Worker

    made_up = plan.with_late_labels if events else plan.generated
    settings, records = plan.from_file(file, dialect, given) if file else made_up(given)
    if not file:
        seconds, rate = seconds or SECONDS, rate or RATE
    Ensemble(settings.model_settings())  # refuses impossible settings before the wait for the kernels
    load_kernels(settings.task, joins=events)
    configure_logging(level="error")

    with (
        BuiltInCluster(settings) as cluster,
        Worker(cluster, roles=("train", "predict")) as worker,
        closing((JoinedPipeline if events else Pipeline)(cluster, worker)) as pipeline,
    ):
        pipeline.wait_until_ready()
        started = time.monotonic()
        with _first_ctrl_c() as interrupted:
            watch(pipeline, takewhile(lambda _: not interrupted.is_set(), pipeline.stream(records, seconds, rate)))
        pipeline.catch_up()
        elapsed = time.monotonic() - started
        if not events and not pipeline.total("records_learned_total"):
            raise FileError(f"None of the {pipeline.sent:,} rows could be learned. `streamwood evaluate` says why.")
        pipeline.ask_the_final_model()
        print(json.dumps(summary_object(pipeline, elapsed)) if as_json else "\n".join(summary_lines(pipeline, elapsed)))


@contextmanager
def _first_ctrl_c() -> Iterator[threading.Event]:
    """One Ctrl-C ends the stream between two records, and still gets the summary. A second ends the program."""
    interrupted = threading.Event()

    def interrupt(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, usual)

    usual = signal.signal(signal.SIGINT, interrupt)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, usual)
