"""A registry that is down, slow or refusing us is waited for. Only a schema that it lacks makes an error."""

import logging
import socket

import pytest

from ops.loopback import HOST
from ops.registry.stand_in import StandInRegistry
from ops.rig.process import wait_for
from streamwood.errors import RecordError, SettingsError
from streamwood.records.wire import decode
from streamwood_worker import extras
from streamwood_worker.config.load import load_settings
from streamwood_worker.config.settings import WorkerSettings
from streamwood_worker.kafka.failures import Cancelled
from streamwood_worker.registry.schemas import USE_ID
from streamwood_worker.roles.intake import Intake
from tests.tools import self_signed
from tests.worker.messages import message

SECRET = "s3cr3t-word"


def taken(registry, *values):
    return Intake(registry).take([message(value=value) for value in values], None)


def reason_for_waiting(registry, frame):
    assert len(taken(registry, b"{}", frame + b"{}", b"{}").unread) == 2
    (reason,) = wait_for(registry.waits, "a reason")
    return reason


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ((503, "<html>"), "status 503"),
        ((429, "{}"), "status 429"),
        ((403, '{"error_code": 40301, "message": "no"}'), "right to read"),
        ((404, "<html>"), "Check url"),
        ((200, "<html>a login page"), "cannot be reached"),
        ((200, "{}"), "holds no schema"),
    ],
)
def test_a_fault_is_waited_out(server, connect, fault, told):
    frame, server.fault, registry = server.add("{}", "JSON"), fault, connect(server.url)
    assert told in reason_for_waiting(registry, frame)
    server.fault = None
    assert wait_for(lambda: taken(registry, frame + b'{"a": 1}').records, "the record") == [{"a": 1}]
    server.fault = fault
    assert (taken(registry, frame + b"{}").records, registry.waits()) == ([{}], [])


def test_a_registry_that_never_answers_is_called_slow_and_the_wait_can_be_ended(connect):
    with socket.create_server((HOST, 0)) as silent:
        registry = connect(f"http://{HOST}:{silent.getsockname()[1]}")
        assert "slow" in reason_for_waiting(registry, b"\0\0\0\0\1")
        with pytest.raises(Cancelled):
            Intake(registry, cancelled=lambda: True).take([message(value=b"\0\0\0\0\1")], None)


def test_a_schema_that_is_not_there_is_an_error(server, read):
    lacking = server.add({"type": "record", "name": "a", "fields": []}, references={"b": "gone"})
    found = read(b"\0\0\0\0\7{}", b"\0\xff\xff\xff\xff{}", lacking, server.add("no Avro"))
    assert [error.code for error in found] == ["unknown_schema"] * 4


def test_basic_authentication_and_tls(connect, tmp_path, caplog):
    caplog.set_level(logging.INFO, "streamwood_worker")
    certificate, key = self_signed(tmp_path)
    trusting = {"ssl.ca.location": str(certificate)}
    with StandInRegistry(f"me:{SECRET}", (certificate, key)) as server:
        frame, with_password = server.add("{}", "JSON"), server.url.replace("//", f"//me:{SECRET}@")
        reasons = [
            reason_for_waiting(connect(with_password), frame),
            reason_for_waiting(connect(server.url, **trusting, **{"basic.auth.user.info": f"you:{SECRET}"}), frame),
        ]
        given = connect(server.url, **trusting, **{"basic.auth.user.info": f"me:{SECRET}", "timeout": "60"})
        assert [each.reader(frame, 60)(b"{}") for each in (given, connect(with_password, **trusting))] == [{}, {}]
    assert "ssl.ca.location" in reasons[0] and "basic.auth.user.info" in reasons[1]
    assert SECRET not in "".join(reasons) + caplog.text


def test_a_client_certificate_is_shown(connect, tmp_path):
    certificate, key = map(str, self_signed(tmp_path))
    trusting, own = {"ssl.ca.location": certificate}, {"ssl.certificate.location": certificate, "ssl.key.location": key}
    with StandInRegistry(tls=(certificate, key), mutual=True) as server:
        frame = server.add("{}", "JSON")
        assert "cannot be reached" in reason_for_waiting(connect(server.url, **trusting), frame)
        assert connect(server.url, **trusting, **own).reader(frame, 60)(b"{}") == {}


def test_encrypted_fields_are_named(server, read, caplog):
    frame = server.add("{}", "JSON")
    rule = {"name": "hide", "kind": "TRANSFORM", "mode": "WRITEREAD", "type": "ENCRYPT", "tags": ["PII"]}
    server.schemas[0]["ruleSet"] = {"domainRules": [rule]}
    assert read(frame + b'{"a": 1}') == [{"a": 1}]
    assert "schema 1 encrypts the fields tagged PII" in caplog.text


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"apicurio.use.id": SECRET}, "globalId"),
        ({"url": f"me:{SECRET}@registry"}, "http://"),
        ({"password": SECRET}, "password"),
        ({"ssl.ca.location": "/no"}, "No such"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused_without_its_secrets(server, connect, keys, told):
    with pytest.raises(SettingsError, match=told) as caught:
        connect(**{"url": server.url, **keys})
    assert SECRET not in str(caught.value)


def test_the_table_has_variables_needs_a_url_and_is_never_shown():
    variables = {"STREAMWOOD_SCHEMA_REGISTRY__BASIC_AUTH_USER_INFO": f"me:{SECRET}"}
    known = {"name": "m", "target": "y", "task": "regression"}
    with pytest.raises(SettingsError, match="STREAMWOOD_SCHEMA_REGISTRY__URL"):
        load_settings(environ=variables).build(WorkerSettings, **known)
    settings = load_settings(environ=variables | {"STREAMWOOD_SCHEMA_REGISTRY__URL": "u"}).build(
        WorkerSettings, **known
    )
    assert settings.schema_registry == {"basic.auth.user.info": f"me:{SECRET}", "url": "u"}
    assert SECRET not in repr(settings)
    variables = {"STREAMWOOD_SCHEMA_REGISTRY__URL": "u", "STREAMWOOD_SCHEMA_REGISTRY__APICURIO_USE_ID": "globalId"}
    assert load_settings(environ=variables).build(WorkerSettings, **known).schema_registry[USE_ID] == "globalId"


def test_what_is_missing_is_named(connect, server, monkeypatch):
    with pytest.raises(RecordError, match=r"url under \[schema_registry\]"):
        decode(b"\0\0\0\0\1{}")
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(SettingsError, match=r'pip install "\.\[registry\]"'):
        connect(server.url)
