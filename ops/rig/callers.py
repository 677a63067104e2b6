"""Callers of a worker's HTTP port."""

import json
import threading
from contextlib import closing
from http.client import HTTPConnection
from typing import Any, Self

from ops.loopback import HOST
from ops.rig.deployment import Deployment


def post(port: int, body: Any, path: str = "/predict", seconds: float = 60, **headers: str) -> tuple[int, Any]:
    """The status and the reply. Bytes go as they are, anything else as JSON."""
    with closing(HTTPConnection(HOST, port, timeout=seconds)) as connection:
        connection.request("POST", path, body if isinstance(body, bytes) else json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())


class SteadyCallers:
    """Ask over HTTP and on the topic, some 20 times a second each, while the block runs."""

    def __init__(self, model: Deployment, port: int, request: dict[str, Any]) -> None:
        self._model, self._port, self._request = model, port, request
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._ask)
        self._over_http: list[str] = []

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def statuses(self) -> set[str]:
        """Of all the answers. It waits until each request on the topic has one."""
        on_topic = self._model.answers(f"steady-{number}" for number in range(len(self._over_http)))
        return {*self._over_http, *(answer["status"] for answer in on_topic)}

    def _ask(self) -> None:
        while not self._stop.wait(0.05):
            self._model.send("requests", [self._request | {"id": f"steady-{len(self._over_http)}"}])
            try:
                self._over_http.append(post(self._port, self._request)[1]["status"])
            except OSError as error:
                self._over_http.append(repr(error))
