"""docker-compose.yml, for whatever starts its services by other means."""

from pathlib import Path
from typing import Any

import yaml

COMPOSE_FILE = Path(__file__).parents[1] / "docker-compose.yml"


def services() -> dict[str, dict[str, Any]]:
    return dict(yaml.safe_load(COMPOSE_FILE.read_text())["services"])


def worker_services() -> dict[str, dict[str, Any]]:
    return {name: service for name, service in services().items() if service.get("command") == ["run"]}
