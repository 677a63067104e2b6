"""Feed the two sample models made-up payments: labelled ones to learn, and others to answer."""

import argparse
import itertools
import json
import time

from confluent_kafka import Producer

from streamwood_worker.demo.stream import TARGETS, drifting_records

RECORDS_PER_SECOND = 300  # on each of the four topics
TICK_SECONDS = 0.2
SHIFTED_FIELD, SHIFT_FACTOR = "amount", 4


class SampleProducer:
    """Each model is named after its target."""

    def __init__(self, brokers: str) -> None:
        self.flipped = False  # what was risky is safe, and the reverse
        self.shifted = False  # requests have larger amounts
        self.kafka = Producer({"bootstrap.servers": brokers, "compression.type": "lz4"})
        # Flipping at every record gives both concepts in turn, to choose from.
        self._streams = {model: drifting_records(task, flip_every=1) for task, model in TARGETS.items()}

    def tick(self) -> None:
        """Send one tick's records, and wait for the next."""
        end = time.monotonic() + TICK_SECONDS
        for model, stream in self._streams.items():
            for _ in range(round(RECORDS_PER_SECOND * TICK_SECONDS)):
                usual, flipped = itertools.islice(stream, 2)
                labelled, request = (flipped, usual) if self.flipped else (usual, flipped)
                del request[model]
                request[SHIFTED_FIELD] *= SHIFT_FACTOR if self.shifted else 1
                self.kafka.produce(f"{model}.train", json.dumps(labelled))
                self.kafka.produce(f"{model}.requests", json.dumps(request))
        self.kafka.flush(10)  # on a busy machine the stream slows down; queued up, it would arrive in bursts
        time.sleep(max(0.0, end - time.monotonic()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brokers", required=True)
    producer = SampleProducer(parser.parse_args().brokers)
    start = time.monotonic()
    while True:
        minutes = (time.monotonic() - start) / 60
        producer.flipped = 2 <= minutes % 20 < 12
        producer.shifted = 7 <= minutes % 60 < 15
        producer.tick()


if __name__ == "__main__":
    main()
