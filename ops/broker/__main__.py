"""Run a real Apache Kafka broker in the foreground, on 127.0.0.1 and on fresh storage."""

import argparse
import contextlib
import signal
import sys
import tempfile
from pathlib import Path

from ops.broker.container import ContainerBroker, docker_engine_runs
from ops.broker.java import JavaBroker
from ops.broker.properties import QUICK, read_properties
from ops.loopback import MissingToolError


def serve(port: int) -> None:
    properties = read_properties(QUICK)
    with tempfile.TemporaryDirectory(prefix="streamwood-broker-") as folder:
        broker = (
            ContainerBroker(port, properties) if docker_engine_runs() else JavaBroker(Path(folder), port, properties)
        )
        with broker:
            print(f"Kafka is ready on {broker.address}. Ctrl-C stops it and deletes its data.", flush=True)
            if isinstance(broker, JavaBroker) and broker.process:
                sys.exit(f"The broker ended with status {broker.process.wait()}.")
            signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ops.broker", description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            serve(port)
    except MissingToolError as error:
        sys.exit(str(error))
    except (OSError, OverflowError) as error:
        sys.exit(f"No broker could be started on port {port}: {error}")


if __name__ == "__main__":
    main()
