"""`POST /predict`: from a request's body to the records in it, within the limits, and their answers back."""

import asyncio
import hmac
import json
import math
import time
from collections.abc import Awaitable, Callable

import msgspec
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from streamwood.errors import RecordError
from streamwood.records.wire import decode, encode_json
from streamwood_worker.http.description import BODY_SECONDS, MAX_BODY_BYTES, MAX_IN_FLIGHT, MAX_RECORDS, openapi
from streamwood_worker.http.refusal import Refusal
from streamwood_worker.http.wishes import Wishes, wishes_of
from streamwood_worker.observability.http import HttpMetrics

Ask = Callable[[list[bytes], Wishes], Awaitable[list[bytes]]]  # from records to their answers

JSON = "application/json"
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode
_CLOSE = {"Connection": "close"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: _CLOSE, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class Endpoint:
    def __init__(self, ask: Ask, unready: Callable[[], list[str]], token: str | None, metrics: HttpMetrics) -> None:
        self._ask, self._unready, self._token, self._metrics = ask, unready, token, metrics
        self._answering = 0  # requests. One whose body is still coming keeps nobody else out
        self.stopping = False
        self.called_at = -math.inf

    async def predict(self, request: Request) -> Response:
        started, metrics = time.perf_counter(), self._metrics
        metrics.in_flight += 1
        try:
            self._authorize(request)
            status, body = 200, await self._answer(wishes_of(request), await _body_of(request))
        except Refusal as refusal:
            status, body = refusal.status, refusal.body
        finally:
            metrics.in_flight -= 1
        metrics.replied(status, time.perf_counter() - started)
        return self._response(status, body, JSON, _HEADERS.get(status))

    def unready(self) -> list[str]:
        """Not the worker's own readiness, which a trainer's restore would take from every predictor at once."""
        return ["stopping"] if self.stopping else self._unready()

    async def ready(self, request: Request) -> Response:
        reasons = self.unready()
        return self._response(503 if reasons else 200, f"{'; '.join(reasons) or 'ok'}\n".encode(), "text/plain", None)

    def _response(self, status: int, body: bytes, kind: str, headers: dict[str, str] | None) -> Response:
        self.called_at = time.monotonic()
        return Response(body, status, (headers or {}) | _CLOSE if self.stopping else headers, kind)

    def _authorize(self, request: Request) -> None:
        if self._token:
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(token.encode("latin-1"), self._token.encode()):
                raise Refusal(
                    401, "unauthorized", "Send the header Authorization: Bearer, with the worker's http_token."
                )

    async def _answer(self, wishes: Wishes, body: bytes) -> bytes:
        if self._answering >= MAX_IN_FLIGHT:
            message = f"{MAX_IN_FLIGHT} requests are being answered. Try again, send arrays, or add workers."
            raise Refusal(429, "too_many_requests", message)
        records, is_array = _records_in(body)
        self._answering += 1
        try:
            answers = await self._ask(records, wishes) if records else []
        finally:
            self._answering -= 1
        return b"[%b]" % b",".join(answers) if is_array else answers[0]


def application(name: str, endpoint: Endpoint, has_token: bool) -> Starlette:
    description = Response(encode_json(openapi(name, has_token)), media_type=JSON)

    async def describe(request: Request) -> Response:
        return description

    predict = Route("/predict", endpoint.predict, methods=["POST"])
    return Starlette(routes=[predict, Route("/readyz", endpoint.ready), Route("/openapi.json", describe)])


async def _body_of(request: Request) -> bytes:
    body, size = bytearray(), int(request.headers.get("content-length", 0))
    try:
        if size <= MAX_BODY_BYTES:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if (size := len(body)) > MAX_BODY_BYTES:
                        break
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, "timeout", f"The body did not come within {BODY_SECONDS:g} s. Send it again.") from None
    if size > MAX_BODY_BYTES:
        raise Refusal(413, "too_large", f"The body has over {MAX_BODY_BYTES:,} bytes. Send fewer records at a time.")
    return bytes(body)


def _records_in(body: bytes) -> tuple[list[bytes], bool]:
    """Each stays as it was sent, to be read as a record of the topic is."""
    body = body.removeprefix(b"\xef\xbb\xbf").strip()
    if not body.startswith((b"{", b"[")):
        raise Refusal(400, "not_an_object", 'Send a JSON object, such as {"amount": 12.5}, or an array of them.')
    is_array = body.startswith(b"[")
    try:
        records = list(map(bytes, _split_array(body) if is_array else [_check_syntax(body)]))
    except (ValueError, RecursionError):
        try:  # Python's own encoder writes NaN, which a topic's records may hold too
            found = decode(body)
        except RecordError as error:
            raise Refusal(400, error.code, error.message) from None
        records = [json.dumps(record).encode() for record in found] if isinstance(found, list) else [body]
    if len(records) > MAX_RECORDS:
        raise Refusal(413, "too_many_records", f"The array has over {MAX_RECORDS:,} records. Send fewer at a time.")
    return records, is_array
