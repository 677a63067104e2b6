"""`why` gives an old prediction as it was given. After `forget`, an entity is as new and no topic of ours names it."""

import json
import time
from contextlib import nullcontext

import pytest
from confluent_kafka import OFFSET_END, TopicPartition

from ops.rig.callers import post
from ops.rig.events import payments, settled_and_learned
from ops.rig.process import wait_for
from streamwood.events.join import Join
from streamwood.records.decoder import to_columns
from streamwood_worker.demo.payments import SETTINGS
from streamwood_worker.kernels import load_kernels
from tests.integration.worker.support import RECORDS, REQUEST
from tests.integration.worker.test_join import total
from tests.integration.worker.test_second_day import await_restore_point, cli

EVENTS, LABELS = payments(12_000)


@pytest.fixture(autouse=True)
def kernels():
    load_kernels(joins=True)


def test_why_gives_the_very_prediction_after_thousands_of_records_and_a_restart(deploy):
    model = deploy(**SETTINGS, requests_from="earliest", explain=True, budget=0.02, http_port=0)
    model.create_topics()
    model.send("labels", LABELS)
    early, asked, late = EVENTS[:5000], EVENTS[5000:5600], EVENTS[5601:]
    with model.embedded("train", "predict") as worker:
        model.send("requests", early, partition=0)
        settled_and_learned(model, len(early), 1500)
        wait_for(lambda: post(worker.http.port, early[-1], "/predict?dry_run=true")[1]["status"] == "ok", "a model")
        model.send("requests", asked, partition=0)
        given = model.answers(own["id"] for own in asked)
        over_http = post(worker.http.port, EVENTS[5600])[1]
        settled_and_learned(model, 5601, 1500)
    (before,) = model.caught_up()
    with model.embedded("train", "predict") as worker:
        model.send("requests", late, partition=0)
        settled_and_learned(model, len(EVENTS), before + 5000)
        wait_for(lambda: total(worker, "budget_ratio") == 0.02, "the budget's metrics")
        assert 0.015 < total(worker, "flagged_total") / len(late) < 0.025

    taught = {(record := json.loads(own.value()))["id"]: record for own in model.messages("train")}
    fraud, flagged = (
        next(own for own in given if test(own))
        for test in (lambda own: taught[own["id"]]["fraud"], lambda own: own["prediction"])
    )
    for answer in (given[0], fraud, flagged, over_http):
        found, record = cli(model, "why", answer["id"], "--json").json, taught[answer["id"]]
        same = ("prediction", "probabilities", "model", "threshold")
        assert [found[name] for name in same] == [answer[name] for name in same]
        contributions = answer["explanation"]["contributions"]
        assert found["explanation"]["contributions"] == pytest.approx(contributions, abs=1e-6)
        assert (found["outcome"], found["outcome_is"]) == (record["fraud"], "learned")
        served = {name: own for name, own in found["features"].items() if own is not None}
        assert len(served) > 20 and served.items() <= record.items()
    assert "moved it most" in (text := cli(model, "why", fraud["id"]).out) and "Outcome: true" in text
    assert cli(model, "why", EVENTS[-1]["id"], "--json").json["outcome_is"] == "awaited"
    assert "has no event with the id 'nobody'. None has expired" in cli(model, "why", "nobody", code=2).err
    assert cli(model, "why", fraud["id"], "--before", round(1000 * time.time())).out == text
    assert "before 2001-01-01" in cli(model, "why", fraud["id"], "--before", "2001-01-01", code=2).err
    everything = TopicPartition(model.names.waiting, 0, OFFSET_END)
    model.cluster.admin.delete_records([everything])[everything].result()
    assert "may have expired" in cli(model, "why", fraud["id"], code=2).err


def test_change_puts_costs_in_place_of_a_threshold_and_the_live_scores_follow(deploy):
    model = deploy(**SETTINGS, requests_from="earliest", threshold=0.3)
    model.create_topics()
    model.send("labels", LABELS)
    with model.embedded("train", "predict") as worker:
        model.send("requests", EVENTS[:5000], partition=0)
        settled_and_learned(model, 5000, 1500)
        assert "threshold: 0.3 -> " in cli(model, "change", "--miss-cost", "amount", "--false-alarm-cost", 5).out

        def is_priced():
            model.send(
                "requests", [EVENTS[0] | {"id": (name := str(time.time_ns()))}], headers={"streamwood-dry-run": "1"}
            )
            return "threshold" in model.answers([name])[0]

        wait_for(is_priced, "the changed model")
        model.send("requests", later := EVENTS[5000:9000], partition=0)
        given = model.answers(own["id"] for own in later)
        assert [own["threshold"] for own in given] == pytest.approx([5 / (5 + own["amount"]) for own in later])
        assert all(own["prediction"] == (own["probabilities"]["true"] >= own["threshold"]) for own in given)
        assert wait_for(lambda: total(worker, "cost_without_flags", view="answered"), "the costs' metrics") > 0


