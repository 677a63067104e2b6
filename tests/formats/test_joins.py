"""What a join stored, in a model file or in its topics, opens and goes on as it would have."""

import io
import json

import msgpack
import msgspec
import pytest

from streamwood import Forest
from streamwood.ensemble import Ensemble
from streamwood.errors import ModelFileError
from streamwood.events.join import JOIN_KEY, Join
from streamwood.events.journal import Journaled
from streamwood.events.pages import Page
from streamwood.records.decoder import to_columns
from streamwood.storage.envelope import FORMAT, seal, unseal
from streamwood_worker.roles.joiner.decisions import read_notes
from streamwood_worker.roles.joiner.examples import examples
from streamwood_worker.snapshots.generations import FORMAT_HEADER
from streamwood_worker.snapshots.join import JoinNotes, is_notes
from streamwood_worker.snapshots.join_copy import check_of
from streamwood_worker.snapshots.journal import CALLS, SEGMENTS, Head, parts_of
from tests.formats import write
from tests.formats.fixtures import FORMATS, assert_same, expected, restored, stored
from tests.formats.streams import requests

formats_with_joins = pytest.mark.parametrize("version", FORMATS[1:])


@formats_with_joins
def test_a_model_file_with_a_join(version, tmp_path):
    (tmp_path / "model").write_bytes(stored(version, "joined.model"))
    with pytest.warns(UserWarning):  # some of its labels are late
        found, wanted = write.joined_answers(Forest.load(tmp_path / "model")), expected(version, "joined.model")
    assert_same(found["before"], wanted["before"])
    if version > 2:
        assert_same(found, wanted)
    # Format 2's release let an event know of records with its own time, so it went on to learn other features.
    for name in ("events", "settled"):
        assert wanted["counts"][name].items() <= found["counts"][name].items()
    assert all(found["counts"][name] == wanted["counts"][name] for name in ("waiting", "entities"))


@pytest.mark.parametrize("version", FORMATS[2:])
def test_a_model_file_with_sources(version, tmp_path):
    (tmp_path / "model").write_bytes(stored(version, "found.model"))
    assert_same(write.found_answers(Forest.load(tmp_path / "model")), expected(version, "found.model"))


@formats_with_joins
def test_a_joiners_topics(version):
    topics, model = (
        msgpack.unpackb(stored(version, "join-topics.msgpack")),
        Ensemble.from_bytes(stored(version, "joined.model")),
    )
    segments = [value for key, value, _ in topics.get("journal", ()) if value and parts_of(key)[1] == SEGMENTS]
    snapshot = restored(topics["join"], 0, lambda data: Join.read(io.BytesIO(data), model.settings, segments))
    assert JoinNotes.of(snapshot.manifest).waiting == snapshot.state.counts().waiting == 101
    (probes,) = to_columns(requests("classification"))
    assert model.answers(snapshot.state.peek(probes)) == model.answers(Join.of(model).peek(probes))

    pages = [Page.from_bytes(value) for key, value, _ in topics["waiting"] if not is_notes(key)]
    notes = [read_notes(value) for key, value, _ in topics["waiting"] if is_notes(key)]
    assert bool(notes) == (version > 2)
    logged = [json.loads(each) for page in pages for each in examples(page, {"y": [1] * len(page.payloads)})]
    assert [each["id"] for each in logged] == [each["id"] for each in write.first_events_and_labels()[0]]
    assert logged[-1]["shop.count_2h"] > 1


@pytest.mark.parametrize("version", FORMATS[2:])
def test_a_journal_leads_to_the_state_that_its_owner_had(version):
    model, calls = Ensemble.from_bytes(stored(version, "joined.model")), io.BytesIO()
    join = Journaled(model.settings, model.state.record_rules)
    join.cut_anew()
    for key, value, headers in msgpack.unpackb(stored(version, "join-topics.msgpack"))["journal"]:
        if value and parts_of(key)[1] == CALLS and FORMAT_HEADER in dict(headers):
            join.replay(calls)
            assert check_of(join) == msgspec.msgpack.decode(value, type=Head).check
            calls = io.BytesIO()
        elif value and parts_of(key)[1] == CALLS:
            calls.write(value)
    (probes,) = to_columns(requests("classification"))
    assert join.next_number == write.JOINED_EVENTS
    assert model.answers(join.peek(probes)) == model.answers(Join.of(model).peek(probes))


def test_the_current_formats_join_is_up_to_date():
    """Its arrays are stored as they lie in memory, so a change to their layout needs a new format."""
    forest = Forest(**write.JOINED)
    forest.replay(*write.first_events_and_labels())
    fixture = Ensemble.from_bytes(stored(FORMAT, "joined.model"))
    assert_same(*(repr(Join.of(each).counts()) for each in (forest._ensemble, fixture)))
    assert Join.from_bytes(data := fixture.state.extra[JOIN_KEY], fixture.settings).to_bytes() == data


@pytest.mark.parametrize(
    "part", ["state", "counts", "waiting_entries", "waiting_keys", "waiting_span", "feed", "store"]
)
def test_a_join_whose_parts_do_not_fit_is_refused(part):
    model = Ensemble.from_bytes(stored(FORMAT, "joined.model"))
    _, body = unseal("join", model.state.extra[JOIN_KEY])
    with pytest.raises(ModelFileError, match="damaged"):
        Join.from_bytes(seal("join", body | {part: []}), model.settings)
