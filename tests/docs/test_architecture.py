"""The page's account of a record's way, against the way that one takes."""

import re
import sys
from pathlib import Path

import streamwood
import streamwood_worker
from streamwood.records.by_shape import LEAST_RECORDS
from streamwood.records.decoder import Payloads
from tests.docs.pages import DOCS
from tests.model.streams import forest

LIBRARY, WORKER = (Path(package.__file__).parent for package in (streamwood, streamwood_worker))
WAY = (DOCS / "architecture.md").read_text().split("## One record, from bytes to a leaf")[1].split("\n## ")[0]
NAMED = set(re.findall(r"`(\w+/\w+\.py)`", WAY))


def test_every_module_that_it_names_is_there():
    assert [name for name in NAMED if not (LIBRARY / name).exists() and not (WORKER / name).exists()] == []


def test_it_names_every_module_that_reads_the_record():
    values = [b'{"amount": 12.5, "card": {"country": "DE"}, "y": false}'] * LEAST_RECORDS + [b'{"y": true}']
    model, called = forest("classification"), set()
    sys.setprofile(lambda frame, event, argument: called.add(Path(frame.f_code.co_filename)))
    try:
        model.learn(Payloads(values))
    finally:
        sys.setprofile(None)
    reading = {f"records/{path.name}" for path in called if path.parent == LIBRARY / "records"}
    assert "records/by_shape.py" in reading
    assert reading <= NAMED
