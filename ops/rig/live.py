"""Live payments at a steady rate, and how long each waited for its prediction."""

import json
import random
import time
from collections import deque
from http.client import HTTPException
from typing import NamedTuple

import numpy as np
from confluent_kafka import Producer
from numpy.typing import NDArray

from ops.rig.callers import post
from ops.rig.deployment import Deployment
from ops.rig.events import Record, payments
from ops.rig.process import wait_for
from ops.rig.traffic import Sender
from streamwood.ensemble import Ensemble

HISTORY = 10_000
FRAUD_SHARE = 0.02
LABEL_SECONDS = 2.0  # after its payment
CALL_SECONDS = 10.0


def payment(draw: random.Random, name: str, entities: int) -> Record:
    """Nine in ten of the entities are customers."""
    keys = {"customer": draw.randrange(entities * 9 // 10), "terminal": draw.randrange(entities // 10)}
    return {"id": name, **keys, "amount": round(draw.lognormvariate(3, 1), 2), "time": round(time.time(), 3)}


def create_topics(model: Deployment) -> None:
    """The broker stamps each prediction as it stores it, so no reader's delay is measured."""
    model.create_topic("predictions", 1, {"message.timestamp.type": "LogAppendTime"})
    model.create_topics()


def taught_forest(model: Deployment) -> Ensemble:
    """It has learned the demo's payments, and holds no join."""
    forest = Ensemble(model.settings.model_settings())
    events, labels = payments(HISTORY)
    frauds = {label["id"] for label in labels}
    forest.learn([{"amount": event["amount"], "fraud": event["id"] in frauds} for event in events])
    return forest


class Waits(NamedTuple):
    """For each payment, in seconds since 1970."""

    sent: NDArray[np.float64]
    predicted: NDArray[np.float64]  # for the first time

    def between(self, start: float, end: float) -> NDArray[np.float64]:
        """Of those that were sent then."""
        return (self.predicted - self.sent)[(start <= self.sent) & (self.sent < end)]


class LiveTraffic(Sender):
    """It goes on while the broker is down, and is back as soon as the broker is."""

    def __init__(self, model: Deployment, per_second: int, entities: int) -> None:
        super().__init__(tick_seconds=0.002)
        self._model, self._per_second, self._entities, self._draw = model, per_second, entities, random.Random(1)
        options = {"enable.idempotence": True, "linger.ms": 0, "socket.nagle.disable": True, "log_level": 0}
        options |= {"reconnect.backoff.max.ms": 100, "retry.backoff.max.ms": 100}
        self._producer = Producer({"bootstrap.servers": model.settings.brokers, **options})
        self.sent: list[float] = []
        self._frauds = deque[Record]()
        self._first_answer = model.cluster.offsets(model.names.predictions, "latest")[0]

    def tick(self) -> None:
        now, names = time.time(), self._model.names
        while not self.sent or len(self.sent) < (now - self.sent[0]) * self._per_second:
            event = payment(self._draw, f"live-{len(self.sent)}", self._entities)
            self._producer.produce(names.requests, json.dumps(event), event["id"])
            self.sent.append(event["time"])
            if self._draw.random() < FRAUD_SHARE:
                self._frauds.append(event)
        while self._frauds and self._frauds[0]["time"] < now - LABEL_SECONDS:
            label = {"id": self._frauds.popleft()["id"], "time": round(now, 3), "fraud": True}
            self._producer.produce(names.labels, json.dumps(label))
        self._producer.poll(0)

    def waits(self) -> Waits:
        """After the block. It raises unless every payment gets a prediction."""
        wait_for(lambda: self._producer.flush(1) == 0, "the last payments to be stored")

        def complete() -> Waits | None:
            predicted = np.full(len(self.sent), np.inf)
            for message in self._model.read("predictions", start=self._first_answer):
                answer = json.loads(message.value() or b"")
                kind, _, number = str(answer.get("id")).partition("-")
                if kind == "live" and answer["status"] == "ok":
                    predicted[int(number)] = min(predicted[int(number)], message.timestamp()[1] / 1000)
            return Waits(np.array(self.sent), predicted) if np.isfinite(predicted).all() else None

        return wait_for(complete, "a prediction for every payment", every=2)


class Call(NamedTuple):
    at: float
    seconds: float
    predicted: bool


class HttpCaller(Sender):
    """One that never tries again."""

    def __init__(self, port: int, entities: int) -> None:
        super().__init__(tick_seconds=0.05)
        self._port, self._entities, self._draw = port, entities, random.Random(port)
        self.calls: list[Call] = []

    def tick(self) -> None:
        event = payment(self._draw, f"http-{time.time_ns()}", self._entities)
        try:
            predicted = post(self._port, event, seconds=CALL_SECONDS)[1]["status"] == "ok"
        except (OSError, HTTPException):
            predicted = False
        self.calls.append(Call(event["time"], time.time() - event["time"], predicted))
