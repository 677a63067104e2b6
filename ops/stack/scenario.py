"""One story, for either launcher: the models learn, the concept flips, they recover, then one input shifts."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ops.compose_file import worker_services
from ops.stack.producer import SHIFTED_FIELD, SampleProducer
from ops.stack.running import Stack

ACCURACY = 'streamwood_accuracy{model="review", view="served"}'
RMSE = 'streamwood_rmse{model="risk", view="served"}'
MODELS_ARE_GOOD = f"{ACCURACY} > 0.85 and on () {RMSE} < 10"  # chance is 0.5, and the target's deviation about 17


class Timeline(NamedTuple):
    """Unix times."""

    start: float
    flip: float
    shift: float
    end: float


def play(stack: Stack, linger: float = 0.0) -> Timeline:
    """Each act lasts until Prometheus shows its effect, and `linger` seconds more."""
    workers = worker_services()
    replicas = sum(service["deploy"]["replicas"] for service in workers.values())
    stack.wait_for(f"count(streamwood_shards_served) == {replicas}")
    # Once the shards are spread out none will move, so no series breaks off.
    stack.wait_for(f"count(count by (instance) (streamwood_records_learned_total)) == {replicas}")

    with _producing(stack.brokers) as producer:
        start = time.time()
        stack.wait_for(f'{MODELS_ARE_GOOD} and on () count(streamwood_prediction_shift{{source="requests"}}) == 2')
        for model in workers:
            producer.kafka.produce(f"{model}.train", b"not a record")
        time.sleep(linger)

        flip, producer.flipped = time.time(), True
        stack.wait_for('ALERTS{alertname="StreamwoodDriftBurst", model="review", alertstate="firing"}')
        # Only since the flip: just before it, the score may have been low because the model was new.
        stack.wait_for(f"min_over_time(({ACCURACY} and on () vector(time()) > {flip})[10m:1s]) < 0.8")
        stack.wait_for(MODELS_ARE_GOOD)
        time.sleep(linger)

        shift, producer.shifted = time.time(), True
        stack.wait_for(f'count(ALERTS{{alertname="StreamwoodInputDrift", field="{SHIFTED_FIELD}"}}) == 2')
        time.sleep(linger)
        return Timeline(start, flip, shift, time.time())


@contextmanager
def _producing(brokers: str) -> Iterator[SampleProducer]:
    producer, stop = SampleProducer(brokers), threading.Event()

    def run() -> None:
        while not stop.is_set():
            producer.tick()

    thread = threading.Thread(target=run, name="sample producer")
    thread.start()
    try:
        yield producer
    finally:
        stop.set()
        thread.join()
