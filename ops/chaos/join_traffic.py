"""The load of a joined run: payments on Kafka and over HTTP, their later labels, and a table that changes."""

import random
from collections import deque
from collections.abc import Iterator
from http.client import HTTPException

from ops.chaos.fleet import Fleet
from ops.rig.callers import post
from ops.rig.deployment import Deployment
from ops.rig.events import Record
from ops.rig.process import wait_for
from ops.rig.traffic import TICK_SECONDS, Sender
from streamwood_worker.demo import payments

TABLE = "terminals"
JOIN_SETTINGS = payments.SETTINGS | {"requests_from": "earliest", "tables": {TABLE: {"key": "terminal"}}}
EVENTS_A_TICK = 10
EVENTS_A_ROW = 10
LEAD_EVENTS = round(60 / TICK_SECONDS) * EVENTS_A_TICK


class EventTraffic(Sender):
    """Labels and rows are stored `lead` events before their time.

    A joiner waits only so long for a topic that it cannot reach. With a lead, it has read what an event needs before
    any fault can hide it, so the features must be those of a replay. With none, they come as on a live stream.
    """

    def __init__(self, model: Deployment) -> None:
        super().__init__()
        self.lead = LEAD_EVENTS
        self.well_led = 0  # the events that were sent with at least half of that
        self.events: list[Record] = []
        self.labels: list[Record] = []
        self.rows: list[Record] = []
        self._model, self._stream, self._ahead = model, _with_rows(), deque[Record]()

    def tick(self) -> None:
        self.send(EVENTS_A_TICK)

    def send(self, events: int) -> None:
        due: dict[str, list[Record]] = {"labels": [], TABLE: []}
        while len(self._ahead) < self.lead + events:
            topic, record = next(self._stream)
            due.get(topic, self._ahead).append(record)
        sent = [self._ahead.popleft() for _ in range(events)]
        self._model.send("labels", due["labels"], partition=0)
        for row in due[TABLE]:
            self._model.send(TABLE, [row], key=row["terminal"], partition=0)
        self._model.send("requests", sent, partition=0)
        self.labels += due["labels"]
        self.rows += due[TABLE]
        self.events += sent
        if len(self._ahead) >= LEAD_EVENTS // 2:
            self.well_led = len(self.events)

    def end_with_a_label(self) -> None:
        """One that is later than every event. It shows a worker what the end of a file shows a replay."""
        self.labels.append(next(record for topic, record in self._stream if topic == "labels"))
        self._model.send("labels", self.labels[-1:], partition=0)


def _with_rows() -> Iterator[tuple[str, Record]]:
    draw = random.Random(1)
    for number, happening in enumerate(payments.payments_and_chargebacks()):
        if number % EVENTS_A_ROW == 0:
            row = {"terminal": f"t{draw.randrange(payments.TERMINALS)}", "time": happening.record["time"]}
            yield TABLE, row | {"fee": round(draw.uniform(1, 3), 2), "plan": draw.choice(("basic", "plus"))}
        yield happening.topic, happening.record


class HttpTraffic(Sender):
    """One caller, who tries the workers in turn until one predicts.

    Its payments have no time, so each takes the watermark's, and none is out of order however late it is logged.
    """

    def __init__(self, fleet: Fleet) -> None:
        super().__init__(tick_seconds=0.2)
        self.predicted: list[str] = []
        self.calls = 0
        self._fleet = fleet
        stream = payments.payments_and_chargebacks()
        self._payments = (each.record for each in stream if each.topic == "requests" and not each.fraud)

    def tick(self) -> None:
        payment = next(self._payments) | {"id": f"http-{len(self.predicted)}"}
        del payment["time"]
        wait_for(lambda: self._ask(payment), f"a prediction over HTTP for {payment['id']}")
        self.predicted.append(payment["id"])

    def _ask(self, payment: Record) -> bool:
        members, self.calls = list(self._fleet.members), self.calls + 1
        try:
            status, answer = post(members[self.calls % len(members)].http_port, payment, seconds=7)
        except (OSError, HTTPException):
            return False
        if status != 503 and answer["status"] != "ok":
            raise AssertionError(f"{payment['id']} got {status} over HTTP: {answer}")
        return status == 200
