"""The optional packages, and what to say when one is missing."""

from importlib.util import find_spec

from streamwood.errors import SettingsError

_PACKAGES = {"registry": ("fastavro", "grpc_tools", "authlib", "cachetools"), "serve": ("starlette", "uvicorn")}


def require_extra(extra: str, need: str) -> None:
    if not all(map(find_spec, _PACKAGES[extra])):
        raise SettingsError(
            f'{need} takes the extra "{extra}". In Streamwood\'s checkout, run: pip install ".[{extra}]"'
        )
