import pytest

from streamwood.events.counts import SOURCE_ROWS, Counts, SourceCounts
from streamwood.events.losses import losses
from streamwood.settings import ModelSettings
from streamwood.source_settings import Source

SETTINGS = ModelSettings(
    target="fraud",
    task="classification",
    label_wait="1d",
    time_field="time",
    tables={"shops": Source(key="id", on="shop"), "towns": Source(key="town", on="shops.town")},
    streams={"refunds": Source(key="customer")},
)


def source(rows=None, **others):
    healthy = {"asked": 1000, "matched": 900, "latest": 1.7e9}
    return SourceCounts(dict.fromkeys(SOURCE_ROWS, 0) | {"taken": 500} | (rows or {}), **healthy | others)


def named(**sources):
    counts = Counts.nothing()._replace(sources=dict.fromkeys(SETTINGS.sources, source()) | sources)
    return {loss.code: loss.message for loss in losses(counts, SETTINGS)}


@pytest.mark.parametrize(
    "sources",
    [
        {"refunds": source(matched=1)},
        {"refunds": source({"taken": 3}, matched=0)},
        {"refunds": source({"taken": 0}, asked=10, matched=0, latest=None)},
        {"refunds": source({"no_key": 2, "repeated": 400})},
        {"shops": source({"deleted": 300, "outdated": 20}, events_without_key=5000)},
        {"shops": source({"taken": 0}, matched=0)},  # counted since a restore
    ],
)
def test_a_sparse_new_or_slightly_untidy_source_is_no_fault(sources):
    assert named(**sources) == {}


@pytest.mark.parametrize(
    ("counts", "code", "words"),
    [
        (source({"taken": 0}, matched=0, latest=None), "no_rows", "file or its topic"),
        (source({"taken": 1}, matched=0), "no_match", "its 'id' and the events' 'shop'"),
        (source({"taken": 0}, matched=0, latest=None, ahead=9), "no_match", "dated after"),
        (source(asked=0, matched=0, events_without_key=100), "not_asked", "'shop', which no event has"),
        (source({"taken": 0, "no_key": 7}, matched=0, latest=None), "no_key", "7 of 7 rows"),
        (source({"no_time": 50}), "no_time", "'time'"),
        (source({"unusable": 50}), "unusable", "50 of 550"),
        (source({"repeated": 2}), "repeated", "[streams.shops]"),
        (source(stopped=True), "stopped", "2023-11-14T22:13:20Z"),
        (source(forgotten=4), "forgotten", "entity_memory_mb"),
        (source(fields_left_out=("x",)), "too_wide", "'x'"),
    ],
)
def test_each_fault_is_named_once(counts, code, words):
    ((found, message),) = named(shops=counts).items()
    assert found == f"source_{code} shops"
    assert message.startswith("The table 'shops' ") and words in message


def test_a_table_is_not_blamed_for_the_one_that_holds_its_key():
    unasked = source(asked=0, matched=0, events_without_key=1000)
    assert list(named(shops=source(matched=0), towns=unasked)) == ["source_no_match shops"]
    assert list(named(towns=unasked)) == ["source_not_asked towns"]
