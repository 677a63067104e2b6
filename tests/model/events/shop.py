"""A small shop with every kind of source and field. Times are in whole seconds, so that many are equal."""

import random
from datetime import UTC, datetime
from typing import NamedTuple

from tests.model.events.joins import START, Driver, event, label

SETTINGS = {
    "task": "regression",
    "label_wait": "10m",
    "entities": ["customer", "items.product", "sellers.country"],
    "tables": {
        "sellers": {"key": "name", "on": "seller"},
        "countries": {"key": "code", "on": "sellers.country"},
        "products": {"key": "product", "on": "items.product"},
    },
    "streams": {"refunds": {"key": "customer"}, "views": {"key": "product", "on": "items.product"}},
}
WORDS = ("red", "green", "urgent", "gift", "large", "small", "please", "today")


class Shop(NamedTuple):
    events: list
    labels: list
    rows: dict

    def driver(self, label_batch=4096, **settings):
        return Driver(self.labels, label_batch=label_batch, rows=self.rows, **SETTINGS | settings)

    def features(self, **settings):
        return self.driver(**settings).take(self.events).features


def iso(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


def shop(seed, size=300):
    draw, events, labels, time = random.Random(seed), [], [], 0
    rows = {"sellers": [], "refunds": [], "views": []}
    rows["countries"] = [{"code": code, "tax": tax} for code, tax in (("DE", 19), ("NA", 15), ("FR", 20))]
    rows["products"] = [{"product": n, "weight": n % 4, "about": " ".join(draw.sample(WORDS, 3))} for n in range(9)]

    def maybe(value):
        return value if draw.random() < 0.9 else None

    for number in range(size):
        time += draw.choice((0, 20, 60, 90))
        now = {"time": START + time}
        items = [
            {
                "product": draw.randrange(10),
                "price": maybe(draw.randrange(1, 30)),
                "size": draw.choice("SL"),
                "n": number % 3,
            }
            for _ in range(draw.randrange(4))
        ]
        note, due = " ".join(draw.sample(WORDS, 4)), iso(START + time + 3600 * draw.randrange(48))
        fields = {"customer": maybe(draw.randrange(6)), "seller": maybe(f"s{draw.randrange(5)}"), "items": maybe(items)}
        events.append(event(number, time, **fields, note=maybe(note), due=maybe(due)))
        labels.append(label(number, time + draw.choice((1, 20, 60, 500)), draw.randrange(3) + 4.0 * ("urgent" in note)))
        if draw.random() < 0.3:
            country = "DE" if not rows["sellers"] else draw.choice(("DE", "NA", "FR", "XX"))
            seller = {"country": country, "stars": maybe(draw.randrange(5)), "opened": iso(START - number)}
            gone = draw.random() < 0.2 and rows["sellers"]
            rows["sellers"].append(now | {"name": f"s{draw.randrange(4)}"} | ({"deleted": True} if gone else seller))
        for _ in range(draw.randrange(3)):
            refund = {"amount": maybe(draw.randrange(1, 99)), "why": draw.choice(("late", "broken"))}
            refund["product"] = draw.randrange(4)
            rows["refunds"].append(now | {"customer": str(draw.randrange(5))} | refund)
            rows["views"].append(now | {"product": draw.randrange(10)})
    return Shop(events, sorted(labels, key=lambda each: each["time"]), rows)
