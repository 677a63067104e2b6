"""Launch the stack in containers, through testcontainers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from testcontainers.compose import DockerCompose

from ops.compose_file import COMPOSE_FILE, services
from ops.loopback import HOST, free_port
from ops.stack.running import Stack


@contextmanager
def compose_stack(folder: Path) -> Iterator[Stack]:
    """Every service but the producer, on free ports and apart from any stack that is already up."""
    kafka, prometheus = free_port(), free_port()
    variables = folder / "compose.env"
    variables.write_text(
        f"COMPOSE_PROJECT_NAME=streamwood-test-{kafka}\n"
        f"KAFKA_PORT={kafka}\nPROMETHEUS_PORT={prometheus}\nGRAFANA_PORT={free_port()}\n"
    )
    wanted = [name for name in services() if name != "producer"]
    with DockerCompose(COMPOSE_FILE.parent, COMPOSE_FILE.name, build=True, env_file=str(variables), services=wanted):
        yield Stack(f"{HOST}:{kafka}", f"http://{HOST}:{prometheus}")
