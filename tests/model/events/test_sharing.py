"""A join's shards: whose an event is, and moving the waiting records between several shards and one."""

import numpy as np
import pytest

from streamwood.events.join import Join
from streamwood.events.pages import Page
from streamwood.events.resharding import Kept, merged_pages, own_pages
from streamwood.events.sharing import Share
from streamwood.events.waiting import WaitingRecords
from streamwood.records.decoder import to_columns
from streamwood.records.keys import read_keys
from streamwood.results import Predictions
from tests.model.events.joins import event, settings_with

SHARES = [Share(shard, 3) for shard in range(3)]


def shard_after(events, share):
    """Its join, and its pages as Kafka gives them back. A record is its id. Each shard has a feature of its own."""
    join, pages = Join(settings_with()), []
    for start in range(0, len(events), 100):
        (columns,) = to_columns(events[start : start + 100])
        for taken in join.take(columns, lambda: False):
            ids = list(taken.columns.values["id"])
            numbers = np.where(share.owns(read_keys(ids, ())), taken.numbers, -1)
            added = {f"of_{share.shard}": np.array(ids, float)}
            predictions = Predictions(("a",), np.array(ids, float)[:, None], np.ones(len(ids), bool))
            page = Page.of_joined(numbers, [b"%d" % each for each in ids], added, predictions)
            pages += [Page.from_bytes(data) for _, data in page.records("classification")]
    return join, pages


def test_each_id_has_one_shard_whatever_its_spelling_and_they_are_shared_evenly():
    owned = np.array([share.owns(read_keys(list(range(30_000)), ())) for share in SHARES])
    assert (owned.sum(axis=0) == 1).all()
    assert owned.mean(axis=1) == pytest.approx(1 / 3, abs=0.01)
    assert (SHARES[1].owns(read_keys([str(each) for each in range(30_000)], ())) == owned[1]).all()
    assert [share.owns(read_keys([None], ()))[0] for share in SHARES] == [True, False, False]


def test_a_page_gives_only_the_events_that_it_holds():
    _, pages = shard_after([event(number, 0) for number in range(300)], SHARES[1])
    wanted = np.arange(300)[::-1]
    found = {
        int(wanted[place]): int(payload)
        for places, page in WaitingRecords(pages).gather(wanted)
        for place, payload in zip(places, page.payloads, strict=True)
    }
    assert found == {number: number for number in SHARES[1].owns(read_keys(list(range(300)), ())).nonzero()[0]}


def test_shards_that_met_the_events_in_other_orders_are_merged_and_split_with_no_record_lost():
    events = [event(number, 0) for number in range(700)]
    orders = events, events[::-1], events[350:] + events[:350] + [event(700, 0)]
    shards = [shard_after(order, share) for order, share in zip(orders, SHARES, strict=True)]
    whole = shards[1][0].open_events()
    merged = list(merged_pages(whole, [Kept(join.open_events(), pages) for join, pages in shards], "classification"))

    assert [int(each) for page in merged for each in page.payloads] == list(range(700))[::-1]
    assert np.concatenate([page.events for page in merged]).tolist() == list(range(700))
    for page in merged:
        ids = list(map(int, page.payloads))
        assert np.nansum(page.numbers, axis=1).tolist() == page.predictions.values[:, 0].tolist() == ids
    for share in (Share(0, 2), Share(1, 2)):
        ids = [int(each) for page in own_pages(whole, merged, share) for each in page.payloads]
        assert sorted(ids) == share.owns(read_keys(list(range(700)), ())).nonzero()[0].tolist()
