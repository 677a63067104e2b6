"""The waiting events' records are found by number, whether their pages are in memory or in files."""

import random

import numpy as np
import pytest

from streamwood.errors import CacheError
from streamwood.events import cache, spool, waiting
from streamwood.events.pages import Page
from streamwood.events.waiting import WaitingRecords
from streamwood.results import Predictions


def page_of(numbers):
    unready = Predictions.unready((), len(numbers), "classification")
    return Page.of_joined(np.array(numbers), [b"%d" % number for number in numbers], {}, unready)


@pytest.mark.parametrize("held_bytes", [0, 20_000, 10**9])
def test_it_holds_what_a_list_of_pages_would(held_bytes, monkeypatch, tmp_path):
    monkeypatch.setenv("STREAMWOOD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(spool, "HELD_BYTES", held_bytes)
    monkeypatch.setattr(waiting, "FILE_BYTES", 3_000)
    draw, records, pages = random.Random(1), WaitingRecords(), {}
    for offset in range(300):
        pages[offset] = sorted(draw.sample(range(records.end, records.end + 9), draw.randint(1, 6)))
        records.add(page_of(pages[offset]), offset)
        if draw.random() < 0.1:
            records.drop_before(before := records.end - draw.choice((0, 50, 200, 400)))
            pages = {offset: own for offset, own in pages.items() if own[-1] >= before}
        wanted, found = np.array([records.end - draw.randrange(-5, 300) for _ in range(12)]), {}
        for places, page in records.gather(wanted):
            found |= zip(places, map(int, page.payloads), strict=True)
        held = {number for own in pages.values() for number in own}
        assert found == {place: number for place, number in enumerate(wanted.tolist()) if number in held}
        assert records.first_offset == min(pages, default=None)
    assert [page.events.tolist() for page in records] == list(pages.values())
    assert (tmp_path / "cache").exists() == (held_bytes < 10**9)


def test_a_folder_that_cannot_be_written_is_named(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STREAMWOOD_CACHE_DIR", str(tmp_path / "file"))
    monkeypatch.setattr(spool, "HELD_BYTES", 0)
    with pytest.raises(CacheError, match=f"{tmp_path}.*cache_dir"):
        WaitingRecords([page_of([1])])


def test_the_default_folder_is_the_users_cache_unless_that_is_read_only(monkeypatch, tmp_path):
    monkeypatch.delenv("STREAMWOOD_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own"))
    assert cache.folder() == tmp_path / "own" / "streamwood" / "waiting"
    monkeypatch.setattr(cache, "gettempdir", lambda: str(tmp_path))
    monkeypatch.setattr(cache.os, "access", lambda path, mode: mode != cache.os.W_OK)
    assert cache.folder() == tmp_path
