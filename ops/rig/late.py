"""A stream whose labels come late, sent to a worker in steps. Each waits, so timing leaves no trace in the loss."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from ops.benchmarks.late_labels import loss_of
from ops.rig.bench import bare_consumer
from ops.rig.deployment import Deployment
from ops.rig.process import wait_for
from streamwood.ensemble import Ensemble
from streamwood.ensemble.answers import Prediction
from streamwood_worker.owned import pacing
from streamwood_worker.runtime import Worker

Record = dict[str, Any]
Step = tuple[list[Record], list[Record]]  # the requests, and the labelled records that come after them


def steps_of(records: Sequence[Record], target: str, delay: int, size: int) -> list[Step]:
    labelled = [record | {"id": row} for row, record in enumerate(records)]
    requests = [{name: value for name, value in record.items() if name != target} for record in labelled]
    return [
        (requests[start : start + size], labelled[max(start - delay, 0) : max(start + size - delay, 0)])
        for start in range(0, len(records), size)
    ]


@contextmanager
def unpaced_worker(model: Deployment) -> Iterator[Worker]:
    """It publishes after every step, whatever that costs."""
    with (
        patch.multiple(pacing, BYTES_PER_SECOND=1e15, COST_SHARE=1e9),
        model.embedded("train", "predict", publish_seconds=0.001) as worker,
    ):
        yield worker


def send_steps(model: Deployment, worker: Worker, steps: Sequence[Step]) -> None:
    def has_learned(count: int) -> bool:
        worker.check()
        positions = served.positions.values() if (served := worker.served.current) else ()
        return [own.get(0) for own in positions] == [count] * model.settings.shards

    def is_next_answer(request: Record) -> bool:
        return (answer := answers.poll(1)) is not None and json.loads(answer.value())["id"] == request["id"]

    with closing(bare_consumer(model.settings.brokers, model.names.predictions)) as answers:
        for requests, labelled in steps:
            model.send("requests", requests, partition=0)
            wait_for(partial(is_next_answer, requests[-1]), "the answers", every=0)
            model.send("train", labelled)
            if labelled:
                wait_for(partial(has_learned, labelled[-1]["id"] + 1), "the published model", every=0.002)


def answers_in_process(forest: Ensemble, steps: Sequence[Step]) -> list[Prediction]:
    answers = []
    for requests, labelled in steps:
        answers += forest.answers(requests)
        forest.learn(labelled)
    return answers


def loss_of_answers(answers: Sequence[Prediction], records: Sequence[Record], target: str) -> float:
    """After the first fifth, by the measures of late_peers.csv."""
    answers, truth = answers[len(records) // 5 :], [record[target] for record in records[len(records) // 5 :]]
    if "probabilities" not in answers[0]:
        return loss_of(np.array([[answer["prediction"]] for answer in answers]), np.array(truth))
    names, classes = np.unique([str(label).lower() for label in truth], return_inverse=True)
    shares = [{name.lower(): share for name, share in answer["probabilities"].items()} for answer in answers]
    return loss_of(np.array([[own.get(name, 0.0) for name in names] for own in shares]), classes)
