"""Print pip constraints that hold every dependency at the least version that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def floors() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [requirement for extra in project["optional-dependencies"].values() for requirement in extra]
    # A constraint names no extras.
    return [re.sub(r"(\[.*\])?>=", "==", requirement) for requirement in project["dependencies"] + extras]


def constraints() -> list[str]:
    """The floors, and the usual versions of the tools that test them."""
    lowest = {_name(floor): floor for floor in floors()}
    pinned = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    return list(({_name(line): line for line in pinned} | lowest).values())


def _name(requirement: str) -> str:
    return requirement.partition("==")[0].lower().replace("_", "-")


if __name__ == "__main__":
    print("\n".join(constraints()))
