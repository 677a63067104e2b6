"""A worker measures how late its labels are."""

import pytest

from ops.loopback import free_port
from ops.rig.callers import post
from ops.rig.late import answers_in_process, loss_of_answers, send_steps, steps_of, unpaced_worker
from ops.rig.process import wait_for
from tests.integration.worker.support import RECORDS, await_published
from tests.integration.worker.test_second_day import cli
from tests.model.streams import forest
from tests.model.test_late_labels import passing_runs


@pytest.mark.parametrize("shards", [1, 2])
def test_it_does_as_well_as_one_that_is_told_the_delay(deploy, shards):
    records = passing_runs("regression")
    steps, given = steps_of(records, "y", delay=len(records) // 50, size=120), {"trees": 20, "model_memory_mb": 8}
    model = deploy(target="y", task="regression", shards=shards, **given)
    for part in (steps[:4], steps[4:]):  # it is restarted before the first answered request has its label
        with unpaced_worker(model) as worker:
            send_steps(model, worker, part)

    told, at_once = (answers_in_process(forest("regression", label_delay=own, **given), steps) for own in (240, 1))
    measured, told, at_once = (
        loss_of_answers(own, records, "y") for own in (model.answers(range(len(records))), told, at_once)
    )
    assert measured < 1.01 * told < 0.95 * at_once
    assert model.export().state.delay == 256


def test_requests_over_http_count_but_dry_runs_do_not_and_the_setting_overrules(deploy):
    model, port = deploy(), free_port()

    def delay_after(asked, path, learned):
        assert post(port, asked, path)[0] == 200
        for part in learned:
            model.send("train", part)
            model.caught_up()
        return model.export().state.delay

    with model.embedded("train", "predict", http_port=port) as worker:
        model.send("train", RECORDS[:500])
        await_published(model)
        assert delay_after(RECORDS[1500:1550], "/predict?dry_run=true", [RECORDS[500:1600]]) == 0
        wait_for(lambda: worker.served.current.forest.records_learned == 1600, "the newest model")
        assert delay_after(RECORDS[2600:2650], "/predict", [RECORDS[1600:2500], RECORDS[2500:2700]]) == 1024
        cli(model, "change", "--label-delay", 100)
        assert delay_after(RECORDS[3700:3750], "/predict", [RECORDS[2700:3800]]) == 128
    assert not any(RECORDS[2600]["id"].encode() in each.value() for each in model.messages("answered"))
