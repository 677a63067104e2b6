"""Launch the stack as local processes, from the settings in docker-compose.yml. Only the addresses differ."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from ops.broker.java import JavaBroker
from ops.compose_file import services, worker_services
from ops.loopback import HOST, MissingToolError, free_port
from ops.stack.running import Stack
from streamwood.ensemble import warm_up

PROMETHEUS_CONFIG = Path(__file__).parents[1] / "prometheus" / "prometheus.yml"
PROMETHEUS_REMEDY = "Install Prometheus (Debian: apt-get install prometheus; macOS: brew install prometheus)."
PLACEMENT = ("listener", "voters", "log.dirs")  # parts of the property names that JavaBroker fills in itself


@contextmanager
def local_stack(folder: Path) -> Iterator[Stack]:
    """Kafka, the workers and Prometheus. Their logs go in `folder`."""
    if not shutil.which("prometheus"):
        raise MissingToolError(f"There is no prometheus on PATH. {PROMETHEUS_REMEDY}")
    warm_up()  # as the image's build does, or each worker would compile for itself
    with ExitStack() as running:
        brokers = running.enter_context(JavaBroker(folder / "kafka", properties=_broker_properties())).address
        targets = []
        for name, service in worker_services().items():
            for replica in range(service["deploy"]["replicas"]):
                port = free_port()
                here = {"STREAMWOOD_BROKERS": brokers, "STREAMWOOD_METRICS_PORT": str(port)}
                command = [sys.executable, "-m", "streamwood_worker", *service["command"]]
                running.enter_context(
                    _process(command, folder / f"{name}-{replica}.log", service["environment"] | here)
                )
                targets.append(f"{HOST}:{port}")

        address = f"{HOST}:{free_port()}"
        command = [
            "prometheus",
            f"--config.file={_prometheus_config(folder, targets)}",
            f"--storage.tsdb.path={folder / 'prometheus'}",
            f"--web.listen-address={address}",
        ]
        running.enter_context(_process(command, folder / "prometheus.log", {}))
        yield Stack(brokers, f"http://{address}")


def _broker_properties() -> dict[str, str]:
    """What the image would add to server.properties from the service's variables."""
    variables = services()["kafka"]["environment"]
    properties = {name.removeprefix("KAFKA_").lower().replace("_", "."): value for name, value in variables.items()}
    return {key: value for key, value in properties.items() if not any(part in key for part in PLACEMENT)}


def _prometheus_config(folder: Path, targets: list[str]) -> Path:
    config = yaml.safe_load(PROMETHEUS_CONFIG.read_text())
    config["rule_files"] = [str(PROMETHEUS_CONFIG.with_name(name)) for name in config["rule_files"]]
    (job,) = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": targets}]
    path = folder / "prometheus.yml"
    path.write_text(yaml.safe_dump(config))
    return path


@contextmanager
def _process(command: list[str], log: Path, variables: dict[str, str]) -> Iterator[None]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("STREAMWOOD_")}
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=inherited | variables, stdout=output, stderr=output) as process,
    ):
        try:
            yield
        except Exception as error:
            error.add_note(f"--- {log.name} (status {process.poll()}) ends:\n{log.read_text()[-1500:]}")
            raise
        finally:
            process.kill()  # nothing of its state is used again
