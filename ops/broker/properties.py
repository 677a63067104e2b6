"""The broker's configuration: the checked-in files, plus what depends on where it runs."""

from pathlib import Path

SERVER = Path(__file__).with_name("server.properties")
QUICK = Path(__file__).with_name("quick.properties")


def read_properties(path: Path) -> dict[str, str]:
    lines = (line for line in path.read_text().splitlines() if line and not line.startswith("#"))
    return dict(line.split("=", 1) for line in lines)
