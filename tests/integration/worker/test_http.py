"""POST /predict, beside the topics."""

import json
import socket
import urllib.request
import uuid
from contextlib import ExitStack
from itertools import count

from confluent_kafka.admin import NewTopic

from ops.loopback import HOST, free_port
from ops.rig.callers import post
from ops.rig.events import payments, settled_and_learned
from ops.rig.process import wait_for
from ops.rig.traffic import PROBES
from streamwood_worker.demo.payments import SETTINGS
from streamwood_worker.http.description import MAX_BODY_BYTES, MAX_IN_FLIGHT, MAX_RECORDS
from streamwood_worker.kernels import load_kernels
from tests.integration.worker.support import RECORDS, REQUEST, await_published, without_id
from tests.integration.worker.test_join import make_topics, replayed, total
from tests.integration.worker.test_second_day import cli

TOKEN = {"Authorization": "Bearer sesame-0451"}


def begun(port, body_bytes):
    """A request whose body has not come yet."""
    caller = socket.create_connection((HOST, port), timeout=60)
    head = (
        f"POST /predict HTTP/1.1\r\nHost: x\r\nAuthorization: {TOKEN['Authorization']}\r\nContent-Length: {body_bytes}"
    )
    caller.sendall(f"{head}\r\n\r\n".encode())
    return caller


def takes_connections(port):
    with socket.socket() as caller:
        return caller.connect_ex((HOST, port)) == 0


def test_it_answers_as_the_topic_does_keeps_its_limits_and_drains(deploy):
    model, port = deploy(), free_port()
    worker = model.start(
        "train", "predict", http_port=port, environment={"STREAMWOOD_HTTP_TOKEN": "sesame-0451"}
    ).ready()
    assert post(port, REQUEST, **TOKEN)[1]["status"] == "not_ready"
    model.send("train", RECORDS[:2000])
    await_published(model)

    asked = [own | {"id": f"r{number}"} for number, own in enumerate([*PROBES[:5], {"amount": "lots"}])]
    model.send("requests", asked, headers={"streamwood-explain": ""})
    on_topic = list(map(without_id, model.answers(own["id"] for own in asked)))
    assert list(map(without_id, post(port, asked, "/predict?explain=true", **TOKEN)[1])) == on_topic
    assert without_id(post(port, asked[0], **TOKEN, **{"streamwood-explain": "1"})[1]) == on_topic[0]
    assert [own["status"] for own in post(port, b'[{"amount": NaN, "hour": 1}, 5]', **TOKEN)[1]] == ["ok", "error"]

    bodies = [[], b"{", b"5", b"", b"[" * 100_000, [{}] * MAX_RECORDS, [{}] * (MAX_RECORDS + 1)]
    assert [post(port, body, **TOKEN)[0] for body in bodies] == [200, 400, 400, 400, 400, 200, 413]
    assert [post(port, REQUEST, **own)[0] for own in ({}, {"Authorization": "Bearer s\xe9same"})] == [401, 401]
    with begun(port, MAX_BODY_BYTES + 1) as caller:
        assert caller.recv(100).startswith(b"HTTP/1.1 413")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://{HOST}:{port}/openapi.json"
    ) as page:
        described = json.load(page)["paths"]["/predict"]["post"]
    assert {"200", "413", "429"} <= described["responses"].keys()
    assert ("dry_run", "query") in [(own["name"], own["in"]) for own in described["parameters"]]

    with ExitStack() as stack:
        callers = [stack.enter_context(begun(port, 2)) for _ in range(MAX_IN_FLIGHT)]
        worker.until(lambda: worker.metric("streamwood_http_requests_in_flight") == [MAX_IN_FLIGHT], "all had begun")
        assert post(port, REQUEST, "/predict?dry_run=true", **TOKEN)[1]["status"] == "ok"
        assert worker.metric("streamwood_http_requests_total", code="401") == [2]
        assert worker.metric("streamwood_http_request_duration_seconds_count") == [15]
        worker.process.terminate()
        worker.until(lambda: worker.get("/readyz")[1].startswith("stopping"), "it was stopping")
        assert post(port, REQUEST, **TOKEN)[0] == 200  # a load balancer has not heard yet
        wait_for(lambda: not takes_connections(port), "the port to close")
        for caller in callers:
            caller.sendall(b"{}")
        assert {caller.recv(12) for caller in callers} == {b"HTTP/1.1 200"}
    assert (worker.ended(), "sesame" in worker.log) == (0, False)


