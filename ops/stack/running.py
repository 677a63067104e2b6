"""A running stack, whoever launched it."""

import json
import time
import urllib.parse
import urllib.request
from dataclasses import dataclass
from typing import Any

PATIENCE_SECONDS = 180


@dataclass(frozen=True)
class Stack:
    brokers: str
    prometheus: str  # its URL

    def api(self, path: str, **parameters: object) -> Any:
        url = f"{self.prometheus}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url, timeout=30) as response:
            return json.load(response)["data"]

    def history(self, query: str, start: float, end: float) -> list[tuple[dict[str, str], dict[float, float]]]:
        """Each series' labels, and its values by Unix time, a second apart."""
        result = self.api("query_range", query=query, start=start, end=end, step=1)["result"]
        return [(series["metric"], {at: float(value) for at, value in series["values"]}) for series in result]

    def wait_for(self, query: str) -> None:
        """Return once the query gives any series."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        problem = "it gave nothing"
        while time.monotonic() < deadline:
            try:
                if self.api("query", query=query)["result"]:
                    return
            except OSError as error:  # Prometheus is still starting
                problem = str(error)
            time.sleep(0.5)
        raise TimeoutError(f"Waited {PATIENCE_SECONDS} s for {query}: {problem}")
