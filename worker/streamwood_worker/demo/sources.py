"""The made-up payments with a side table and a second stream, and two more kinds of fraud that only those show.

A web shop lives too briefly to have a history, but the table says what it sells. A thief who has guessed a password
spends as the owner does, but leaves failed logins in the stream.
"""

import heapq
import itertools
import random
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from streamwood.source_settings import Source
from streamwood_worker.demo import payments
from streamwood_worker.demo.payments import CHARGEBACK_DAYS, DAY, START, Happening, iso

TABLE, STREAM = "shops", "logins"
SETTINGS: dict[str, Any] = payments.SETTINGS | {
    "tables": {TABLE: Source(key="terminal")},
    "streams": {STREAM: Source(key="customer")},
}

HOUR = 3_600  # seconds
GOODS, RISKY_GOODS = ("groceries", "clothes", "fuel", "travel", "books"), "gift cards"
# Each is the chance that it follows one of the other payments.
WEB_SHOP, LOGIN, TAKEOVER = 0.04, 0.15, 0.005
RISKY_SHOPS, RISKY_FRAUD_SHARE, MISTYPED = 0.12, 0.85, 0.1


def payments_with_sources(seed: int = 1) -> Iterator[Happening]:
    """In the order of their times."""
    plans = _Plans(seed)
    for number in range(payments.TERMINALS):
        plans.open_shop(START - DAY, f"t{number}", plans.draw.choice(GOODS))
    for happening in payments.payments_and_chargebacks(seed):
        now = datetime.fromisoformat(happening.record["time"]).timestamp()
        yield from plans.until(now)
        yield happening
        if happening.topic == "requests" and not happening.fraud:
            plans.follow(now, happening.record)


class _Plans:
    """What is still to happen."""

    def __init__(self, seed: int) -> None:
        self.draw = random.Random(f"sources {seed}")
        self._heap: list[tuple[float, int, Happening]] = []
        self._numbers = itertools.count()

    def until(self, now: float) -> Iterator[Happening]:
        while self._heap and self._heap[0][0] <= now:
            yield heapq.heappop(self._heap)[2]

    def follow(self, now: float, payment: dict[str, Any]) -> None:
        """The new payments are modelled on an honest one, so that nothing in them gives them away."""
        draw = self.draw
        if draw.random() < WEB_SHOP:
            shop, risky = f"web{next(self._numbers)}", draw.random() < RISKY_SHOPS
            self.open_shop(now, shop, RISKY_GOODS if risky else draw.choice(GOODS))
            for _ in range(draw.randint(1, 5)):
                fraud = risky and draw.random() < RISKY_FRAUD_SHARE
                self._pay(now + draw.uniform(2, 48) * HOUR, payment | {"terminal": shop}, fraud)
        if draw.random() < LOGIN:
            self._log_in(now + draw.uniform(0, DAY), payment["customer"], failures=draw.random() < MISTYPED)
        if draw.random() < TAKEOVER:
            self._log_in(when := now + draw.uniform(0, DAY), payment["customer"], failures=draw.randint(3, 6))
            for _ in range(draw.randint(2, 4)):
                self._pay(when + draw.uniform(1, 6) * HOUR, payment, fraud=True)

    def open_shop(self, when: float, terminal: str, goods: str) -> None:
        self._add(when, TABLE, {"terminal": terminal, "sells": goods})

    def _log_in(self, when: float, customer: str, failures: int) -> None:
        for attempt, result in enumerate(["failed"] * failures + ["ok"]):
            self._add(when + 20 * attempt, STREAM, {"customer": customer, "result": result})

    def _pay(self, when: float, like: dict[str, Any], fraud: bool) -> None:
        name, amount = f"tx-{next(self._numbers)}w", round(like["amount"] * self.draw.lognormvariate(0, 0.2), 2)
        self._add(when, "requests", like | {"id": name, "amount": amount}, fraud)
        if fraud:
            self._add(when + self.draw.uniform(*CHARGEBACK_DAYS) * DAY, "labels", {"id": name, "fraud": True}, True)

    def _add(self, when: float, topic: str, fields: dict[str, Any], fraud: bool = False) -> None:
        heapq.heappush(self._heap, (when, next(self._numbers), Happening(topic, fields | {"time": iso(when)}, fraud)))
