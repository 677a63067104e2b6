from datetime import datetime

import pytest
from rich.pretty import pretty_repr

from streamwood.errors import SettingsError, StreamwoodError
from streamwood_worker.config.settings import WorkerSettings, start_time
from streamwood_worker.kafka.cluster import Cluster


def settings(**given):
    return WorkerSettings.without_model({"name": "fraud", **given})


def test_kafka_keys_are_read_however_they_were_spelt_and_their_values_are_never_shown():
    parsed = settings(kafka={"sasl": {"username": "me"}, "SASL_PASSWORD": "sesame", "enable.ssl.x": True, "a.ms": 5})
    assert parsed.kafka == {"sasl.username": "me", "sasl.password": "sesame", "enable.ssl.x": "true", "a.ms": "5"}
    assert "sesame" not in f"{parsed} {parsed!r} {pretty_repr(parsed)} {parsed.model_settings()}"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"kafka": {"isolation.level": "read_uncommitted"}}, "isolation.level"),
        ({"kafka": {"topic.acks": 0}}, "guarantees"),
        ({"kafka": {"bootstrap.servers": "x"}}, "Use the setting brokers"),
        ({"topics": {"trian": "x"}}, "Did you mean 'train'"),
        ({"topics": {"models": "fraud.snapshots"}}, "Give each its own"),
        ({"topics": {"errors": "fraud.train"}}, "Give each its own"),
        ({"train_from": "yesterday"}, "train_from is 'yesterday'"),
        ({"name": "no spaces"}, "name"),
    ],
)
def test_refusals(given, words):
    with pytest.raises(SettingsError, match=words):
        settings(**given)


def test_a_misspelt_kafka_key_is_named_without_its_value():
    with pytest.raises(StreamwoodError, match=r"sasl\.pasword") as caught:
        Cluster(settings(kafka={"sasl.pasword": "sesame"}))
    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize("start", ["2026-03-01T13:00:00+01:00", datetime(2026, 3, 1, 12), 1772366400000])
def test_a_start_time_is_utc_unless_it_says_otherwise(start):
    assert start_time("train_from", settings(train_from=start).train_from) == 1772366400000
