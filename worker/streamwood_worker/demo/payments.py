"""An endless stream of made-up card payments, and of the chargebacks that follow the fraudulent ones days later.

No payment gives itself away: fraud shows only against a customer's habit, or in a terminal's recent chargebacks.
"""

import heapq
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

SETTINGS: dict[str, Any] = {
    "target": "fraud",
    "task": "classification",
    "label_wait": "3d",
    "default_label": "false",
    "time_field": "time",
    "entities": ("customer", "terminal"),
}

DAY = 86_400  # seconds
START = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
PAYMENTS_A_DAY = 1_000
CUSTOMERS, TERMINALS, TERMINALS_OF_A_CUSTOMER = 400, 200, 5
SKIMMED_A_DAY, SKIMMED_DAYS, SKIMMED_FRAUD_SHARE = 0.4, 12, 0.9
STOLEN_A_DAY, STOLEN_DAYS, THIEF_SHARE, THIEF_SPENDS = 2.5, 5, 0.5, 5.0  # the last in times the owner's habit
CHARGEBACK_DAYS = (0.5, 2.8)  # within label_wait


@dataclass
class Terminal:
    name: str
    skimmed_until: float = 0.0


@dataclass
class Customer:
    name: str
    usual_amount: float
    terminals: list[Terminal]
    stolen_until: float = 0.0


@dataclass(frozen=True)
class Happening:
    topic: str  # requests, labels, or the name of a source
    record: dict[str, Any]
    fraud: bool


def payments_and_chargebacks(seed: int = 1) -> Iterator[Happening]:
    """In the order of their times."""
    draw = random.Random(seed)
    terminals = [Terminal(f"t{number}") for number in range(TERMINALS)]
    customers = [
        Customer(f"c{number}", draw.lognormvariate(3.5, 0.9), draw.sample(terminals, TERMINALS_OF_A_CUSTOMER))
        for number in range(CUSTOMERS)
    ]
    chargebacks: list[tuple[float, str]] = []  # a heap of those to come: when, and for which payment
    now = START
    for number in itertools.count():
        now += draw.expovariate(PAYMENTS_A_DAY / DAY)
        while chargebacks and chargebacks[0][0] <= now:
            when, payment = heapq.heappop(chargebacks)
            yield Happening("labels", {"id": payment, "time": iso(when), "fraud": True}, True)
        if draw.random() < SKIMMED_A_DAY / PAYMENTS_A_DAY:
            draw.choice(terminals).skimmed_until = now + SKIMMED_DAYS * DAY
        if draw.random() < STOLEN_A_DAY / PAYMENTS_A_DAY:
            draw.choice(customers).stolen_until = now + STOLEN_DAYS * DAY

        customer = draw.choice(customers)
        by_thief = now < customer.stolen_until and draw.random() < THIEF_SHARE
        terminal = draw.choice(terminals if by_thief else customer.terminals)
        amount = customer.usual_amount * draw.lognormvariate(0, 0.3) * (THIEF_SPENDS if by_thief else 1)
        fraud = by_thief or (now < terminal.skimmed_until and draw.random() < SKIMMED_FRAUD_SHARE)
        payment = f"tx-{number}"
        if fraud:
            heapq.heappush(chargebacks, (now + draw.uniform(*CHARGEBACK_DAYS) * DAY, payment))
        fields = {"customer": customer.name, "terminal": terminal.name, "amount": round(amount, 2)}
        yield Happening("requests", {"id": payment, **fields, "time": iso(now)}, fraud)


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
