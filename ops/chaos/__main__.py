"""Harm real workers, three brokers and the connections between them, then check that nothing changed.

By default the labels are joined to the events, with a side table. Every worker then holds a copy of the join, and
has a cache folder that is deleted or damaged at times.

The seed fixes the kinds of fault and the records. Where each fault lands is up to the machine's timing.
"""

import argparse
import itertools
import logging
import shutil
import tempfile
from pathlib import Path

from ops.benchmarks.table import print_table
from ops.chaos.run import chaos_cluster, run_chaos

LABELS = ("joined", "own")  # on a topic of their own, or in the records themselves


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ops.chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=500, help="in each run")
    parser.add_argument("--shards", type=int, nargs="+", default=[3], help="one run for each")
    parser.add_argument("--labels", nargs="+", choices=LABELS, default=LABELS[:1], help="one run for each")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kafka", help="a version of Apache Kafka, such as 3.9.1")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    folder = Path(tempfile.mkdtemp(prefix="streamwood-chaos-"))
    logging.info("Logs are in %s, and stay there if the run fails", folder)
    with chaos_cluster(folder, options.kafka) as kafka:
        for number, (shards, labels) in enumerate(itertools.product(options.shards, options.labels)):
            report = run_chaos(kafka, folder, shards, options.faults, options.seed + number, labels == "joined")
            print_table(("", ""), report.items())
    shutil.rmtree(folder)
    print("Each exported model answers exactly as one that learned the same records in one go.")


if __name__ == "__main__":
    main()
