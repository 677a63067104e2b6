"""The worker's one HTTP server: /metrics, /healthz and /readyz."""

import logging
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, MetricsHandler

from streamwood.errors import SettingsError

Check = Callable[[], Sequence[str]]  # the reasons why not; none when all is well

logger = logging.getLogger(__name__)


class StatusServer(ThreadingHTTPServer):
    """Listens from construction until `close`. Port 0 takes a free one; `port` says which."""

    def __init__(self, registry: CollectorRegistry, host: str, port: int, unhealthy: Check, unready: Check) -> None:
        self.registry = registry
        self.checks = {"/healthz": unhealthy, "/readyz": unready}
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise SettingsError(
                f"Metrics cannot be served on {host}:{port}: {error.strerror}. "
                "Nothing was started. Choose another port with --metrics-port."
            ) from None
        self.port = self.server_port
        threading.Thread(target=self.serve_forever, args=(0.1,), name="http", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a client that hangs up is no event
            logger.exception("An HTTP request failed")


class _Handler(MetricsHandler):
    server: StatusServer
    timeout = 10  # a silent client does not keep its thread

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        if path == "/metrics":
            self.registry = self.server.registry
            super().do_GET()
        elif path not in self.server.checks:
            self._reply(HTTPStatus.NOT_FOUND, "This server has /metrics, /healthz and /readyz.")
        elif reasons := self.server.checks[path]():
            self._reply(HTTPStatus.SERVICE_UNAVAILABLE, "\n".join(reasons))
        else:
            self._reply(HTTPStatus.OK, "ok")

    def _reply(self, status: HTTPStatus, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())
