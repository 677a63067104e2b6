"""The HTTP server, as one more role of a worker that predicts."""

import logging
import socket
import threading
import time

import uvicorn

from streamwood.errors import SettingsError
from streamwood_worker.http.app import Endpoint, application
from streamwood_worker.http.connections import Connections
from streamwood_worker.http.description import ANSWER_SECONDS
from streamwood_worker.http.direct import Direct
from streamwood_worker.http.logged import Logged
from streamwood_worker.roles.role import Context

DRAIN_SECONDS = int(ANSWER_SECONDS) + 1
NOTICE_SECONDS = 5.0  # for a load balancer to stop sending
IN_USE_SECONDS = 60.0  # a port that nobody has called for so long has nobody to give notice to
# The balancer must be the one to close, or it sends a request into a closing connection and reports 502. AWS's waits
# 60 s by default and Google's 600 s. Idle connections are bounded in number, so a long time costs nothing.
KEEP_ALIVE_SECONDS = 2 * 3600
log = logging.getLogger(__name__)


class HttpServer:
    """It holds its port from the start, and takes connections once the published model is loaded."""

    def __init__(self, context: Context) -> None:
        self._context, settings = context, context.settings
        self._socket = _bound(settings.http_host, settings.http_port or 0)
        self.port: int = self._socket.getsockname()[1]
        self._backend = Logged(context) if settings.label_wait else Direct(context)
        self._endpoint = Endpoint(self._backend.ask, self._backend.unready, settings.http_token, context.metrics.http())
        app = application(settings.name, self._endpoint, settings.http_token is not None)
        quiet = {"log_config": None, "log_level": "warning", "access_log": False, "server_header": False}
        plain = {"lifespan": "off", "ws": "none", "proxy_headers": False, "http": Connections().protocol}
        times = {"timeout_graceful_shutdown": DRAIN_SECONDS, "timeout_keep_alive": KEEP_ALIVE_SECONDS}
        self._server = uvicorn.Server(uvicorn.Config(app, **times, **quiet, **plain))  # type: ignore[arg-type]
        self._ended = threading.Event()

    def run(self) -> None:
        settings = self._context.settings
        try:
            self._backend.start()
            while not self._context.served.loaded.wait(0.05):
                if self._server.should_exit:
                    return
            if not settings.http_token and settings.http_host not in ("127.0.0.1", "::1", "localhost"):
                log.warning("Anyone who can reach %s may ask this model. Set http_token", settings.http_host)
            log.info("Answering at http://%s:%d/predict", settings.http_host, self.port)
            self._server.run([self._socket])
        finally:
            self._backend.close()
            self._socket.close()
            self._ended.set()

    def unready(self) -> list[str]:
        return self._endpoint.unready() or ([] if self._server.started else ["starting to serve HTTP"])

    def give_notice(self) -> None:
        """Fail the health checks, and go on answering while a load balancer takes this worker out."""
        self._endpoint.stopping = True
        if time.monotonic() - self._endpoint.called_at < IN_USE_SECONDS:
            self._ended.wait(NOTICE_SECONDS)

    def drain(self) -> None:
        """Take no more requests, and answer those in flight. The other roles must still be running."""
        self._endpoint.stopping = self._server.should_exit = True
        self._ended.wait(DRAIN_SECONDS + 1)


def _bound(host: str, port: int) -> socket.socket:
    # With its protocol named, asyncio turns off Nagle's algorithm, which would hold each answer back for 40 ms.
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind((host, port))
    except OSError as error:
        bound.close()
        raise SettingsError(
            f"Answers cannot be served on {host}:{port}: {error.strerror}. Nothing was started. "
            "Choose another port with --http-port."
        ) from None
    return bound
