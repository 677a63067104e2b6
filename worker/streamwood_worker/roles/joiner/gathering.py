"""Events that were served over HTTP are taken together. Nobody waits for them, and fifty cost little more than one."""

import math
import time
from collections.abc import Iterable

from confluent_kafka import Message

from streamwood_worker.kafka.feed import Feed
from streamwood_worker.roles.intake import RECEIPT_HEADER, all_headers_of

GATHER_SECONDS = 0.05  # between two batches of them
LOOK_SECONDS = 0.005  # so long a request that is still to be predicted may wait meanwhile
MOST_GATHERED = 128


class Linger:
    def __init__(self) -> None:
        self._due = -math.inf

    def read(self, feed: Feed, most: int, seconds: float) -> list[Message]:
        """As `Feed.read_now`. After a pause, the first is taken at once."""
        if time.monotonic() < self._due:
            fetched = feed.peek(MOST_GATHERED)
            if len(fetched) < MOST_GATHERED and _are_served(fetched):
                time.sleep(min(seconds, LOOK_SECONDS))
                return []
        if requests := feed.read_now(most, seconds):
            self._due = time.monotonic() + GATHER_SECONDS if _are_served(requests) else -math.inf
        return requests


def _are_served(requests: Iterable[Message]) -> bool:
    return all(any(name == RECEIPT_HEADER for name, _ in all_headers_of(each) or ()) for each in requests)
