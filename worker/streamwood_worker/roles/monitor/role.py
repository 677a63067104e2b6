"""The monitor's loop: stand by until elected, then sample both topics within a small share of one core."""

import logging
import time
from contextlib import closing

from streamwood.envelopes.opening import opener_of
from streamwood_worker.kafka.receiving import in_batches
from streamwood_worker.roles.dry_run import without_dry_runs
from streamwood_worker.roles.intake import Intake
from streamwood_worker.roles.monitor.election import Election
from streamwood_worker.roles.monitor.sampler import Sampler
from streamwood_worker.roles.monitor.watch import Watch
from streamwood_worker.roles.role import Context
from streamwood_worker.roles.served import Served

CPU_SHARE = 0.05  # it shares a process, and so the GIL, with roles that matter more
SHORTEST_REST_SECONDS = 0.2
LONGEST_REST_SECONDS = 10.0
POLL_SECONDS = 0.1
BATCH_PAGES, BACKLOG_PAGES = 4, 64
log = logging.getLogger(__name__)


class Monitor:
    def __init__(self, context: Context) -> None:
        self._context = context

    def run(self) -> None:
        with closing(Election(self._context.cluster)) as election:
            while not self._context.supervisor.stop.is_set():
                election.poll(POLL_SECONDS)
                if served := self._on_duty(election):
                    log.info("This worker is now the monitor")
                    self._term(election, served)

    def unready(self) -> list[str]:
        return []  # nothing waits for it

    def _on_duty(self, election: Election) -> Served | None:
        """The forest to watch, if there is one and the watch is ours."""
        return self._context.served.current if election.elected and not self._context.supervisor.stop.is_set() else None

    def _term(self, election: Election, first: Served) -> None:
        """Watch until another worker is elected, or another version is served."""
        cluster, settings = self._context.cluster, first.forest.settings
        # With a join the forest is asked about events with their features, and only the waiting log has those.
        asked = (
            (cluster.names.waiting, BATCH_PAGES, BACKLOG_PAGES) if settings.label_wait else (cluster.names.requests,)
        )
        with (
            closing(self._context.metrics.monitor(settings)) as metrics,
            closing(Sampler(cluster, cluster.names.train)) as training,
            closing(Sampler(cluster, *asked)) as requests,
        ):
            watch, intake = Watch(metrics, first), Intake(self._context.registry)  # which waits for no schema
            labelled, unlabelled = (
                opener_of(self._context.settings, "train", {}),
                opener_of(self._context.settings, "requests"),
            )
            while (served := self._on_duty(election)) and served.model_version == first.model_version:
                start = time.thread_time()
                watch.serve(served)
                messages, jumped = training.read()
                metrics.passed(jumped)
                for batch in in_batches(messages):
                    received = intake.take(batch, labelled)
                    places = [(message.partition() or 0, message.offset() or 0) for message in received.messages]
                    watch.training(received.payloads(), places)
                    metrics.passed(len(batch) - len(places))
                for batch in in_batches(requests.read()[0]):
                    if settings.label_wait:
                        watch.pages([message.value() for message in batch])
                    else:
                        watch.requests(intake.take(without_dry_runs(batch), unlabelled).payloads())
                self._rest(election, worked=time.thread_time() - start)

    def _rest(self, election: Election, worked: float) -> None:
        seconds = min(max(worked * (1 / CPU_SHARE - 1), SHORTEST_REST_SECONDS), LONGEST_REST_SECONDS)
        end = time.monotonic() + seconds
        while time.monotonic() < end and self._on_duty(election):
            election.poll(POLL_SECONDS)
