"""An endless stream of made-up card payments, whose rules change abruptly from time to time."""

import itertools
import math
import random
from collections.abc import Iterator
from typing import Any

from streamwood.settings import Task

TARGETS: dict[Task, str] = {"classification": "review", "regression": "risk"}

COUNTRY_RISK = {"DE": -0.6, "FR": -0.3, "US": 0.0, "IN": 0.3, "BR": 0.9}
CHANNEL_RISK = {"shop": -0.8, "app": 0.0, "web": 0.8}
NOISE = 0.25  # against a signal whose standard deviation is about 1.7


def drifting_records(
    task: Task = "classification", flip_every: int | None = 20_000, seed: int = 1
) -> Iterator[dict[str, Any]]:
    """Labelled payments; the label is under `TARGETS[task]`.

    After every `flip_every` records what was risky becomes safe, and the reverse. The inputs' distribution stays.
    """
    draw = random.Random(seed)
    countries, channels = list(COUNTRY_RISK), list(CHANNEL_RISK)
    for number in itertools.count():
        amount, card_age = round(draw.lognormvariate(4, 1), 2), draw.randrange(1000)
        country, channel, hour = draw.choice(countries), draw.choice(channels), draw.randrange(24)
        risk = math.log(amount + 1) - 4 + COUNTRY_RISK[country] + CHANNEL_RISK[channel]
        risk += (500 - card_age) / 400 + (1.5 if hour < 6 else -0.5)
        flipped = flip_every is not None and number // flip_every % 2 == 1
        risk = (-risk if flipped else risk) + draw.gauss(0, NOISE)
        yield {
            "id": f"tx-{number}",
            "amount": amount,
            "country": country,
            "channel": channel,
            "hour": hour,
            "card": {"age_days": card_age},
            "items": draw.randint(1, 9),  # decides nothing
            TARGETS[task]: risk > 0 if task == "classification" else round(50 + 10 * risk, 1),
        }
