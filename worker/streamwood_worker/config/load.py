"""Settings from a TOML file, overridden by STREAMWOOD_ variables, overridden by flags."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from streamwood.errors import SettingsError
from streamwood.settings import ModelSettings
from streamwood.source_settings import SOURCE_KINDS, parsed_sources
from streamwood_worker.config.fields import SETTINGS, TABLES, VARIABLE_PREFIX, nearest
from streamwood_worker.config.settings import SECRET_TABLES, TOPIC_KINDS, WorkerSettings
from streamwood_worker.terminal import warn

Settings = TypeVar("Settings", bound=ModelSettings)

CONFIG_VARIABLE = VARIABLE_PREFIX + "CONFIG"
OWN_KEYS = {"topics": TOPIC_KINDS, "labels": ("id_field", "time_field")}  # of the tables that are not passed on


@dataclass(frozen=True)
class Given:
    """The settings that the user gave, checked one by one. One file serves every command: each builds what it needs."""

    values: Mapping[str, Any] = field(repr=False)  # some tables hold secrets
    flags: frozenset[str] = frozenset()  # those that were given on the command line
    let_in: tuple[str, ...] = ()  # what a file or a variable ignores, and the list that overrides it does not
    source_files: Mapping[str, Path] = field(default_factory=dict)  # of the tables and streams that name one

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def get(self, name: str) -> Any:
        """A setting's given value, else its default."""
        if name not in self.values and SETTINGS[name].default is msgspec.NODEFAULT:
            raise SettingsError(
                f"The setting {name} is required. {SETTINGS[name].description} Give it as {SETTINGS[name].flag}, "
                f'as the variable {SETTINGS[name].variable}, or as {name} = "..." in the --config file.'
            )
        return self.values.get(name, SETTINGS[name].default)

    def build(self, kind: type[Settings], **fallbacks: Any) -> Settings:
        """The model's or the worker's settings. `fallbacks` stand in for those that were not given."""
        known = Given({**fallbacks, **self.values})
        fields = msgspec.structs.fields(kind)
        return kind.parse({each.name: known.get(each.name) for each in fields if each.required or each.name in known})

    def cluster(self) -> WorkerSettings:
        """For commands that only need to find the topics: `target` and `task` may be left out."""
        return WorkerSettings.without_model({**self.values, "name": self.get("name")})


def load_settings(
    config: Path | None = None, flags: Mapping[str, str | bool] | None = None, environ: Mapping[str, str] = os.environ
) -> Given:
    if config is None and environ.get(CONFIG_VARIABLE):
        config = Path(environ[CONFIG_VARIABLE])
    tables: dict[str, dict[str, Any]] = {}
    latest: dict[str, tuple[Any, str]] = {}
    found = (*_from_file(config), *_from_variables(environ), *_from_flags(flags or {}))
    for name, value, source in found:
        if name in TABLES:  # these merge key by key: the file has the user name, a variable the password
            tables.setdefault(name, {}).update(value)
        else:
            latest[name] = value, source
    values = {name: SETTINGS[name].check(*latest[name]) for name in latest}
    ignored = (SETTINGS[name].check(value, source) for name, value, source in found if name == "ignore")
    let_in = dict.fromkeys(glob for globs in ignored for glob in globs if glob not in values["ignore"])
    sources = {kind: parsed_sources(kind, tables[kind]) for kind in SOURCE_KINDS if kind in tables}
    return Given({**tables, **sources, **values}, frozenset(flags or ()), tuple(let_in), _source_files(tables, config))


def _source_files(tables: Mapping[str, Mapping[str, Any]], config: Path | None) -> dict[str, Path]:
    """They are relative to the settings file."""
    sources = {name: own for kind in SOURCE_KINDS for name, own in tables.get(kind, {}).items() if "file" in own}
    return {name: config.parent / Path(str(own["file"])).expanduser() for name, own in sources.items() if config}


def _from_file(path: Path | None) -> Iterator[tuple[str, Any, str]]:
    if path is None:
        return
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"The settings file {path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f'{path} is not valid TOML: {error}. Text needs quotes: name = "fraud".') from None
    for name, value in document.items():
        if name not in SETTINGS:
            meant = nearest(name, SETTINGS)
            remedy = f"Did you mean {meant!r}?" if meant else "`streamwood run --help` lists the settings."
            raise SettingsError(f"There is no setting {name!r} (in {path}). {remedy}")
        if name in TABLES:
            _check_table(name, value, path)
        elif isinstance(value, str):
            value = SETTINGS[name].from_text(value, f"{name} in {path}")
        yield name, value, f"in {path}"


def _check_table(name: str, table: Any, path: Path) -> None:
    if not isinstance(table, dict):
        raise SettingsError(f"{name} in {path} must be a table: a line [{name}], then its keys.")
    for key, value in table.items():
        if key in SETTINGS and not isinstance(value, dict) and key not in OWN_KEYS.get(name, ()):
            raise SettingsError(f"{key} in {path} stands below [{name}], so TOML puts it there. Move it above.")


def _from_variables(environ: Mapping[str, str]) -> Iterator[tuple[str, Any, str]]:
    for variable, text in sorted(environ.items()):
        # Compose passes an unset variable on as an empty one.
        if not variable.startswith(VARIABLE_PREFIX) or variable == CONFIG_VARIABLE or not text:
            continue
        name, _, key = variable.removeprefix(VARIABLE_PREFIX).lower().partition("__")
        if (name in SECRET_TABLES and key) or key in OWN_KEYS.get(name, ()):
            yield name, {key: text}, f"from {variable}"
        # For a Service named streamwood-metrics, Kubernetes sets STREAMWOOD_METRICS_PORT=tcp://...
        elif name in SETTINGS and name not in TABLES and not key and not text.startswith("tcp://"):
            yield name, SETTINGS[name].from_text(text, variable), f"from {variable}"
        else:
            meant = None if name in SETTINGS else nearest(name, SETTINGS)
            hint = f" Did you mean {SETTINGS[meant].variable}?" if meant else ""
            warn(f"ignoring the variable {variable}, which holds no setting.{hint}")


def _from_flags(flags: Mapping[str, str | bool]) -> Iterator[tuple[str, Any, str]]:
    for name, value in flags.items():
        setting = SETTINGS[name]
        yield name, setting.from_text(value, setting.flag) if isinstance(value, str) else value, f"from {setting.flag}"
