"""What `why` costs: the log's bytes an event, with and without explanations, and the time of a search.

    python -m ops.benchmarks.kafka_why [--events 100000]

One worker with every role predicts a backlog of the demo's payments, from a forest that has learned 30,000 of them. The
bytes are those on the broker's disk, compressed, without its indexes. The search goes through the whole log.
"""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from ops.benchmarks.kafka_ceiling import stored_bytes
from ops.benchmarks.table import header, row
from ops.broker.java import JavaBroker
from ops.rig.deployment import Deployment
from ops.rig.events import payments, settled_and_learned
from streamwood.ensemble import Ensemble
from streamwood.events.replay import Replay
from streamwood.replaying import save
from streamwood_worker.demo.payments import SETTINGS
from streamwood_worker.kafka.failures import ClusterError
from streamwood_worker.kernels import load_kernels
from streamwood_worker.operations.why import why
from streamwood_worker.snapshots.transfer import import_model

HISTORY = 30_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=100_000)
    events, labels = payments(HISTORY + parser.parse_args().events)
    history, events = events[:HISTORY], events[HISTORY:]
    known = sum(label["time"] <= history[-1]["time"] for label in labels)
    load_kernels(joins=True)
    with tempfile.TemporaryDirectory() as folder, JavaBroker(Path(folder).resolve()) as broker:
        header(
            "log_explanations",
            "M.waiting, bytes an event",
            "M.journal",
            "M.requests",
            "M.train",
            "Events searched a second",
        )
        for explains in (True, False):
            with Deployment(broker.address, Path(folder), **SETTINGS, requests_from="earliest") as model:
                model.create_topics()
                list(Replay(forest := Ensemble(model.settings.model_settings())).run([history], [labels[:known]]))
                save(forest, file := Path(folder, "model"), None)
                import_model(model.cluster, (), Ensemble.load(file), replace=False, train_from=None)
                model.send("labels", labels[known:])
                model.send("requests", events, partition=0)
                with model.embedded("train", "predict", log_explanations=explains):
                    settled_and_learned(model, HISTORY + len(events), 1)
                assert bool(why(model.cluster, events[0]["id"], None)["explanation"]) == explains
                started = time.perf_counter()
                with suppress(ClusterError):
                    why(model.cluster, "an id that no event has", None)
                rate, learned = len(events) / (time.perf_counter() - started), sum(1 for _ in model.read("train"))
                sizes = [stored_bytes(model, broker, kind) / len(events) for kind in ("waiting", "journal", "requests")]
                sizes.append(stored_bytes(model, broker, "train") / learned)
                row(str(explains).lower(), *(f"{own:,.0f}" for own in (*sizes, rate)))


if __name__ == "__main__":
    main()
