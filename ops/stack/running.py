"""A running stack, whoever launched it."""

import json
import urllib.parse
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ops.rig.process import wait_for


@dataclass(frozen=True)
class Stack:
    brokers: str
    prometheus: str  # its URL

    def api(self, path: str, **parameters: object) -> Any:
        url = f"{self.prometheus}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(url, timeout=30) as response:
            return json.load(response)["data"]

    def history(self, query: str, start: float, end: float) -> list[tuple[dict[str, str], dict[float, float]]]:
        """Each series' labels, and its values by Unix time, a second apart."""
        result = self.api("query_range", query=query, start=start, end=end, step=1)["result"]
        return [(series["metric"], {at: float(value) for at, value in series["values"]}) for series in result]

    def wait_for(self, query: str) -> None:
        """Return once the query gives any series."""

        def has_series() -> bool:
            with suppress(OSError):  # Prometheus is still starting
                return bool(self.api("query", query=query)["result"])
            return False

        wait_for(has_series, query, every=0.5)
