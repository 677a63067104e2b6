"""Schema Registry, and the formats that stand behind it. Every module here but this one needs the extra `registry`."""

import threading
from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING

from streamwood.errors import SettingsError

if TYPE_CHECKING:
    from streamwood_worker.registry.client import Registry

_PACKAGES = ("fastavro", "grpc_tools", "authlib", "cachetools")


def require_extra(need: str) -> None:
    if not all(map(find_spec, _PACKAGES)):
        raise SettingsError(f'{need} takes the extra "registry". Install it with: pip install "streamwood[registry]"')


def open_registry(given: Mapping[str, str], stop: threading.Event) -> "Registry | None":
    """`given` is the table [schema_registry]. Nothing is asked of the registry until a record needs it."""
    if not given:
        return None
    require_extra("[schema_registry] is set, and using a registry")
    from streamwood_worker.registry.client import Registry

    return Registry(given, stop)
