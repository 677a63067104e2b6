"""SASL/SCRAM over TLS on a broker with an authorizer: each role has its own user, with only the listed ACLs."""

import json

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from ops.rig.events import payments, settled_and_learned
from ops.rig.process import wait_for
from streamwood_worker.demo.payments import SETTINGS
from streamwood_worker.kafka.plan import Acl
from streamwood_worker.kernels import load_kernels
from tests.integration.worker.support import RECORDS, await_published
from tests.tools import self_signed
from tests.worker.cli.running import run_cli

ROLES = ("train", "predict", "monitor")
USERS = (*ROLES, "sender", "reader")
OPERATIONS = {operation.name.replace("_", "").lower(): operation for operation in AclOperation}


def password(user):
    return f"sesame-{user}-0451"


def secured_broker(private_broker, folder):
    (certificate, key), keystore = self_signed(folder), folder / "keystore.pem"
    keystore.write_text(key.read_text() + certificate.read_text())
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(keystore),
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.secure.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",  # the plain listener, through which this test is the administrator
    }
    users = [f"--add-scram=SCRAM-SHA-512=[name={user},password={password(user)}]" for user in USERS]
    return private_broker(properties, listeners={"SECURE": "SASL_SSL"}, format_arguments=users), certificate


def administer(model):
    """Do exactly what `streamwood topics` prints, and what docs/operations.md asks for `produce` and `tail`."""
    plan, admin = run_cli("topics", "--json", "--config", model.config()).json, model.cluster.admin
    plan["acls"] |= {
        "sender": [Acl("topic", model.names.requests, ["Write"])._asdict()],
        "reader": [
            Acl("topic", model.names.predictions, ["Read"])._asdict(),
            Acl("group", model.names.readers, ["Describe"])._asdict(),
        ],
    }
    topics = [NewTopic(topic["name"], topic["partitions"], config=topic["configs"]) for topic in plan["topics"]]
    bindings = [
        AclBinding(
            ResourceType[acl["resource"].upper().replace("-", "_")],
            acl["name"],
            ResourcePatternType[acl["pattern"].upper()],
            f"User:{role}",
            "*",
            OPERATIONS[operation.lower()],
            AclPermissionType.ALLOW,
        )
        for role, acls in plan["acls"].items()
        for acl in acls
        for operation in acl["operations"]
    ]
    for change in [*admin.create_topics(topics).values(), *admin.create_acls(bindings).values()]:
        change.result()


def test_with_a_join_each_role_works_with_its_least_acls(deploy, private_broker, tmp_path):
    load_kernels(joins=True)
    broker, certificate = secured_broker(private_broker, tmp_path)
    given = SETTINGS | {"tables": {"terminals": {"key": "terminal"}}}
    model = deploy(broker.address, **given, create_topics=False, requests_from="earliest")
    administer(model)
    model.producer.produce(model.settings.source_topic("terminals"), b"{", b"t1")
    events, labels = payments(5000)
    model.send("labels", [b"{", *labels])
    model.send("requests", events, partition=0)

    def login(user):
        kafka = {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "SCRAM-SHA-512",
            "ssl.ca.location": str(certificate),
        }
        kafka |= {"sasl.username": user, "sasl.password": password(user)}
        return {"brokers": broker.addresses["SECURE"], "kafka": kafka}

    workers = [model.start(role, **login(role)) for role in ROLES]
    model.answers(event["id"] for event in events)
    settled_and_learned(model, len(events), 1000)
    assert len(model.messages("errors")) == 2
    assert run_cli("status", "--json", "--config", model.config(**login("train"))).json["join"]["events_waiting"]
    assert run_cli("export", tmp_path / "backup", "--config", model.config(**login("train"))).code == 0
    assert [worker.ready().stop() for worker in workers] == [0, 0, 0]
    assert not [line for worker in workers for line in worker.log.splitlines() if "uthoriz" in line]


def test_each_role_and_command_works_with_its_least_acls_and_no_secret_leaks(deploy, private_broker, tmp_path):
    broker, certificate = secured_broker(private_broker, tmp_path)
    model = deploy(broker.address, shards=2, create_topics=False)
    administer(model)
    kafka = {"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-512", "ssl.ca.location": str(certificate)}

    def start(role, user, secret):
        secrets = {"STREAMWOOD_KAFKA__SASL_USERNAME": user, "STREAMWOOD_KAFKA__SASL_PASSWORD": secret}
        return model.start(
            role, environment=secrets, brokers=broker.addresses["SECURE"], kafka=kafka, log_level="debug"
        )

    workers = [start(role, role, password(role)) for role in ROLES]
    for worker in workers:
        worker.ready()
    model.send("train", [*RECORDS[:1000], b"{"])
    await_published(model)
    model.send("train", RECORDS[1000:2000])
    wait_for(lambda: sum(workers[2].metric("streamwood_monitor_records_total")), "the monitor to read")
    assert len(model.messages("errors")) == 1
    shown = [worker.get("/metrics")[1] for worker in workers]
    assert [worker.stop() for worker in workers] == [0, 0, 0]
    assert not [line for worker in workers for line in worker.log.splitlines() if "uthoriz" in line]

    def command(user, *arguments):
        login = kafka | {"sasl.username": user, "sasl.password": password(user)}
        ended = run_cli(*arguments, "--config", model.config(brokers=broker.addresses["SECURE"], kafka=login))
        assert ended.code == 0, ended.err
        return ended.out + ended.err

    (tmp_path / "requests.csv").write_text("amount,country\n12.5,DE\n")
    shown += [
        command("train", "status"),
        command("train", "inspect"),
        command("train", "change", "--trees", 20),
        command("train", "rewind"),
        command("train", "export", tmp_path / "backup"),
        command("train", "import", tmp_path / "backup", "--replace"),
        command("sender", "produce", tmp_path / "requests.csv", "--to", "requests"),
        command("reader", "tail", "--from-beginning", "--count", 1),
    ]

    assert model.export().settings.trees == 20  # the settings file still says otherwise

    # A predictor that may not read its topic's configs works all the same.
    withdrawn = AclBindingFilter(
        ResourceType.TOPIC,
        model.names.predictions,
        ResourcePatternType.LITERAL,
        "User:predict",
        None,
        AclOperation.DESCRIBE_CONFIGS,
        AclPermissionType.ALLOW,
    )
    assert len(model.cluster.admin.delete_acls([withdrawn])[withdrawn].result()) == 1
    predictor = start("predict", "predict", password("predict")).ready()
    assert model.ask(RECORDS[0])[0]["status"] == "ok"
    assert predictor.stop() == 0

    wrong_password, wrong_user = start("train", "train", "sesame-wrong"), start("train", "predict", password("predict"))
    assert (wrong_password.ended(), wrong_user.ended()) == (2, 2)
    assert "uthentication" in wrong_password.log
    assert "`streamwood topics`" in wrong_user.log
    assert "Traceback" not in wrong_password.log + wrong_user.log

    shown += [process.log for process in model.processes] + [json.dumps(model.status())]
    stored = [
        message.value() or b""
        for kind in ("snapshots", "models", "history", "errors")
        for message in model.messages(kind)
    ]
    assert not any("sesame" in text for text in shown)
    assert not any(b"sesame" in value for value in stored)
