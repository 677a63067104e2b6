"""How the memory is shared out, and how a large state is written and read without a second copy."""

import io
import tempfile
import tracemalloc
from contextlib import closing

import pytest

from streamwood.errors import ModelFileError
from streamwood.events import stored_arrays, stored_file
from streamwood.events.freezing import freeze
from streamwood.events.join import Join
from streamwood.events.memory import fair_shares
from streamwood.records.columns import Columns
from tests.model.events.joins import START, Driver, event, settings_with
from tests.model.events.shop import shop

TWO = {"entities": ["who", "where"]}
TABLE = {"tables": {"t": {"key": "who"}}}


def feed(join, start, stop, keys):
    """Each of the `keys` comes again and again, and most pairs are new."""
    for first in range(start, stop, 5000):
        own = range(first, min(first + 5000, stop))
        values = {"id": list(own), "time": [START + n / 1000 for n in own], "who": [n % keys for n in own]}
        list(join.take(Columns(len(own), values | {"where": [n % 97 for n in own]}), lambda: False))
    return join


def all_segments(join):
    return list(iter(join.cut, None))


def test_modest_needs_are_met_and_the_rest_goes_by_weight():
    assert fair_shares(100, {"a": 10, "b": 500, "c": 500}, {"a": 1, "b": 1, "c": 2}) == {"a": 10, "b": 30, "c": 60}


def test_the_entities_get_nearly_all_however_many_pairs_come():
    """The default limit must hold 5 million. This is 1/256 of both."""
    limit = settings_with().entity_memory_mb / 256
    counts = feed(Join(settings_with(**TWO, entity_memory_mb=limit)), 0, 60_000, 5_000_000 // 256 - 97).counts()
    assert (counts.entities, counts.entities_forgotten) == (5_000_000 // 256, 0)
    assert 0.9 * limit < counts.entity_bytes / 2**20 <= limit


def test_a_table_gets_what_the_others_leave_and_gives_it_back_when_they_grow():
    rows = {"t": [{"who": n, "x": n} for n in range(34_000)]}
    driver = Driver(rows=rows, **TWO, **TABLE, entity_memory_mb=2)
    table = driver.take([event("first", 0, who=1)]).counts.sources["t"]
    assert not table.forgotten and table.size_bytes > 0.7 * 2**21
    counts = feed(driver.join, 0, 20_000, 20_000).counts()
    assert 0.4 < counts.sources["t"].size_bytes / 2**21 < 0.5
    assert 0.95 < counts.entity_bytes / 2**21 <= 1


def test_a_forked_child_writes_the_state_as_it_was():
    """The arrays span many pages, which the child wipes as it goes."""
    driver = Driver(rows={"t": [{"who": n, "x": n} for n in range(9000)]}, **TWO, **TABLE)
    driver.take([event("first", 0, who=1)])
    join = feed(driver.join, 0, 70_000, 20_000)
    segments, before = all_segments(join), join.to_bytes()
    with tempfile.TemporaryFile() as file, closing(freeze(join.write, file)) as frozen:
        feed(join, 70_000, 75_000, 30_000)
        again = Join.read(frozen.result(), join.settings, segments)
    assert again.to_bytes() == before
    assert feed(again, 70_000, 75_000, 30_000).to_bytes() == join.to_bytes()


def test_neither_writing_nor_reading_copies_the_arrays(monkeypatch):
    """Large arrays have mappings of their own, which are not traced."""
    for module in (stored_arrays, stored_file):
        monkeypatch.setattr(module, "PIECE", 1 << 16)
    monkeypatch.setattr(stored_arrays, "_STRETCH", 1 << 10)
    join = feed(Join(settings_with(**TWO, max_waiting_events=100)), 0, 100_000, 100_000)
    join.cut_anew()
    segments = all_segments(join)
    with tempfile.TemporaryFile() as file:
        tracemalloc.start()
        try:
            join.write(file)
            Join.read(file, join.settings, segments)
            assert tracemalloc.get_traced_memory()[1] < join.counts().entity_bytes / 5
        finally:
            tracemalloc.stop()


def test_a_damaged_file_is_refused():
    driver = (whole := shop(1, size=60)).driver()
    driver.take(whole.events)
    segments = all_segments(driver.join)
    driver.join.write(file := io.BytesIO())
    data = file.getvalue()
    for place in (*range(20), *range(20, len(data), len(data) // 150), *range(len(data) - 8, len(data))):
        for wrong in (data[:place], data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]):
            with pytest.raises(ModelFileError):
                Join.read(io.BytesIO(wrong), driver.join.settings, segments)
