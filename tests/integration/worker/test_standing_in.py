"""A standby predicts from its own copy of the join: over HTTP at any time, and on Kafka while the owner is silent."""

import json
import time
from contextlib import ExitStack

import pytest

from ops.loopback import free_port
from ops.rig.callers import post
from ops.rig.process import wait_for
from streamwood_worker.kernels import load_kernels
from streamwood_worker.roles.intake import RECEIPT_HEADER
from streamwood_worker.roles.joiner.work import Joining
from tests.integration.worker.test_join import total

CARDS = {"label_wait": "1h", "time_field": "time", "entities": ["card"], "session_timeout_seconds": 300}


def payments_at(start, *ids):
    return [{"id": own, "time": start + place, "card": "c"} for place, own in enumerate(ids)]


@pytest.mark.parametrize("live", [True, False])
def test_an_event_is_learned_once_with_what_a_standby_served_unless_it_stood_in_during_a_replay(
    deploy, monkeypatch, live
):
    load_kernels(joins=True)
    model, start = deploy(**CARDS, http_port=0), round(time.time()) - (20 if live else 10**6)
    with ExitStack() as owning, ExitStack() as standing_by:
        owning.enter_context(model.embedded("predict"))
        standby = standing_by.enter_context(model.embedded("predict"))
        (copy,) = standby._context.replicas.values()
        model.send("requests", payments_at(start, "first"), partition=0)
        wait_for(lambda: copy.join.next_number == 1, "the standby's copy to have it")
        status, answers = post(standby.http.port, payments_at(start + 1, "http 1", "http 2", "first", None))
        assert status == 200
        model.send("requests", payments_at(start + 4, "damaged"), partition=0, headers={RECEIPT_HEADER: "junk"})
        wait_for(lambda: copy.join.next_number == 4, "those too")

        step = Joining.step
        monkeypatch.setattr(Joining, "step", lambda *given: step(*given) if copy.owned else bool(time.sleep(0.02)))
        time.sleep(0.1)  # for the step that is under way
        model.send("requests", payments_at(start + 5, "silent 1", "silent 2"), partition=0)
        assert post(standby.http.port, payments_at(start + 7, "http 3"))[0] == 200
        model.answers(["silent 1", "silent 2"])
        owning.close()
        wait_for(lambda: copy.owned, "the standby to take over")
        ids = ["first", "http 1", "http 2", "damaged", "silent 1", "silent 2", "http 3"]
        model.send("labels", [{"id": own, "time": start + 9, "review": True} for own in ids])
        model.send("requests", payments_at(start + 10, "last"), partition=0)
        wait_for(lambda: len(model.messages("train")) >= len(ids), "the events to be given to the trainers")
        assert total(standby, "standby_predictions_total") == 2

    learned = [json.loads(each.value()) for each in model.messages("train")]
    since_the_last_known = [None, 1, 2, 2, 1, 2 if live else 1, 3]
    assert [(own["id"], own.get("card.seconds_since_event")) for own in learned] == list(
        zip(ids, since_the_last_known, strict=True)
    )
    sent = model.messages("predictions")
    assert [json.loads(each.value()) for each in sent[1:5]] == answers
    assert [json.loads(each.value())["id"] for each in sent[5:]] == [
        *("damaged", *["silent 1", "silent 2"] * (1 if live else 2), "http 3", "last")
    ]
    assert not any(RECEIPT_HEADER in dict(each.headers() or ()) for each in sent)


def test_when_the_owner_is_killed_no_call_to_a_standby_fails_and_requests_do_not_wait_for_the_group(deploy):
    load_kernels(joins=True)
    model, port, now = deploy(**CARDS), free_port(), time.time()
    owner = model.start("predict").ready()
    with model.embedded("predict", http_port=port) as standby:
        model.ask({"time": now, "card": "c"})
        owner.kill()
        model.send("requests", payments_at(now, "on the topic"), partition=0)

        def stood_in():
            assert post(port, {"id": time.time_ns(), "time": now, "card": "c"})[0] == 200
            return any(json.loads(each.value())["id"] == "on the topic" for each in model.messages("predictions"))

        wait_for(stood_in, "a prediction on the topic")
        assert (standby.unready(), total(standby, "events_total")) == ([], 0)