def test_why_without_a_join_reads_the_predictions_topic(deploy):
    model = deploy(explain=True)
    with model.embedded("train", "predict"):
        model.send("train", RECORDS[:500])
        answer = wait_for(lambda: (own := model.ask(REQUEST)[0])["status"] == "ok" and own, "a model")
        model.send("train", [REQUEST | {"id": answer["id"], "review": True}])
    found = cli(model, "why", answer["id"], "--json").json
    assert all(found[name] == answer[name] for name in ("prediction", "probabilities", "model", "explanation"))
    assert (found["outcome"], found["features"]["id"]) == (True, answer["id"])


def test_forget_without_a_join_takes_a_category_out_of_the_model(deploy):
    model, names = deploy(), ["ann-secret", "bob", "eve"]
    with model.embedded("train"):
        model.send("train", [{"who": names[n % 3], "review": n % 3 == 0} for n in range(1, 601)])
        model.caught_up()
    assert b"ann-secret" in model.export().to_bytes()
    assert cli(model, "forget", "who=ann-secret", "--json").json["sample_rows"] == 200
    assert b"ann-secret" not in model.export().to_bytes()


def test_a_forgotten_customer_is_new_everywhere_and_for_good(deploy):
    sources = {"tables": {"people": {"key": "customer"}}, "streams": {"logins": {"key": "customer"}}}
    given = {"label_wait": "1h", "time_field": "time", "entities": ["customer", "shop"], **sources}
    model, start = deploy(**given, requests_from="earliest", snapshot_seconds=0.3), round(time.time()) - 5000
    with model.embedded("predict"):  # it creates the sources' topics
        pass
    names = ["ann-secret", *(f"customer-{n}" for n in range(9))]
    for age, own in enumerate(names, 30):
        model.send("people", [{"customer": own, "age": age, "time": start - 9}], key=own)
    model.send("logins", [{"customer": own, "tries": 2, "time": start - 5} for own in names])
    events = [
        {"id": n, "time": start + n, "customer": names[n % 10], "shop": n % 3, "sum": n % 50} for n in range(1000)
    ]
    labels = [own | {"time": own["time"] + 300, "review": own["id"] % 10 == 0} for own in events]

    def features(join, customer):
        with getattr(join, "lock", nullcontext()):
            values = join.peek(next(to_columns([{"time": start + 2000, "customer": customer, "shop": 1}]))).values
        return {name: own[0] for name, own in values.items() if name != "customer" and own[0] == own[0]}

    def is_new(join):
        return features(join, names[0]) == features(join, "a stranger") != features(join, names[1])

    def copies(*workers):
        return [copy.join for worker in workers for copy in worker._context.replicas.values()]

    with model.embedded("train", "predict") as owner, model.embedded("predict") as standby:
        await_restore_point(model)
        model.send("labels", labels)
        model.send("requests", [*events, b'{"customer": "ann-secret"'], partition=0)
        settled_and_learned(model, 1000, 690)
        for known in (features(own, names[0]) for own in copies(owner, standby)):
            assert (known["people.age"], known["logins.tries.last"]) == (30, 2)
        assert "keeps nothing by the field 'client'" in cli(model, "forget", "client=ann-secret", code=2).err
        done = cli(model, "forget", "customer=ann-secret", "--json").json
        assert done["join_has_forgotten"] and done["sample_rows"] >= 69
        wait_for(lambda: all(map(is_new, copies(owner, standby))), "the standby to forget too")

    with model.embedded("train", "predict") as worker:
        model.send("requests", [{"id": "the labels' turn", "time": start + 1500, "shop": 2}], partition=0)
        settled_and_learned(model, 1001, 900)
        assert is_new(*copies(worker))
        assert "It is published" in cli(model, "rewind", "--to", "earliest").err
        assert model.caught_up() == [900]
        assert is_new(*copies(worker)) and is_new(Join.of(model.export()))
        twins = [{"id": own, "time": start + 2000, "customer": own, "shop": 1} for own in (names[0], "a stranger")]
        model.send("requests", [own | {"id": f"next {n}"} for n, own in enumerate(twins)], partition=0)
        settled_and_learned(model, 1003, 900)
    one, other = (cli(model, "why", f"next {n}", "--json").json["features"] for n in range(2))
    assert {name for name in one if one[name] != other[name]} == {"id", "customer"}

    inputs = {model.names.requests, model.names.labels, *map(model.settings.source_topic, ("people", "logins"))}
    topics = model.cluster.admin.list_topics().topics
    ours = [name for name in topics if name.startswith(model.settings.name) and name not in inputs]
    assert {"train", "waiting", "journal", "join", "snapshots", "errors"} <= {own.split(".")[-1] for own in ours}
    for name in ours:
        for partition in topics[name].partitions:
            for own in model.messages(name.split(".")[-1], partition, "read_uncommitted"):
                assert b"secret" not in (own.key() or b"") + (own.value() or b"") + repr(own.headers()).encode(), name
