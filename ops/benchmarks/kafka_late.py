"""Labels a fiftieth of the stream late, on Kafka: the loss of a worker that measures the delay, over one that is told.

python -m ops.benchmarks.kafka_late [--only STREAM,...]
"""

import argparse
from statistics import geometric_mean

from ops.benchmarks.late_labels import late_peers
from ops.benchmarks.streams import Stream, read_stream
from ops.benchmarks.table import header, row
from ops.rig.bench import broker_and_folder
from ops.rig.deployment import Deployment
from ops.rig.late import loss_of_answers, send_steps, steps_of, unpaced_worker

STEPS_PER_DELAY = 4


def loss_on_kafka(model: Deployment, stream: Stream, delay: int) -> tuple[float, int]:
    """And the delay that the model ends with."""
    with model, unpaced_worker(model) as worker:
        send_steps(model, worker, steps_of(stream.records, stream.target, delay, delay // STEPS_PER_DELAY))
        answers = model.answers(range(len(stream.records)))
    return loss_of_answers(answers, stream.records, stream.target), model.export().state.delay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=lambda names: names.split(","), default=list(late_peers()))
    header("stream", "delay", "measured", "loss when told", "loss when measured", "ratio")
    ratios = []
    with broker_and_folder() as (brokers, folder):
        for name in parser.parse_args().only:
            stream, delay = read_stream(name), late_peers()[name].delay
            settings = {"target": stream.target, "task": stream.task}
            told, _ = loss_on_kafka(Deployment(brokers, folder, **settings, label_delay=delay), stream, delay)
            loss, measured = loss_on_kafka(Deployment(brokers, folder, **settings), stream, delay)
            ratios.append(loss / told)
            row(name, delay, measured, f"{told:.5g}", f"{loss:.5g}", f"{ratios[-1]:.3f}")
    row("geometric mean", "", "", "", "", f"{geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()
