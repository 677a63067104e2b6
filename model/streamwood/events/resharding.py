"""Between a join's shards and one whole join. Any shard has the whole state, but only its own events' records."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from streamwood.events.arrays import Numbers, Records
from streamwood.events.pages import PAGE_EVENTS, Page, end_to_end
from streamwood.events.sharing import Share
from streamwood.events.waiting import WaitingRecords
from streamwood.results import joined_predictions
from streamwood.settings import Task


class Kept(NamedTuple):
    """By one shard."""

    events: Records  # its `Join.open_events`
    pages: Iterable[Page]


def merged_pages(events: Records, shards: Sequence[Kept], task: Task) -> Iterator[Page]:
    """The records of these open events, under their numbers. Each shard may have met them in another order."""
    records = [WaitingRecords(shard.pages) for shard in shards]
    numbers = [_numbers_in(shard.events, events) for shard in shards]
    for start in range(0, len(events), PAGE_EVENTS):
        rows = slice(start, start + PAGE_EVENTS)
        found = [part for own, its in zip(records, numbers, strict=True) for part in own.gather(its[rows])]
        if not found:
            continue
        places, pages = np.fromiter(chain.from_iterable(own for own, _ in found), np.intp), [page for _, page in found]
        order = places.argsort()
        predictions = joined_predictions([page.predictions for page in pages], (), task).of_rows(order)
        if page := Page.of_joined(events["number"][rows][places[order]], *end_to_end(pages, order), predictions):
            yield page


def own_pages(events: Records, pages: Iterable[Page], share: Share) -> Iterator[Page]:
    """With only those of the open events that are this shard's."""
    numbers = events["number"][share.owns(events["key"])]
    for page in pages:
        _, rows = page.find(numbers[numbers.searchsorted(page.first) : numbers.searchsorted(page.end)])
        if rows:
            yield page.of_rows(rows)


def _numbers_in(known: Records, events: Records) -> Numbers:
    """-1 for one that is not known. An id that came again after its wait may be open twice: those go in order."""
    numbers = np.full(len(events), -1)
    ours, its = events["key"].argsort(kind="stable"), known["key"].argsort(kind="stable")
    keys, its_keys = events["key"][ours], known["key"][its]
    # Counted from the last, since the shard that is further on has let go of the first.
    places = its_keys.searchsorted(keys, "right") - (keys.searchsorted(keys, "right") - np.arange(len(keys)))
    held = places >= its_keys.searchsorted(keys)
    numbers[ours[held]] = known["number"][its[places[held]]]
    return numbers
