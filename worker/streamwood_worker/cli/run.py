"""`streamwood run`: a worker, until it is told to stop."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import closing
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from streamwood.errors import SettingsError, StreamwoodError
from streamwood_worker.cli.options import ALL_SETTINGS, setting_flags
from streamwood_worker.config.load import Given
from streamwood_worker.config.settings import WorkerSettings

if TYPE_CHECKING:
    from streamwood_worker.observability.server import StatusServer
    from streamwood_worker.runtime import Worker

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
log = logging.getLogger(__name__)


class RoleName(StrEnum):
    train = "train"
    predict = "predict"
    monitor = "monitor"


@setting_flags(*ALL_SETTINGS)
def run(
    given: Given,
    role: Annotated[
        list[RoleName] | None,
        typer.Option(metavar="train|predict|monitor", help="Repeat for several.  [default: every role]"),
    ] = None,
) -> None:
    """Run a worker: learn from the training topic, answer requests, and export metrics."""
    settings = given.build(WorkerSettings)
    _on_stop_signal(lambda _: os._exit(0))  # nothing is held yet, and a compilation cannot be interrupted

    from streamwood_worker.kafka.cluster import Cluster
    from streamwood_worker.kafka.start import Start, process_start
    from streamwood_worker.observability.logs import configure_logging

    started, roles = process_start(), [each.value for each in role or RoleName]
    configure_logging(settings.log_format, settings.log_level)
    if settings.label_wait and settings.topics.train:
        from streamwood_worker.roles.joiner.challenger import with_own_training_topic

        settings = with_own_training_topic(settings)
    with Cluster(settings) as cluster:
        start = Start(cluster, roles, started)
        from streamwood_worker.runtime import Worker  # only now, since it takes seconds to load

        worker = Worker(cluster, roles, given.values, start)
        with closing(_status_server(worker, settings, "metrics_port" in given)):
            _work(worker)


def _work(worker: "Worker") -> None:
    signals: list[int] = []  # a handler must take no lock, so it cannot set an Event
    try:
        with worker:
            _on_stop_signal(signals.append)
            _favour_latency()
            while not signals and not worker.supervisor.stop.wait(0.05):
                pass
            log.info("Stopping")
            if worker.http and signals == [signal.SIGTERM]:  # no load balancer is waited for at Ctrl-C
                worker.http.give_notice()
    except StreamwoodError:
        raise
    except Exception:
        log.exception("A role has failed, so the worker stops")
        raise typer.Exit(1) from None
    finally:
        if worker.stuck:  # the interpreter would wait for them
            log.error("Leaving without waiting for: %s", ", ".join(worker.stuck), exc_info=worker.supervisor.failure)
            os._exit(1)


def _on_stop_signal(action: Callable[[int], None]) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: action(received))


def _favour_latency() -> None:
    """Keep the roles from holding one another up on the GIL."""
    sys.setswitchinterval(0.0005)  # a request takes the GIL several times, and would wait 5 ms for each
    gc.freeze()  # a full collection would walk everything that numba has loaded


def _status_server(worker: "Worker", settings: WorkerSettings, port_is_given: bool) -> "StatusServer":
    from streamwood_worker.observability.server import StatusServer

    def listen(port: int) -> StatusServer:
        return StatusServer(worker.metrics.registry, settings.metrics_host, port, worker.unhealthy, worker.unready)

    try:
        server = listen(settings.metrics_port)
    except SettingsError:
        if port_is_given:
            raise
        server = listen(0)  # a second worker on one machine
    log.info("Metrics and health at http://%s:%d/metrics, /healthz and /readyz", settings.metrics_host, server.port)
    return server
