"""What `change`, `produce`, `topics` and a starting worker decide about tables and streams."""

import pytest

from streamwood.errors import SettingsError
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.plan import acls, keeps_old_timestamps, source_plan, source_topic_warning
from streamwood_worker.operations.change import wanted_setup
from streamwood_worker.operations.sending import Outgoing, in_time_order, table_rows
from streamwood_worker.snapshots.adoption import adopt, as_overruled, is_within, same_join, stored_settings
from streamwood_worker.snapshots.manifest import Setup

SHOPS, TILLS = {"shops": {"key": "shop"}}, {"tills": {"key": "till", "topic": "their.tills"}}
GIVEN = {"name": "m", "target": "y", "task": "regression", "label_wait": "1d", "time_field": "time"}
GIVEN |= {"entities": ["customer", "card"], "tables": SHOPS, "streams": {"refunds": {"key": "customer"}}}


def settings_with(**given):
    return WorkerSettings.parse(GIVEN | given)


STORED = Setup(shards=1, sharding="trees", settings=settings_with().model_settings())


def changed(setup, flags=(), **given):
    settings = settings_with(**given)
    return wanted_setup(setup, {name: getattr(settings, name) for name in GIVEN}, flags)


@pytest.mark.parametrize("flag", [["till"], ["till", "card", "customer"]])
def test_change_appends_an_entity(flag):
    assert changed(STORED, ["entities"], entities=flag).settings.entities == ("customer", "card", "till")


def test_change_adds_sources_one_after_another_and_an_old_file_takes_none_away():
    once = changed(STORED, tables=SHOPS | TILLS)
    twice = changed(once, tables=SHOPS | {"towns": {"key": "town"}})
    assert list(twice.settings.tables) == ["shops", "tills", "towns"] and changed(twice) == twice
    assert as_overruled(settings_with(), twice).source_topic("tills") == "their.tills"
    assert is_within(STORED.settings, twice.settings) and not is_within(twice.settings, once.settings)
    assert not same_join(STORED.settings, once.settings)


@pytest.mark.parametrize(
    ("flags", "given", "name"),
    [
        (["entities"], {"entities": ["customer"]}, "card"),
        ([], {"entities": ["customer", "till"]}, "card"),
        ([], {"tables": TILLS}, "shops"),
        ([], {"tables": {"shops": {"key": "shop", "on": "seller"}}}, "shops"),
    ],
)
def test_change_neither_removes_nor_rekeys(flags, given, name):
    with pytest.raises(SettingsError, match=rf"--ignore '{name}\.\*'"):
        changed(STORED, flags, **given)


def test_a_sources_topic_is_the_workers_own_and_its_key_is_not():
    def adopted(**shops):
        return adopt(settings_with(tables={"shops": shops}), GIVEN, stored_settings(STORED), "the file")

    assert adopted(key="shop", topic="theirs").source_topic("shops") == "theirs"
    assert changed(STORED, tables={"shops": {"key": "shop", "topic": "theirs"}}) == STORED
    with pytest.raises(SettingsError, match="tables: stored"):
        adopted(key="seller")


@pytest.mark.parametrize("tables", [{"labels": {"key": "shop"}}, {"shops": {"key": "shop", "topic": "m.requests"}}])
def test_a_source_cannot_be_read_from_a_topic_of_the_models_own(tables):
    with pytest.raises(SettingsError, match="Give it another topic"):
        settings_with(tables=tables)


def test_a_topic_is_compacted_unless_a_stream_is_read_from_it():
    settings, shared = settings_with(), settings_with(streams={"openings": {"key": "shop", "topic": "m.shops"}})
    assert source_plan(settings, "m.shops").configs["cleanup.policy"] == "compact"
    assert source_plan(shared, "m.shops").configs == {"retention.ms": "-1"}
    assert [acl.name for acl in acls(shared, "predict")].count("m.shops") == 1
    usual = {"cleanup.policy": "delete", "retention.ms": "604800000", "message.timestamp.type": "CreateTime"}
    compact = usual | {"cleanup.policy": "compact"}
    warned = [bool(source_topic_warning(settings, t, own)) for t in settings.source_topics for own in (usual, compact)]
    assert warned == [True, False, False, True]
    others = [compact | {"message.timestamp.type": "LogAppendTime"}, compact | {"message.timestamp.before.max.ms": "9"}]
    assert list(map(keeps_old_timestamps, (compact, usual, {}, *others))) == [True] + [False] * 4


@pytest.mark.parametrize(
    ("to", "given", "order"),
    [
        ("requests", {}, "bcda"),
        ("labels", {}, "dabc"),  # one that has only a date is known at the end of its day
        ("shops", {}, "cdab"),
        ("train", {}, "abcd"),
        ("shops", {"envelope": "debezium"}, "abcd"),
    ],
)
def test_produce_sorts_as_evaluate_does(to, given, order):
    times = {"a": "2026-01-01T12:00:00Z", "b": "2026-01-01", "c": None, "d": "2026-01-01T06:00:00Z"}
    rows = [{"id": name, "time": time} for name, time in times.items()]
    batches = in_time_order([rows[:2], rows[2:]], settings_with(**given), to)
    assert "".join(row["id"] for batch in batches for row in batch) == order


def test_a_tables_rows_are_keyed_and_only_those_without_a_time_are_stamped():
    rows = [{"shop": "s1"}, {"shop": 17, "time": "2026-01-01"}, {"size": 1}]
    sent = table_rows([rows], settings_with(), "shops", Outgoing(None, timestamp=1))
    assert [(each.key, each.timestamp) for each in sent] == [(b"s1", 1), (b"17", 0), (b"", 1)]
