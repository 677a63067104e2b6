"""Plays the user of a running worker: sends it training records and requests, and reads its answers and metrics."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import msgspec

from streamwood.records.flatten import flatten_all
from streamwood.records.wire import MAX_RECORD_BYTES, encode_json
from streamwood.scoring.scorer import Scorer
from streamwood_worker.files.dialect import Record
from streamwood_worker.kafka.cluster import Cluster
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kafka.outbox import Outbox
from streamwood_worker.kafka.tail import TopicTail
from streamwood_worker.runtime import Worker

TICK_SECONDS = 0.02
LONGEST_SEND_SECONDS = 0.2  # without a tick, or a sender that is behind its rate would freeze the view
REQUEST_SECONDS = 0.2  # between sample requests
FINAL_MODEL_SECONDS = 3.0
PATIENCE_SECONDS = 60.0
# The built-in cluster silently drops what is more than 5 MiB behind, so the sender waits for the trainer.
MOST_UNREAD_BYTES = 1 << 20
RECORD_OVERHEAD_BYTES = 20
SAMPLES_KEPT = 5


@dataclass(frozen=True)
class SampleRequest:
    request: Record
    truth: object
    answer: dict[str, Any]


class Pipeline:
    def __init__(self, cluster: Cluster, worker: Worker) -> None:
        self.settings = cluster.settings
        self.sent = self.answered = 0
        self.samples: deque[SampleRequest] = deque(maxlen=SAMPLES_KEPT)
        self._names, self._worker = cluster.names, worker
        self._outbox = Outbox(cluster, patience=PATIENCE_SECONDS)
        self._answers = TopicTail(cluster, cluster.names.predictions, "earliest")
        self._unread_sizes: deque[int] = deque()
        self._unread_bytes = 0
        self._latest: deque[Record] = deque(maxlen=SAMPLES_KEPT)
        self._asked: dict[bytes, tuple[Record, object]] = {}  # by key, until answered
        self._keys, self._next_request = count(), 0.0

    @property
    def scorer(self) -> Scorer:
        return self._worker.metrics.scorer(0) or Scorer(self.settings)

    @property
    def headline(self) -> str:
        """The name of the score to watch."""
        return self.scorer.headline

    @property
    def caption(self) -> str:
        return f"The last {self.scorer.window:,} records, each predicted before it was learned"

    def total(self, metric: str, **labels: str) -> int:
        return int(sum(self._worker.metrics.values(f"streamwood_{metric}", **labels)))

    def wait_until_ready(self) -> None:
        self._wait("start", lambda: not self._worker.unready())

    def stream(self, records: Iterator[Any], seconds: float | None, rate: float | None) -> Iterator[None]:
        """Send until the records or the time run out. Yields now and then, for a view to be drawn."""
        started = time.monotonic()
        while (elapsed := time.monotonic() - started) < (seconds or float("inf")):
            while self._has_room() and (rate is None or self.sent <= rate * elapsed):
                if (record := next(records, None)) is None:
                    return
                self._send(record)
                if time.monotonic() - started > elapsed + LONGEST_SEND_SECONDS:
                    break
            self._tick()
            yield

    def catch_up(self) -> None:
        """Wait until the trainer has read all that was sent."""
        self._wait("catch up", lambda: not self._unread_sizes)

    def ask_the_final_model(self) -> None:
        """A short file is learned before much is published. The last samples should not come from its first rows."""
        since = time.monotonic()

        def published_since() -> bool:
            waited = time.monotonic() - since
            if not self.samples:
                return False
            return min(self.samples[-1].answer["model"]["age_seconds"] + REQUEST_SECONDS, FINAL_MODEL_SECONDS) < waited

        self._wait("publish a model", published_since)
        answered = self.answered
        for _ in range(SAMPLES_KEPT):
            self._ask()
        self._wait("answer", lambda: self.answered >= answered + SAMPLES_KEPT)

    def close(self) -> None:
        self._outbox.close()
        self._answers.close()

    def _wait(self, to: str, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not done():
            if time.monotonic() > deadline:
                raise ClusterError(f"The demo did not {to} within {PATIENCE_SECONDS:.0f} s. Try fewer --trees.")
            self._tick()

    def _tick(self) -> None:
        self._worker.check()
        self._outbox.flush()
        for message in self._answers.read(TICK_SECONDS):
            answer, asked = msgspec.json.decode(message.value() or b""), self._asked.pop(message.key() or b"", None)
            if asked and answer["status"] != "not_ready":
                self.answered += 1
                self.samples.append(SampleRequest(*asked, answer))
        self._follow()

    def _has_room(self) -> bool:
        return self._unread_bytes < MOST_UNREAD_BYTES

    def _follow(self) -> None:
        """Note how far the worker has come, and ask it something now and then."""
        for _ in range(len(self._unread_sizes) - (self.sent - self.total("input_records_total"))):
            self._unread_bytes -= self._unread_sizes.popleft()
        if self._latest and time.monotonic() >= self._next_request:
            self._ask()

    def _send(self, record: Any) -> None:
        value = encode_json(record)
        if len(value) > MAX_RECORD_BYTES:
            raise ClusterError(f"Row {self.sent + 1:,} takes {len(value):,} bytes; the limit is {MAX_RECORD_BYTES:,}.")
        self._outbox.send(self._names.train, value, partition=0)
        self.sent += 1
        self._unread_sizes.append(len(value) + RECORD_OVERHEAD_BYTES)
        self._unread_bytes += self._unread_sizes[-1]
        self._latest.append(record)

    def _ask(self) -> None:
        """Request a prediction for one of the latest records, without its label."""
        self._latest.rotate()
        request, key = dict(flatten_all([self._latest[0]])[0][0]), str(next(self._keys)).encode()
        self._asked[key] = request, request.pop(self.settings.target, None)
        self._outbox.send(self._names.requests, encode_json(request), key)
        self._next_request = time.monotonic() + REQUEST_SECONDS