def test_with_a_join_events_over_http_are_learned_and_two_models_are_compared_on_their_answers(deploy):
    load_kernels(joins=True)
    (events, labels), model = payments(9_000), deploy(**SETTINGS, trees=5, http_port=0, snapshot_seconds=0.3)
    make_topics(model, requests=1, labels=1)
    topics = {"requests": model.names.requests, "labels": model.names.labels}
    other = deploy(**SETTINGS, trees=5, ignore=["amount"], topics=topics, snapshot_seconds=0.3)
    model.send("labels", labels)
    with model.embedded("train", "predict") as worker, other.embedded("train", "predict") as challenger:
        for start in range(0, len(events), 1000):
            status, answers = post(worker.http.port, asked := events[start : start + 1000], "/predict?explain=true")
            assert (status, [own["id"] for own in answers]) == (200, [own["id"] for own in asked])
            if start == 4000:
                wait_for(lambda: total(worker, "shards_served") and total(challenger, "shards_served"), "both to serve")
        settled = events[: replayed(model, events, labels).records_learned]
        settled_and_learned(model, len(events), len(settled))
        frauds, taught = {own["id"] for own in labels}, [json.loads(own.value()) for own in model.messages("train")]
        assert [(own["id"], own["fraud"]) for own in taught] == [(own["id"], own["id"] in frauds) for own in settled]

        ids = count()

        def explained_fields():
            asked = [event | {"id": f"again-{next(ids)}"} for event in events[-20:]]
            answers = post(worker.http.port, asked, "/predict?explain=true")[1]
            return " ".join(name for own in answers for name in own["explanation"]["contributions"])

        # The first models know no entity yet, and a fast caller may have had all its answers from those.
        wait_for(lambda: "customer." in explained_fields(), "an explanation by a customer's history")

        comparing = ("compare", other.settings.name, "--json", "--score", "accuracy")
        found = wait_for(lambda: (own := cli(model, *comparing).json)["records"] and own, "scores")
        assert (found["scored_on"], min(found["scores"].values()) > 0.8) == ("answers", True)

        assert "amount_vs_usual" in cli(model, "change", "--ignore", "amount", "--threshold", 0.3).err
        cli(model, "promote", other.settings.name)
        assert post(worker.http.port, events[-1] | {"id": "later"})[1]["status"] == "ok"
    with model.embedded("train", "predict") as worker:  # with the settings from before
        assert post(worker.http.port, events[-1] | {"id": "last"})[1]["status"] == "ok"


def test_events_get_their_keys_on_a_compacted_topic_and_a_dry_run_is_neither_remembered_nor_learned(deploy):
    load_kernels(joins=True)
    topic = f"orders-{uuid.uuid4().hex}"
    model = deploy(label_wait="1h", id_field="order.id", http_port=0, topics={"requests": topic})
    created = model.cluster.admin.create_topics([NewTopic(topic, 3, config={"cleanup.policy": "compact"})])
    created[topic].result()

    def ask(*ids, query=""):
        events = [{"order": {"id": own}, "note": f"of {own}"} for own in ids]
        status, answers = post(worker.http.port, events, f"/predict{query}")
        return [own["id"] for own in answers] if status == 200 else status

    with model.embedded("predict") as worker:
        assert ask("tried", 17, query="?dry_run=true") == ["tried", 17]
        assert ask("mistyped", query="?dryrun=true") == 400
        assert ask(17, "caf\xe9", 2**63 - 1, None) == [17, "caf\xe9", 2**63 - 1, None]
        model.send("labels", [{"order": {"id": own}, "review": True} for own in ("tried", "mistyped", 17, "caf\xe9")])
        wait_for(lambda: len(model.messages("train")) >= 2, "the events to be given to the trainers")
    learned = [json.loads(message.value())["note"] for message in model.messages("train")]
    assert sorted(learned) == ["of 17", "of caf\xe9"]

    def logged():
        return [message for partition in range(3) for message in model.messages("requests", partition)]

    keys = [b"17", "caf\xe9".encode(), b"9223372036854775807"]
    assert sorted(message.key() for message in logged() if message.key() in keys) == sorted(keys)
    with ExitStack() as stack:  # where a producer with Java's partitioner puts the same keys
        stack.callback((producer := model.cluster.producer({})).flush)
        for key in keys:
            producer.produce(topic, b"{}", key)
    assert len({(message.key(), message.partition()) for message in logged() if message.key() in keys}) == len(keys)


def test_when_kafka_is_down_only_an_event_that_must_be_logged_is_refused(deploy, private_broker):
    load_kernels(joins=True)
    broker = private_broker()
    plain, joining = deploy(broker.address, http_port=0), deploy(broker.address, http_port=0, label_wait="1h")
    with plain.embedded("predict") as direct, joining.embedded("predict") as logging:
        broker.pause()
        try:
            (status, _), (refused, refusal) = (post(own.http.port, REQUEST | {"id": 1}) for own in (direct, logging))
        finally:
            broker.resume()
        assert (status, refused, refusal["error"]["code"]) == (200, 503, "unavailable")
        wait_for(lambda: post(logging.http.port, REQUEST | {"id": 1})[0] == 200, "an answer to the same event")
        wait_for(lambda: total(logging, "events_total", outcome="joined") == 1, "it to be joined once")
