"""`streamwood`, whose HTTP server also answers POST /echo with the JSON that it was sent."""

from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse

from streamwood_worker.cli.app import main
from streamwood_worker.http import app, server


async def echo(request: Request) -> JSONResponse:
    return JSONResponse(await request.json())


def with_echo(*arguments: Any) -> Starlette:
    application = app.application(*arguments)
    application.add_route("/echo", echo, methods=["POST"])
    return application


if __name__ == "__main__":
    vars(server)["application"] = with_echo
    main()
